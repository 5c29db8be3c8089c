"""The web application, and running it."""

import secrets
import socket
import sys
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path
from urllib.parse import quote

import uvicorn
from fastapi import Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from fastapi.security import HTTPBearer

from vocable.api.library import Index
from vocable.api.reviewing import Reviewer
from vocable.index.review import NoSuchItem
from vocable.values.defaults import DEFAULT_PORT
from vocable.values.errors import VocableError
from vocable.web.guard import Guard, is_loopback
from vocable.web.routes import router

_STATIC = Path(__file__).parent / "static"
# Stated here because Windows takes these from its registry, where they are often wrong.
_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}


def create_app(index: Index, token: str | None = None, names: Iterable[str] = ()) -> FastAPI:
    """`names` are the host names that it answers to, besides this computer's own."""
    # FastAPI's documentation pages load scripts from the internet, so only the description is served.
    app = FastAPI(title="Vocable", version=version("vocable"), docs_url=None, redoc_url=None)
    app.state.reviewer = Reviewer(index)
    app.add_middleware(Guard, token=token, names=names)
    app.include_router(router, dependencies=[Depends(HTTPBearer(auto_error=False))] if token else [])
    files = {file.name: file for file in _STATIC.iterdir() if file.suffix in _TYPES}

    @app.get("/", include_in_schema=False)
    @app.get("/{name}", include_in_schema=False)
    def page(name: str = "index.html") -> FileResponse:
        if name not in files:
            raise NoSuchItem("there is no such page")
        return FileResponse(files[name], media_type=_TYPES[files[name].suffix])

    @app.exception_handler(VocableError)
    def explain(request: Request, error: VocableError) -> JSONResponse:
        detail = str(error).encode(errors="replace").decode()
        return JSONResponse({"detail": detail}, 404 if isinstance(error, NoSuchItem) else 400)

    @app.exception_handler(RequestValidationError)
    def point_out(request: Request, error: RequestValidationError) -> JSONResponse:
        # FastAPI's own answer repeats the input, which JSON cannot always hold.
        return JSONResponse({"detail": [{key: x[key] for key in ("loc", "msg", "type")} for x in error.errors()]}, 422)

    return app


def serve(
    index: Index, host: str = "127.0.0.1", port: int = DEFAULT_PORT, token: str | None = None, names: Iterable[str] = ()
) -> None:
    """Serve until interrupted. Beyond loopback there is always a token: one is made if none is given."""
    if token and not (token.isascii() and token.isprintable() and " " not in token):
        raise VocableError("a token must be plain ASCII without spaces")
    if not is_loopback(host):
        token, names = token or secrets.token_urlsafe(24), [*names, host, socket.gethostname()]
    app = create_app(index, token, names)
    index.warm_up()
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise VocableError(f"cannot listen on {host}, port {port}: choose another --port or --host") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    name = socket.gethostname() if host in ("", "0.0.0.0", "::") else f"[{host}]" if ":" in host else host
    address = f"http://{name}:{listener.getsockname()[1]}/" + (f"#token={quote(token)}" if token else "")
    print(f"Open {address} in a browser. Ctrl-C stops the server.", file=sys.stderr, flush=True)
    with listener:
        uvicorn.Server(uvicorn.Config(app, log_level="warning", ws="none")).run([listener])
