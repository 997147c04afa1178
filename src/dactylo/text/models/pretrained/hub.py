"""Gets a model from the Hugging Face hub, or from its cache, or says why neither has it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from huggingface_hub import (
    constants,
    errors,
    get_hf_file_metadata,
    get_session,
    hf_hub_url,
    hf_raise_for_status,
    scan_cache_dir,
)

from dactylo.errors import DactyloError, logger
from dactylo.text.models.registry import short_names

T = TypeVar("T")

_NAMES = f"The short names are: {', '.join(short_names())}."
_SIGN_IN = "set HF_TOKEN to a token that may read it"
_OTHERWISE = "or give --backbone a local folder or 'scratch'."


class _HubError(errors.OfflineModeIsEnabled):
    """A failed request. The client retries other errors for minutes, and this kind never."""


def from_hub(name: str, load: Callable[[str], T]) -> T:
    """What `load` makes of a model's name or, if the hub fails, of a cached copy's folder."""
    try:
        with _without_retries():
            _check_listed(name)
            return load(name)
    except Exception as error:  # each model's own code may raise anything
        failure = _failed_request(error)
        cause, remedy = _diagnosis(failure) if failure else ("the hub's copy did not load", "")
        copies = _cached_copies(name)
        for folder in copies:
            with suppress(Exception):  # only loading shows whether a copy is whole
                loaded = load(folder)
                logger.warning(f"Using the cached copy of {name}, as {cause}.")
                return loaded
        if failure is None:
            raise
        part = ", and its cached copy is incomplete" if copies else ""
        raise DactyloError(f"Cannot fetch the backbone {name}: {cause}{part}. {remedy}") from error


def _check_listed(name: str) -> None:
    """Ask for the one file that every model has, as transformers takes its absence for damage."""
    try:
        if get_hf_file_metadata(hf_hub_url(name, "config.json")).commit_hash is None:
            raise errors.FileMetadataError
    except (errors.HFValidationError, errors.HfHubHTTPError, errors.FileMetadataError) as error:
        raise _HubError from error


@contextmanager
def _without_retries() -> Iterator[None]:
    """End at the first failed request. The client has no setting for that, so wrap its session.

    The failure is raised again at the end, as transformers goes on without a tokenizer's file.
    """
    session: Any = get_session()
    send = session.send
    failures: list[Exception] = []

    def send_once(request: Any, **options: Any) -> Any:
        if not failures:
            limits = request.extensions["timeout"]  # the client gives some requests none
            limits |= {step: constants.HF_HUB_ETAG_TIMEOUT for step in limits if not limits[step]}
            try:
                response = send(request, **options)
                if response.status_code != 404:  # transformers asks for files that few models have
                    hf_raise_for_status(response)
                return response
            except Exception as error:  # the client's transport has changed, and its errors with it
                listing = str(request.url).startswith(f"{constants.ENDPOINT}/api/")
                if listing and isinstance(error, errors.HfHubHTTPError):
                    # A mirror may have only files, and transformers can do with those.
                    raise _HubError(error.response.status_code) from error
                failures.append(error)
        raise _HubError from failures[0]

    session.send = send_once
    try:
        yield
    finally:
        session.send = send
        if failures:
            raise _HubError from failures[0]


def _failed_request(error: BaseException | None) -> BaseException | None:
    """The client's own error, from under those that transformers wraps it in."""
    while error and not isinstance(error, _HubError):
        error = error.__cause__
    return error and error.__cause__


def _diagnosis(error: BaseException) -> tuple[str, str]:
    """The cause and the remedy."""
    if isinstance(error, errors.HfHubHTTPError):
        return _refusal(error)
    if isinstance(error, errors.HFValidationError):
        return "it is no folder, and no name of a model on the Hugging Face hub", _NAMES
    if isinstance(error, errors.OfflineModeIsEnabled):
        return "HF_HUB_OFFLINE or TRANSFORMERS_OFFLINE is set", f"Unset it, {_OTHERWISE}"
    if isinstance(error, errors.FileMetadataError):
        return (
            f"what answers at {constants.ENDPOINT} is no Hugging Face hub",
            "Check HF_ENDPOINT, and whether the network wants you to sign in.",
        )
    detail = str(error).strip().split("\n")[0].rstrip(".") or type(error).__name__
    if type(error).__name__ == "ProxyError":  # of httpx or httpx2, by the client's release
        return _blocked(detail)
    return (
        f"the Hugging Face hub cannot be reached ({detail})",
        f"Check the network and try again, {_OTHERWISE}",
    )


def _refusal(error: errors.HfHubHTTPError) -> tuple[str, str]:
    status, said = error.response.status_code, error.response.headers.get("X-Error-Message")
    # To a request without a token, the hub answers 401 for a wrong name too.
    if status == 401 and "Authorization" in error.response.request.headers:
        return (
            "the Hugging Face hub refuses your token",
            "Replace or unset HF_TOKEN, or if it is not set, run: hf auth logout",
        )
    if isinstance(error, errors.GatedRepoError):
        return "it is gated", f"Ask for access on its page at the Hugging Face hub, and {_SIGN_IN}."
    if isinstance(error, errors.RemoteEntryNotFoundError):
        return "it has no config.json, so it is no model for transformers", _NAMES
    if status in {401, 404}:
        return (
            "it is no folder, and the Hugging Face hub shows no model of that name",
            f"If it is private, {_SIGN_IN}. {_NAMES}",
        )
    if status == 429:
        return (
            "the Hugging Face hub's rate limit is reached",
            "Try again in five minutes. With a token in HF_TOKEN, the limit is higher.",
        )
    if status >= 500 or status == 408:
        return f"the Hugging Face hub has a server error ({status})", f"Try later, {_OTHERWISE}"
    if said:
        cause = f"the Hugging Face hub refuses it ({status}: {said.rstrip('.')})"
        return cause, f"Set HF_TOKEN to a token that may read it, {_OTHERWISE}"
    # The hub itself gives its reason. A mirror refuses every name that it lacks in this way.
    cause, remedy = _blocked(str(status))
    return cause, f"{remedy} Check the name too. {_NAMES}"


def _blocked(answer: str) -> tuple[str, str]:
    return (
        f"a proxy or firewall blocks the Hugging Face hub ({answer})",
        f"Have it allow {constants.ENDPOINT}, set HF_ENDPOINT to a mirror, {_OTHERWISE}",
    )


def _cached_copies(name: str) -> list[str]:
    """The main branch's folders, newest first. A broken download hides the last whole one."""
    try:
        repos = scan_cache_dir(constants.HF_HUB_CACHE).repos
    except (errors.CacheNotFound, OSError):
        return []
    copies = [
        copy
        for repo in repos
        if (repo.repo_type, repo.repo_id) == ("model", name)
        for copy in repo.revisions
        if "main" in copy.refs or not copy.refs
    ]
    copies.sort(key=lambda copy: (bool(copy.refs), copy.last_modified), reverse=True)
    return [str(copy.snapshot_path) for copy in copies]
