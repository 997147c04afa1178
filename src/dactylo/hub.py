"""Fetching a model from the Hugging Face hub or its cache, with a clear error if both fail."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple, TypeVar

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

T = TypeVar("T")

_TOKEN_HINT = "set HF_TOKEN to a token that may read it"

constants.HF_HUB_DISABLE_TELEMETRY = True  # fetching a model should send no other requests


class Wanted(NamedTuple):
    """A repository to fetch, with what to tell a user who cannot get it."""

    name: str
    library: str
    """What is to load it."""
    config: str
    """The file that each of that library's models has."""
    names_hint: str
    """A sentence on the names that work."""
    offline_hint: str
    """The end of a remedy: the choices that need no hub."""
    revision: str = "main"


class _HubError(errors.OfflineModeIsEnabled):
    """A failed request. The hub's client retries other errors for minutes, but never this type."""


def from_hub(wanted: Wanted, load: Callable[[str], T]) -> T:
    """Return `load(name)`, or if the hub fails, `load(folder)` for a cached copy of the model."""
    name = wanted.name
    try:
        with _without_retries():
            _check_config_exists(wanted)
            return load(name)
    except Exception as error:  # each model's own code may raise anything
        failure = _failed_request(error)
        cause, remedy = (
            _diagnose(failure, wanted) if failure else ("the hub's copy did not load", "")
        )
        copies = _cached_copies(wanted)
        for folder in copies:
            with suppress(Exception):  # only loading shows whether a copy is complete
                loaded = load(folder)
                logger.warning(f"Using the cached copy of {name}, as {cause}.")
                return loaded
        if failure is None:
            raise
        cache_note = ", and its cached copy is incomplete" if copies else ""
        raise DactyloError(f"Cannot fetch {name}: {cause}{cache_note}. {remedy}") from error


def _check_config_exists(wanted: Wanted) -> None:
    """Check that the hub has the configuration. transformers reports a missing one as damage."""
    try:
        url = hf_hub_url(wanted.name, wanted.config, revision=wanted.revision)
        if get_hf_file_metadata(url).commit_hash is None:
            raise errors.FileMetadataError
    except (errors.HFValidationError, errors.HfHubHTTPError, errors.FileMetadataError) as error:
        raise _HubError from error


@contextmanager
def _without_retries() -> Iterator[None]:
    """Stop at the first failed request. The client has no setting for that, so wrap its session.

    The failure is raised again on exit, because transformers carries on without a tokenizer file.
    """
    session: Any = get_session()
    send = session.send
    failures: list[Exception] = []

    def send_once(request: Any, **options: Any) -> Any:
        if not failures:
            timeouts = request.extensions["timeout"]  # the client sets none on some requests
            timeouts |= {
                step: constants.HF_HUB_ETAG_TIMEOUT for step in timeouts if not timeouts[step]
            }
            try:
                response = send(request, **options)
                if response.status_code != 404:  # transformers asks for files that few models have
                    hf_raise_for_status(response)
                return response
            except Exception as error:  # the error types depend on the client's version
                is_api_call = str(request.url).startswith(f"{constants.ENDPOINT}/api/")
                if is_api_call and isinstance(error, errors.HfHubHTTPError):
                    # A mirror may serve files but no API, which is enough for transformers.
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
    """Unwrap the hub client's error from transformers' errors, or return None if there is none."""
    while error and not isinstance(error, _HubError):
        error = error.__cause__
    return error and error.__cause__


def _diagnose(error: BaseException, wanted: Wanted) -> tuple[str, str]:
    """Return the cause of a failed request and its remedy, as parts of a message."""
    if isinstance(error, errors.HfHubHTTPError):
        return _diagnose_http_error(error, wanted)
    if isinstance(error, errors.HFValidationError):
        return "it is no folder, and no name of a model on the Hugging Face hub", wanted.names_hint
    if isinstance(error, errors.OfflineModeIsEnabled):
        return "HF_HUB_OFFLINE or TRANSFORMERS_OFFLINE is set", f"Unset it, {wanted.offline_hint}"
    if isinstance(error, errors.FileMetadataError):
        return (
            f"what answers at {constants.ENDPOINT} is no Hugging Face hub",
            "Check HF_ENDPOINT, and whether the network wants you to sign in.",
        )
    detail = str(error).strip().split("\n")[0].rstrip(".") or type(error).__name__
    if type(error).__name__ == "ProxyError":  # of httpx or httpx2, by the client's release
        return _diagnose_proxy(detail, wanted)
    return (
        f"the Hugging Face hub cannot be reached ({detail})",
        f"Check the network and try again, {wanted.offline_hint}",
    )


def _diagnose_http_error(error: errors.HfHubHTTPError, wanted: Wanted) -> tuple[str, str]:
    status, reason = error.response.status_code, error.response.headers.get("X-Error-Message")
    # To a request without a token, the hub answers 401 for a wrong name too.
    if status == 401 and "Authorization" in error.response.request.headers:
        return (
            "the Hugging Face hub refuses your token",
            "Replace or unset HF_TOKEN, or if it is not set, run: hf auth logout",
        )
    if isinstance(error, errors.GatedRepoError):
        return (
            "it is gated",
            f"Ask for access on its page at the Hugging Face hub, and {_TOKEN_HINT}.",
        )
    if isinstance(error, errors.RemoteEntryNotFoundError):
        return (
            f"it has no {wanted.config}, so it is no model for {wanted.library}",
            wanted.names_hint,
        )
    if isinstance(error, errors.RevisionNotFoundError):
        return f"it has no revision {wanted.revision!r}", "Name a branch, a tag or a commit."
    if status in {401, 404}:
        return (
            "it is no folder, and the Hugging Face hub shows no model of that name",
            f"If it is private, {_TOKEN_HINT}. {wanted.names_hint}",
        )
    if status == 429:
        return (
            "the Hugging Face hub's rate limit is reached",
            "Try again in five minutes. With a token in HF_TOKEN, the limit is higher.",
        )
    if status >= 500 or status == 408:
        return (
            f"the Hugging Face hub has a server error ({status})",
            f"Try later, {wanted.offline_hint}",
        )
    if reason:
        cause = f"the Hugging Face hub refuses it ({status}: {reason.rstrip('.')})"
        return cause, f"Set HF_TOKEN to a token that may read it, {wanted.offline_hint}"
    # The real hub would give a reason. This is a proxy, or a mirror that lacks the model.
    cause, remedy = _diagnose_proxy(str(status), wanted)
    return cause, f"{remedy} Check the name too. {wanted.names_hint}"


def _diagnose_proxy(answer: str, wanted: Wanted) -> tuple[str, str]:
    return (
        f"a proxy or firewall blocks the Hugging Face hub ({answer})",
        f"Have it allow {constants.ENDPOINT}, set HF_ENDPOINT to a mirror, {wanted.offline_hint}",
    )


def _cached_copies(wanted: Wanted) -> list[str]:
    """List the cached snapshots of the revision, newest first.

    For `main`, older ones are included, because a broken download hides the last complete one.
    """
    try:
        repos = scan_cache_dir(constants.HF_HUB_CACHE).repos
    except (errors.CacheNotFound, OSError):
        return []
    copies = [
        copy
        for repo in repos
        if (repo.repo_type, repo.repo_id) == ("model", wanted.name)
        for copy in repo.revisions
        if wanted.revision in {copy.commit_hash, *(copy.refs or ["main"])}
        and (copy.snapshot_path / wanted.config).exists()
    ]
    copies.sort(key=lambda copy: (bool(copy.refs), copy.last_modified), reverse=True)
    return [str(copy.snapshot_path) for copy in copies]
