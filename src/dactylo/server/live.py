"""The `/v1/stream` WebSocket: frames in, text out. Old frames are dropped rather than queued."""

import asyncio
import time
from collections import deque
from contextlib import suppress

from anyio import CapacityLimiter, to_thread
from fastapi import WebSocket, WebSocketDisconnect, status
from pydantic import ValidationError

from dactylo.errors import DactyloError, first_error
from dactylo.server.schemas import Message, Reply, StreamOptions
from dactylo.server.state import ServerState
from dactylo.server.uploads import decode_picture
from dactylo.spelling.streaming import Stream

MAX_STREAMS = 64
MAX_CAMERAS = 4
"""The streams that may send pictures. Each needs a hand tracker."""

_MAX_QUEUED_FRAMES = 120
"""Landmarks are cheap, so a few seconds of them are kept. Of pictures, only the latest is."""
_MAX_PAUSE_SECONDS = 0.3
_MAX_REASON_BYTES = 123
"""The WebSocket protocol's limit on the reason for closing."""


class _BusyError(DactyloError):
    pass


class Streams:
    """A server's open streams."""

    def __init__(self, state: ServerState) -> None:
        self._state = state
        self._sessions: set[_Session] = set()
        self._threads = CapacityLimiter(MAX_STREAMS)

    async def serve(self, socket: WebSocket, options: StreamOptions) -> None:
        await socket.accept()
        with suppress(WebSocketDisconnect):
            try:
                await self._run_session(socket, options)
            except DactyloError as error:
                busy = isinstance(error, _BusyError)
                code = status.WS_1013_TRY_AGAIN_LATER if busy else status.WS_1008_POLICY_VIOLATION
                await socket.send_json({"error": str(error)})  # in full, as the reason is cut
                reason = str(error).encode()[:_MAX_REASON_BYTES].decode(errors="ignore")
                await socket.close(code, reason)

    async def _run_session(self, socket: WebSocket, options: StreamOptions) -> None:
        if len(self._sessions) >= MAX_STREAMS:
            raise _BusyError(f"The server takes {MAX_STREAMS} streams at once.")
        transcriber = self._state.transcriber(options.model)
        decoding = self._state.decoding(transcriber, options)
        session = _Session(transcriber.stream(alternatives=options.alternatives, **decoding))
        self._sessions.add(session)
        listening = asyncio.create_task(self._listen(socket, session))
        try:
            while batch := await session.next_batch():
                started = time.monotonic()
                reply = await to_thread.run_sync(session.process, batch, limiter=self._threads)
                await socket.send_text(reply)
                if not session.is_camera:
                    # The model reruns the whole phrase however few frames are new, so under load
                    # it pays to let more of them queue up.
                    await asyncio.sleep(min(2 * (time.monotonic() - started), _MAX_PAUSE_SECONDS))
            await listening
        finally:
            listening.cancel()
            self._sessions.remove(session)
            await to_thread.run_sync(session.stream.close, limiter=self._threads)

    async def _listen(self, socket: WebSocket, session: "_Session") -> None:
        try:
            while (received := await socket.receive())["type"] == "websocket.receive":
                message = _parse_message(received.get("text"), received.get("bytes"))
                if message.picture is not None and not session.is_camera:
                    if self._state.tracker_error:
                        raise DactyloError(self._state.tracker_error)
                    if sum(each.is_camera for each in self._sessions) >= MAX_CAMERAS:
                        raise _BusyError(f"The server takes {MAX_CAMERAS} cameras at once.")
                    session.is_camera = True
                await session.add(message)
        finally:
            session.end()


class _Session:
    """One client's stream, and its queue of messages."""

    def __init__(self, stream: Stream) -> None:
        self.stream, self.is_camera = stream, False
        self._queue: deque[Message] = deque()
        self._dropped, self._ended = 0, False
        self._arrived, self._dequeued = asyncio.Event(), asyncio.Event()

    async def add(self, message: Message) -> None:
        if not message.action:
            while len(self._queue) >= (1 if message.picture else _MAX_QUEUED_FRAMES):
                self._queue.popleft()
                self._dropped += 1
        self._queue.append(message)
        self._arrived.set()
        self._dequeued.clear()
        if message.action:  # wait until it leaves the queue, so that it is never dropped
            await self._dequeued.wait()
        else:
            await asyncio.sleep(0)  # a flood of messages must not starve other streams

    def end(self) -> None:
        self._ended = True
        self._arrived.set()

    async def next_batch(self) -> list[Message]:
        """Wait for messages, and return them all. It returns none once the session has ended."""
        if not self._ended:
            await self._arrived.wait()
        batch = [] if self._ended else list(self._queue)
        self._queue.clear()
        self._arrived.clear()
        self._dequeued.set()
        return batch

    def process(self, batch: list[Message]) -> str:
        """Feed a batch of messages to the stream, and return the reply as JSON."""
        stream, hands, last = self.stream, None, batch[-1]
        for message in batch:
            assert message.time is not None
            if message.picture is not None:
                tracked = stream.push_picture(decode_picture(message.picture), message.time)
                hands = tracked.astype(float).round(4).tolist()
            elif message.hands is not None:
                stream.push(message.hands, message.time, aspect=message.aspect)
        if last.action == "clear":
            stream.clear()
        text = stream.finish() if last.action == "finish" else stream.read()
        return Reply(
            **vars(text),
            text=text.text,
            time=None if last.action else last.time,
            hands=hands,
            action=last.action,
            dropped=self._dropped,
        ).model_dump_json()


def _parse_message(text: str | None, data: bytes | None) -> Message:
    """Parse a message. A binary one is a picture, and one with no time gets its arrival time."""
    try:
        message = Message(picture=data) if text is None else Message.model_validate_json(text)
    except ValidationError as error:
        raise DactyloError(first_error(error.errors())) from error
    if message.time is None:
        message.time = time.perf_counter()
    return message
