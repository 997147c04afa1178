"""Middleware that checks a request's origin, token and size, and adds security headers."""

import hashlib
import re
import secrets

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from dactylo.server.access import Access
from dactylo.server.schemas import MAX_BODY_BYTES, MAX_UPLOAD_BYTES

_COOKIE = "dactylo"
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",
}


class Guard:
    """Refuses requests from other sites, without the token, or with too large a body.

    Any site that is open in the user's browser can send requests to loopback, and the browser
    names that site in `Origin`. A site can also point its own name at loopback (DNS rebinding),
    and then its name is in `Host`. With a token any host name will do, as no other site has it.
    """

    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app, self._token, self._origins = app, access.token, access.origins
        self._hosts = {"localhost", "127.0.0.1", "[::1]", access.host.lower()}
        self._cookie = hashlib.sha256((access.token or "").encode()).hexdigest()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
            return
        limit = MAX_UPLOAD_BYTES if scope["path"] == "/v1/transcribe" else MAX_BODY_BYTES
        too_large = HTTPException(413, f"This request may have {limit // 10**6} MB at most.")
        received = 0

        async def receive_within_limit() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > limit:
                raise too_large
            return message

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        request = HTTPConnection(scope)
        try:
            self._check(request)
            if int(request.headers.get("content-length", 0)) > limit:
                raise too_large
            responder = self._sign_in(request) or self._app
        except HTTPException as refusal:
            responder = JSONResponse(
                {"detail": refusal.detail}, refusal.status_code, refusal.headers
            )
        await responder(scope, receive_within_limit, send_with_headers)

    def _check(self, request: HTTPConnection) -> None:
        headers = request.headers
        host = headers.get("host", "").lower()
        if not self._token and re.sub(r":\d+$", "", host) not in self._hosts:
            raise HTTPException(403, "This server answers only to localhost.")
        origin, own_origins = headers.get("origin"), {None, f"http://{host}", f"https://{host}"}
        from_other_site = headers.get("sec-fetch-site") in {"cross-site", "same-site"}
        if origin not in self._origins and (
            origin not in own_origins or (from_other_site and request.scope["path"] != "/")
        ):
            raise HTTPException(
                403, "Other sites may use this server only if it allows their origin."
            )
        if self._token and request.scope["path"] != "/health":
            credentials = [
                (headers.get("authorization", ""), f"Bearer {self._token}"),
                (request.query_params.get("token", ""), self._token),
                (request.cookies.get(_COOKIE, ""), self._cookie),
            ]
            if not any(secrets.compare_digest(a.encode(), b.encode()) for a, b in credentials):
                advice = "Add ?token=TOKEN to the address, or send Authorization: Bearer TOKEN."
                raise HTTPException(401, advice, {"WWW-Authenticate": "Bearer"})

    def _sign_in(self, request: HTTPConnection) -> Response | None:
        """Move the token from the page's address into a cookie."""
        if not (self._token and request.scope["path"] == "/" and "token" in request.query_params):
            return None
        response = RedirectResponse("/", 303)
        response.set_cookie(_COOKIE, self._cookie, httponly=True)
        return response
