"""Who may ask: the checks that run before any route."""

import hmac
import ipaddress
from collections.abc import Iterable
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MOST_UPLOAD_BYTES = 32_000_000
_TOO_LARGE = f"the upload is over {MOST_UPLOAD_BYTES // 10**6} MB: send only the word"
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'; base-uri 'none'; form-action 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def is_loopback(host: str) -> bool:
    address = _address(host)
    return address.is_loopback if address else host == "localhost"


class Guard:
    """Another site's page can reach a local server by a form, or by pointing its own name at it. Both are refused."""

    def __init__(self, app: ASGIApp, token: str | None, names: Iterable[str]) -> None:
        self._app, self._token = app, token
        self._names = {name.lower() for name in names}

    def _knows(self, authority: str) -> bool:
        try:
            host = urlsplit(f"//{authority}").hostname or ""
        except ValueError:
            return False
        return is_loopback(host) or host in self._names or bool(self._token and _address(host))

    def _refusal(self, path: str, headers: Headers) -> tuple[int, str] | None:
        host, is_api = headers.get("host", ""), path.startswith("/api")
        if not self._knows(host):
            return 403, "this server does not answer to that host name: allow it with --allow-host"
        foreign = headers.get("origin", f"http://{host}") not in (f"http://{host}", f"https://{host}")
        if foreign or (is_api and headers.get("sec-fetch-site", "none") not in ("none", "same-origin")):
            return 403, "requests from other sites are refused"
        given = headers.get("authorization", "").encode("latin-1")
        if is_api and self._token and not hmac.compare_digest(given, f"Bearer {self._token}".encode()):
            return 401, "this server needs its token: open the address that `vocable serve` printed"
        length = headers.get("content-length", "")
        return (413, _TOO_LARGE) if length.isdecimal() and int(length) > MOST_UPLOAD_BYTES else None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        received = 0

        async def capped_receive() -> Message:
            nonlocal received
            message = await receive()
            if (received := received + len(message.get("body", b""))) > MOST_UPLOAD_BYTES:
                raise HTTPException(413, _TOO_LARGE)
            return message

        async def marked_send(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        refusal = self._refusal(scope["path"], Headers(scope=scope)) if scope["type"] == "http" else None
        responder = JSONResponse({"detail": refusal[1]}, refusal[0]) if refusal else self._app
        await responder(scope, capped_receive, marked_send)
