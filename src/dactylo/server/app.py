"""The FastAPI app and its routes. Slow work runs in threads, with a limit for each kind."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from importlib.metadata import version
from itertools import chain, count
from pathlib import Path
from threading import Event
from typing import Annotated, Any
from urllib.parse import quote

from anyio import CapacityLimiter, to_thread
from fastapi import FastAPI, HTTPException, Query, Request, UploadFile, WebSocket
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import FileResponse, JSONResponse
from pydantic import ValidationError
from starlette.datastructures import FormData

from dactylo import progress, web
from dactylo.api.load import find_model
from dactylo.errors import DactyloError, first_error
from dactylo.options import given_options
from dactylo.server.access import Access
from dactylo.server.batching import ClassifyBatcher
from dactylo.server.guard import Guard
from dactylo.server.live import Streams
from dactylo.server.schemas import (
    Labelled,
    Models,
    Recorded,
    Restart,
    StreamOptions,
    Texts,
    UploadOptions,
)
from dactylo.server.state import NotServedError, ServerState
from dactylo.server.uploads import transcribe_upload
from dactylo.spelling.config import BUILTIN, SpellingManifest
from dactylo.spelling.data.files import Take
from dactylo.spelling.results import Transcript, transcript_as_dict
from dactylo.spelling.synth.handshapes import alphabet_chart
from dactylo.spelling.transcriber import Transcriber
from dactylo.text.classifier import Classifier
from dactylo.text.decide import DecidingOptions

_MEDIA_TYPES = {".css": "text/css", ".html": "text/html", ".js": "text/javascript"}
"""Not from `mimetypes`: Windows' registry can call `.js` text/plain, which no browser runs."""
_MAX_CONCURRENT_UPLOADS = 2
_MAX_HEADER_CHARACTERS = 600
_DESCRIPTION = """Reads ASL fingerspelling and classifies text, on this machine.

The WebSocket /v1/stream takes JSON messages with a "time" in seconds and either "hands" or a base64
"picture", or with an "action" of "finish" or "clear". It replies with the "text" so far, which is
its "settled" part and a "tail" that may change."""


