"""Who may use a server: its host name, its token, and the other sites that it allows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self
from urllib.parse import urlsplit

from dactylo.errors import DactyloError, arg

_MIN_TOKEN_LENGTH = 8
_DEFAULT_PORTS = {"http": 80, "https": 443}


@dataclass(frozen=True)
class Access:
    host: str
    token: str | None
    origins: tuple[str, ...]
    """As browsers write them in the header `Origin`."""

    @classmethod
    def checked(cls, host: str, token: str | None, urls: str | Sequence[str]) -> Self:
        if token and not re.fullmatch(rf"[!-~]{{{_MIN_TOKEN_LENGTH},}}", token):
            raise DactyloError(
                f"A token is {_MIN_TOKEN_LENGTH} or more ASCII characters, with no space."
            )
        return cls(host, token, tuple(map(_origin_of, [urls] if isinstance(urls, str) else urls)))


def _origin_of(url: str) -> str:
    """Reduce the address of any page of a site to its scheme, host and port."""
    try:
        parts = urlsplit(url.strip())
        host, port = (parts.hostname or "").encode("idna").decode(), parts.port
    except ValueError:
        host = ""
    if not re.fullmatch(r"[\w.:-]+", host) or parts.scheme in {"", "file"}:
        raise DactyloError(
            f"{arg('allow_origin')} is {url!r}. Give one site's whole address, "
            "such as https://example.com or http://localhost:5173."
        )
    host = f"[{host}]" if ":" in host else host
    is_default = port in {None, _DEFAULT_PORTS.get(parts.scheme)}
    return f"{parts.scheme}://{host}" + ("" if is_default else f":{port}")
