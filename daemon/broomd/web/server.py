"""The web process: /metrics, /healthz and /readyz. It knows the daemon only as any client does."""

import secrets
import threading
from dataclasses import dataclass
from pathlib import Path
from socket import socket
from typing import Any

import uvicorn
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from broomd.client import Control

_ANSWER_S = 5.0


@dataclass(frozen=True)
class Site:
    results: str
    control: str
    """Private endpoints, which need no key."""
    state_dir: Path
    token: str | None
    host: str


def serve(listener: socket, site: Site) -> None:
    control, lock = Control(site.control, _ANSWER_S), threading.Lock()

    def ask(cmd: str) -> dict[str, Any] | None:
        try:
            with lock:
                return control.request(cmd)
        except TimeoutError:
            return None

    def metrics(request: Request) -> Response:
        given = request.headers.get("authorization", "").encode()
        if site.token and not secrets.compare_digest(given, f"Bearer {site.token}".encode()):
            return PlainTextResponse("a token is needed\n", 401)
        reply = ask("metrics")
        return Response(reply["text"], media_type="text/plain; version=0.0.4") if reply else healthz(request)

    def healthz(request: Request) -> Response:
        return _probe(None if ask("status") else "the line process does not answer")

    def readyz(request: Request) -> Response:
        status = ask("status")
        return _probe(status["unready"] if status else "the line process does not answer")

    # A web page can point a name of its own at 127.0.0.1; the Host header gives that away.
    hosts = (
        ["*"]
        if site.token
        else ["localhost", "127.0.0.1", f"[{site.host}]" if ":" in site.host else site.host]
    )
    app = Starlette(
        routes=[Route("/metrics", metrics), Route("/healthz", healthz), Route("/readyz", readyz)],
        middleware=[Middleware(TrustedHostMiddleware, allowed_hosts=hosts)],
    )
    uvicorn.Server(uvicorn.Config(app, log_config=None, log_level="error", lifespan="off")).run([listener])


def _probe(fault: str | None) -> Response:
    return PlainTextResponse(f"{fault or 'ok'}\n", 503 if fault else 200)