def create_app(state: ServerState, access: Access, options: Mapping[str, object]) -> FastAPI:
    """Build the app. `options` are the flags that would start the same server again."""
    app = FastAPI(
        title="dactylo",
        version=version("dactylo"),
        description=_DESCRIPTION,
        docs_url=None,  # the stock pages fetch their scripts from the internet
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.add_middleware(Guard, access=access)
    if access.origins:  # around the guard, so that those sites can read its refusals too
        app.add_middleware(
            CORSMiddleware,
            allow_origins=access.origins,
            allow_methods=["GET", "POST", "DELETE"],
            allow_headers=["Authorization"],
            allow_private_network=True,
            expose_headers=["Dactylo-Note"],
        )
    for error in DactyloError, RequestValidationError, OSError:
        app.add_exception_handler(error, _error_response)
    _add_pages(app, state)
    _add_inference(app, state)
    _add_recordings(app, state, options)
    return app


async def _error_response(_: Request, error: Exception) -> JSONResponse:
    if isinstance(error, RequestValidationError):
        status, detail = 422, first_error(error.errors())
    elif isinstance(error, OSError):
        status, detail = 507, f"The server cannot use its disk: {error.strerror}."
    else:
        status, detail = 404 if isinstance(error, NotServedError) else 400, str(error)
    return JSONResponse({"detail": detail.encode(errors="replace").decode()}, status)


@asynccontextmanager
async def _cancel_on_disconnect(request: Request) -> AsyncIterator[None]:
    """Cancel the threads that start in this block when the client leaves or the server stops."""
    progress.cancel_event.set(cancelled := Event())
    # The body has been read, so the next message can only be the disconnect.
    disconnect = asyncio.ensure_future(request.receive())
    disconnect.add_done_callback(lambda _: cancelled.set())
    try:
        yield
    finally:
        cancelled.set()
        disconnect.cancel()


def _add_pages(app: FastAPI, state: ServerState) -> None:
    def add(route: str, file: Path) -> None:
        media_type = _MEDIA_TYPES[file.suffix]
        app.add_route(
            route, lambda _: FileResponse(file, media_type=media_type), include_in_schema=False
        )

    add("/", web.LIVE / "index.html")
    add("/docs", web.LIVE / "docs.html")
    for address, file in web.page_files().items():
        add(f"/{address}", file)

    @app.get("/health")
    async def health() -> dict[str, str]:
        """The port opens only once the models are loaded."""
        return {"status": "ok"}

    @app.get("/v1/models")
    async def models() -> Models:
        """The names of the served models. The first of each task is its default."""
        return Models(spelling=list(state.transcribers), text=list(state.classifiers))

    @app.get("/v1/characters")
    def characters() -> dict[str, list[str]]:
        """The values of `characters` that each fingerspelling model takes, the default first."""
        return {name: state.characters(model) for name, model in state.transcribers.items()}

    @app.get("/v1/alphabet")
    def alphabet() -> dict[str, list[Any]]:
        """Each character's average handshape, as one or more poses of 21 [x, y] in palm lengths."""
        return {char: poses.round(3).tolist() for char, poses in alphabet_chart().items()}


def _with_form_fields(options: UploadOptions, form: FormData) -> UploadOptions:
    """Override a query's options with a form's, which has room for a long list of words."""
    fields = {name: form.getlist(name) if name == "words" else form[name] for name in form}
    try:
        return UploadOptions.model_validate(options.model_dump() | fields)
    except ValidationError as error:
        raise RequestValidationError(error.errors()) from error


def _header_value(text: str) -> str:
    """Percent-encode a text that may hold a user's labels."""
    return quote(text[:_MAX_HEADER_CHARACTERS], safe=" ,.:'`=", errors="replace").strip()


def _add_inference(app: FastAPI, state: ServerState) -> None:
    uploads, streams = CapacityLimiter(_MAX_CONCURRENT_UPLOADS), Streams(state)
    batchers = {model: ClassifyBatcher(model) for model in state.classifiers.values()}

    @app.post("/v1/transcribe", response_model=list[Transcript])
    async def transcribe(
        request: Request, file: UploadFile, options: Annotated[UploadOptions, Query()]
    ) -> JSONResponse:
        """Read a video, a photo, or each clip of a landmark file. Options may be form fields."""
        options = _with_form_fields(options, await request.form())
        transcriber = state.transcriber(options.model)
        decoding = state.decoding(transcriber, options)
        async with _cancel_on_disconnect(request):
            results = await to_thread.run_sync(
                lambda: transcribe_upload(
                    transcriber,
                    file.file,
                    file.filename,
                    options.fps,
                    options.alternatives,
                    decoding,
                ),
                limiter=uploads,
                abandon_on_cancel=True,
            )
        return JSONResponse(
            [transcript_as_dict(each, options.alternatives > 0) for each in results]
        )

    @app.post("/v1/classify", response_model=list[Labelled])
    async def classify(request: Request, body: Texts) -> JSONResponse:
        """Label each text. If an option cannot be relied on, the header Dactylo-Note says so."""
        model = state.classifier(body.model)
        notes = model.scorer.decider(given_options(DecidingOptions, vars(body))).notes
        async with _cancel_on_disconnect(request):
            results = await batchers[model](body)
        return JSONResponse(
            [model.as_dict(each, body.explain, body.top) for each in results],
            headers={"Dactylo-Note": _header_value(" ".join(notes))} if notes else None,
        )

    @app.websocket("/v1/stream")
    async def stream(socket: WebSocket, options: Annotated[StreamOptions, Query()]) -> None:
        await streams.serve(socket, options)


def _add_recordings(app: FastAPI, state: ServerState, options: Mapping[str, object]) -> None:
    recordings = state.recordings

    @app.get("/v1/recordings")
    def recorded() -> Recorded:
        """What has been recorded."""
        try:
            return Recorded(
                folder=str(recordings.folder), counts=recordings.counts(), takes=recordings.takes()
            )
        except DactyloError as error:
            raise HTTPException(409, str(error)) from error

    @app.post("/v1/recordings", status_code=201)
    def record(take: Take) -> Recorded:
        """Save a take's landmarks. It is on the disk when the reply comes."""
        recorded()  # a damaged index is a 409, so that the page keeps the take
        number = recordings.add(take.phrase, take.timed_hands(), take.key)
        return recorded().model_copy(update={"id": number})

    @app.get("/v1/restart")
    def restart(model: str | None = None) -> Restart:
        """How to adapt a model to the recordings, and serve the result in its place."""
        return describe_restart(state, model, options)

    @app.delete("/v1/recordings/{id}")
    def remove(id: int) -> Recorded:
        """Delete a take."""
        if not recordings.remove(id):
            raise NotServedError(f"There is no take {id}.")
        return recorded()


def describe_restart(
    state: ServerState, name: str | None, options: Mapping[str, object]
) -> Restart:
    """Describe a server in which a newly adapted model replaces the one that is called `name`."""
    adapted = state.transcriber(name)
    served: dict[str, Transcriber | Classifier] = {**state.transcribers, **state.classifiers}
    names = chain(["mine"], (f"mine-{number}" for number in count(2)))
    return Restart(
        start=_starting_point(adapted, state.recordings.folder),
        out=next(each for each in names if each not in served and not Path(each).exists()),
        others=[_as_typed(each.folder.path) for each in served.values() if each is not adapted],
        options=dict(options),
    )


def _starting_point(model: Transcriber, recordings: Path) -> str:
    """Choose the model to adapt. An earlier round would keep the takes that were removed since."""
    training = model.folder.read(SpellingManifest).training
    candidates = [model.folder]
    if training.get("data") == recordings.name and training.get("from"):
        candidates.insert(0, find_model(str(training["from"])))
    return next((_as_typed(each.path) for each in candidates if each.weights.is_file()), "builtin")


def _as_typed(folder: Path) -> str:
    return "builtin" if folder == BUILTIN else str(folder)
