"""`/v1/stream`: frames in, text out, and never a backlog."""

import asyncio
import time
from collections import deque
from contextlib import suppress

from anyio import CapacityLimiter, to_thread
from fastapi import WebSocket, WebSocketDisconnect, status
from pydantic import ValidationError

from dactylo.errors import DactyloError
from dactylo.server.schemas import Message, Reply, first_error
from dactylo.server.state import ServerState
from dactylo.server.uploads import decode_picture
from dactylo.spelling.streaming import Stream

MAX_STREAMS, MAX_CAMERAS = 64, 4

_MOST_WAITING = 120
"""Landmarks are cheap, so a few seconds of them outlast a busy moment. Of pictures, one waits."""
_LONGEST_REST = 0.3


class _BusyError(DactyloError):
    pass


class Streams:
    """A server's open streams."""

    def __init__(self, served: ServerState) -> None:
        self._served = served
        self._open: set[_Session] = set()
        self._threads = CapacityLimiter(MAX_STREAMS)

    async def serve(self, socket: WebSocket, model: str | None) -> None:
        await socket.accept()
        with suppress(WebSocketDisconnect):
            try:
                await self._converse(socket, model)
            except DactyloError as error:
                busy = isinstance(error, _BusyError)
                code = status.WS_1013_TRY_AGAIN_LATER if busy else status.WS_1008_POLICY_VIOLATION
                await socket.send_json({"error": str(error)})  # a close's reason has 123 bytes
                await socket.close(code, str(error).encode()[:123].decode(errors="ignore"))

    async def _converse(self, socket: WebSocket, model: str | None) -> None:
        if len(self._open) >= MAX_STREAMS:
            raise _BusyError(f"The server takes {MAX_STREAMS} streams at once.")
        reader = self._served.reader(model)
        session = _Session(reader.stream(words=self._served.words[reader]))
        self._open.add(session)
        listening = asyncio.create_task(self._listen(socket, session))
        try:
            while batch := await session.next_batch():
                started = time.monotonic()
                reply = await to_thread.run_sync(session.work, batch, limiter=self._threads)
                await socket.send_text(reply)
                if not session.is_camera:
                    # The model reads a whole phrase however few frames are new, so under load it
                    # is better to let more gather.
                    await asyncio.sleep(min(2 * (time.monotonic() - started), _LONGEST_REST))
            await listening
        finally:
            listening.cancel()
            self._open.remove(session)
            await to_thread.run_sync(session.stream.close, limiter=self._threads)

    async def _listen(self, socket: WebSocket, session: "_Session") -> None:
        try:
            while (received := await socket.receive())["type"] == "websocket.receive":
                message = _parsed(received.get("text"), received.get("bytes"))
                if message.picture is not None and not session.is_camera:
                    if self._served.no_tracker:
                        raise DactyloError(self._served.no_tracker)
                    if sum(each.is_camera for each in self._open) >= MAX_CAMERAS:
                        raise _BusyError(f"The server takes {MAX_CAMERAS} cameras at once.")
                    session.is_camera = True
                await session.add(message)
        finally:
            session.end()


class _Session:
    """One client's stream, and the messages that wait for it."""

    def __init__(self, stream: Stream) -> None:
        self.stream, self.is_camera = stream, False
        self._waiting: deque[Message] = deque()
        self._dropped, self._ended = 0, False
        self._arrived, self._taken = asyncio.Event(), asyncio.Event()

    async def add(self, message: Message) -> None:
        if not message.action:
            while len(self._waiting) >= (1 if message.picture else _MOST_WAITING):
                self._waiting.popleft()
                self._dropped += 1
        self._waiting.append(message)
        self._arrived.set()
        self._taken.clear()
        if message.action:  # it must not be dropped, so nothing may follow it until it is taken
            await self._taken.wait()
        else:
            await asyncio.sleep(0)  # a flood of messages must not keep others from their turn

    def end(self) -> None:
        self._ended = True
        self._arrived.set()

    async def next_batch(self) -> list[Message]:
        """Empty once the client has left or gone wrong."""
        if not self._ended:
            await self._arrived.wait()
        batch = [] if self._ended else list(self._waiting)
        self._waiting.clear()
        self._arrived.clear()
        self._taken.set()
        return batch

    def work(self, batch: list[Message]) -> str:
        stream, hands, last = self.stream, None, batch[-1]
        for message in batch:
            assert message.time is not None
            if message.picture is not None:
                found = stream.push_picture(decode_picture(message.picture), message.time)
                hands = found.astype(float).round(4).tolist()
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


def _parsed(text: str | None, data: bytes | None) -> Message:
    """A binary message is a bare picture. One that gives no time has that of its arrival."""
    try:
        message = Message(picture=data) if text is None else Message.model_validate_json(text)
    except ValidationError as error:
        raise DactyloError(first_error(error.errors())) from error
    if message.time is None:
        message.time = time.perf_counter()
    return message
