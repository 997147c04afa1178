"""The routes. Work that takes time runs in threads, each kind with its own share of them."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from pathlib import Path
from threading import Event
from typing import Annotated, Any

from anyio import CapacityLimiter, to_thread
from fastapi import FastAPI, HTTPException, Query, Request, UploadFile, WebSocket
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse

from dactylo import progress, web
from dactylo.errors import DactyloError
from dactylo.server.batching import ClassifyBatcher
from dactylo.server.guard import Guard
from dactylo.server.live import Streams
from dactylo.server.schemas import Labelled, Models, Recorded, Take, Texts, first_error
from dactylo.server.state import NotServedError, ServerState
from dactylo.server.uploads import transcribe_upload
from dactylo.spelling.data.arrays import as_hands
from dactylo.spelling.data.landmarks import FPS
from dactylo.spelling.results import Transcript
from dactylo.spelling.synth.handshapes import alphabet_chart

_TYPES = {".css": "text/css", ".html": "text/html", ".js": "text/javascript"}
"""`mimetypes` reads Windows' registry, where `.js` can be text/plain, which no browser runs."""
_ABOUT = """Reads ASL fingerspelling and classifies text, on this machine.

The WebSocket /v1/stream takes JSON messages with a "time" in seconds and either "hands" or a base64
"picture", or with an "action" of "finish" or "clear". It replies with the "text" so far, which is
its "settled" part and a "tail" that may change."""

ModelName = Annotated[str | None, Query(description="A served folder's name. Default: the first.")]


def create_app(served: ServerState, host: str = "127.0.0.1", token: str | None = None) -> FastAPI:
    app = FastAPI(
        title="dactylo",
        version=version("dactylo"),
        description=_ABOUT,
        docs_url=None,  # the stock pages fetch their scripts from the internet
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.add_middleware(Guard, host=host, token=token)
    for error in DactyloError, RequestValidationError, OSError:
        app.add_exception_handler(error, _refusal)
    _add_pages(app, served)
    _add_reading(app, served)
    _add_recordings(app, served)
    return app


async def _refusal(_: Request, error: Exception) -> JSONResponse:
    if isinstance(error, RequestValidationError):
        status, detail = 422, first_error(error.errors())
    elif isinstance(error, OSError):
        status, detail = 507, f"The server cannot use its disk: {error.strerror}."
    else:
        status, detail = 404 if isinstance(error, NotServedError) else 400, str(error)
    return JSONResponse({"detail": detail.encode(errors="replace").decode()}, status)


@asynccontextmanager
async def _stopped_with(request: Request) -> AsyncIterator[None]:
    """Threads that start inside stop when the client leaves, or the server does."""
    progress.cancel_event.set(asked := Event())
    leaving = asyncio.ensure_future(request.receive())  # the body is read, so only that can come
    leaving.add_done_callback(lambda _: asked.set())
    try:
        yield
    finally:
        asked.set()
        leaving.cancel()


def _add_pages(app: FastAPI, served: ServerState) -> None:
    def add(route: str, file: Path) -> None:
        kind = _TYPES[file.suffix]
        app.add_route(route, lambda _: FileResponse(file, media_type=kind), include_in_schema=False)

    add("/", web.LIVE / "index.html")
    add("/docs", web.LIVE / "docs.html")
    for file in (*web.SHARED.iterdir(), *web.LIVE.iterdir()):
        if file.suffix in _TYPES:
            add(f"/static/{file.name}", file)

    @app.get("/health")
    async def health() -> dict[str, str]:
        """The port opens only once the models are loaded."""
        return {"status": "ok"}

    @app.get("/v1/models")
    async def models() -> Models:
        """The names of the served models. The first of each task is its default."""
        return Models(spelling=list(served.readers), text=list(served.classifiers))

    @app.get("/v1/alphabet")
    def alphabet() -> dict[str, list[Any]]:
        """Each character's average handshape, as one or more poses of 21 [x, y] in palm lengths."""
        return {char: poses.round(3).tolist() for char, poses in alphabet_chart().items()}


def _add_reading(app: FastAPI, served: ServerState) -> None:
    uploads, streams = CapacityLimiter(2), Streams(served)
    labellers = {model: ClassifyBatcher(model) for model in served.classifiers.values()}

    @app.post("/v1/transcribe")
    async def transcribe(
        request: Request, file: UploadFile, model: ModelName = None, fps: float = FPS
    ) -> list[Transcript]:
        """Read a video, or each clip of a Parquet file of landmarks at `fps`."""
        reader = served.reader(model)
        async with _stopped_with(request):
            return await to_thread.run_sync(
                lambda: transcribe_upload(
                    reader, file.file, file.filename, fps, served.words[reader]
                ),
                limiter=uploads,
                abandon_on_cancel=True,
            )

    @app.post("/v1/classify", response_model=list[Labelled])
    async def classify(request: Texts) -> JSONResponse:
        """Label each text."""
        model = served.classifier(request.model)
        results = await labellers[model](request.texts, request.explain)
        return JSONResponse([model.as_dict(each, request.explain) for each in results])

    @app.websocket("/v1/stream")
    async def stream(socket: WebSocket, model: ModelName = None) -> None:
        await streams.serve(socket, model)


def _add_recordings(app: FastAPI, served: ServerState) -> None:
    recordings = served.recordings

    @app.get("/v1/recordings")
    def recorded() -> Recorded:
        """What has been recorded."""
        try:
            return Recorded(folder=str(recordings.folder), counts=recordings.counts())
        except DactyloError as error:
            raise HTTPException(409, str(error)) from error

    @app.post("/v1/recordings", status_code=201)
    def record(take: Take) -> Recorded:
        """Save a take's landmarks. It is on the disk when the reply comes."""
        recorded()  # a table that was edited wrongly is not the take's fault
        frames = ((as_hands(frame.hands, take.aspect), frame.time) for frame in take.frames)
        number = recordings.add(take.phrase, frames)
        return recorded().model_copy(update={"id": number})

    @app.delete("/v1/recordings/{id}")
    def remove(id: int) -> Recorded:
        """Delete a take."""
        if not recordings.remove(id):
            raise NotServedError(f"There is no take {id}.")
        return recorded()
