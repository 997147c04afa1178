"""`serve`: start the server. Its libraries are imported only then."""

import socket
from collections.abc import Callable, Sequence
from contextlib import suppress
from contextvars import Context
from ipaddress import ip_address
from pathlib import Path
from typing import Unpack
from urllib.parse import quote

from dactylo.errors import DactyloError, arg, logger, require_extra
from dactylo.options import given_options, takes_options
from dactylo.server.access import Access
from dactylo.server.state import ServerState
from dactylo.spelling.decoding.options import DecodingOptions

_DEFAULT_HOST, _DEFAULT_PORT = "127.0.0.1", 8000
_SHUTDOWN_SECONDS = 2


@takes_options
def serve(
    models: Sequence[str | Path] = (),
    *,
    host: str = _DEFAULT_HOST,
    port: int = _DEFAULT_PORT,
    token: str | None = None,
    allow_origin: str | Sequence[str] = (),
    recordings: str | Path = "recordings",
    hand_model: str | Path | None = None,
    ready: Callable[[str], object] | None = None,
    **decoding: Unpack[DecodingOptions],
) -> None:
    """Serve the live page and the HTTP API until interrupted. `docs/serving.md` has the routes.

    `models` are model folders of either task. With `port` at 0, any free one is used. `token` is a
    secret that clients must give, and is required unless `host` is loopback. `allow_origin` has the
    addresses of other sites whose pages may call the API. The page saves takes in the folder
    `recordings`. `hand_model` is a MediaPipe `.task` file to track hands with. The decoding
    options are the defaults for every request.
    `ready` is called with the page's address once the models are loaded and the port is open.
    """
    family, address = _resolve_address(host, port)
    if not (token or ip_address(address).is_loopback):
        raise DactyloError(
            f"Other machines can reach {host}, so it needs a secret. Give {arg('token')}, or set "
            "DACTYLO_TOKEN for the command."
        )
    access = Access.checked(host, token, allow_origin)
    require_extra("serve", "Serving")
    models = [models] if isinstance(models, str) else models
    state = ServerState(
        models, Path(recordings), Path(hand_model) if hand_model else None, **decoding
    )
    import asyncio

    import uvicorn

    from dactylo.server.app import create_app
    from dactylo.server.schemas import MAX_MESSAGE_BYTES

    try:
        listener = socket.create_server((address, port), family=family)
    except OSError as error:
        raise DactyloError(f"Cannot listen on {host}, port {port}: {error.strerror}.") from error
    # Replies are small, and Nagle's algorithm would hold each until the last is acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    port = listener.getsockname()[1]
    words = decoding["words"]
    options = {
        "recordings": str(recordings),
        "host": host != _DEFAULT_HOST and host,
        "port": port != _DEFAULT_PORT and port,
        "token": bool(token),
        "allow_origin": access.origins,
        "language": decoding["language"],
        "words": isinstance(words, str | Path) and str(words),
        "only_words": isinstance(words, str | Path) and decoding["only_words"],
        "characters": given_options(DecodingOptions, decoding).get("characters"),
        "hand_model": hand_model and str(hand_model),
    }
    config = uvicorn.Config(
        create_app(state, access, {name: value for name, value in options.items() if value}),
        log_level="warning",
        access_log=False,
        proxy_headers=False,
        ws_max_size=MAX_MESSAGE_BYTES,
        ws_per_message_deflate=False,
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
    )
    name = f"[{host}]" if ":" in host else host
    if ip_address(address).is_unspecified:
        name = "localhost"
    query = f"?token={quote(token, safe='')}" if token else ""
    # Windows' default loop closes the port for good if a client leaves before it is accepted.
    runner = asyncio.Runner(loop_factory=asyncio.SelectorEventLoop)
    with listener, suppress(KeyboardInterrupt), runner:
        (ready or logger.info)(f"http://{name}:{port}/{query}")
        # In an empty context, errors name a request's parameters and not the command's flags.
        runner.run(uvicorn.Server(config).serve([listener]), context=Context())


def _resolve_address(host: str, port: int) -> tuple[socket.AddressFamily, str]:
    if not 0 <= port < 2**16:
        raise DactyloError(f"{arg('port')} is {port}. It must be from 0 to 65535.")
    try:
        family, _, _, _, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
    except (OSError, UnicodeError) as error:
        raise DactyloError(
            f"{arg('host')} is {host!r}, which is no address of this machine."
        ) from error
    return family, str(address[0])
