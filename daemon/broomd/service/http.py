"""/metrics, /healthz and /readyz, served from a thread."""

import threading
from collections.abc import Callable
from socket import socket

import uvicorn
from prometheus_client import CollectorRegistry
from prometheus_client.exposition import choose_encoder
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

Probe = Callable[[], str | None]
"""Gives the reason why not, or None when all is well."""


class HttpServer:
    def __init__(
        self, listener: socket, registry: CollectorRegistry, unhealthy: Probe, unready: Probe
    ) -> None:
        async def metrics(request: Request) -> Response:
            encode, content_type = choose_encoder(request.headers.get("accept", ""))
            return Response(encode(registry), headers={"content-type": content_type})

        def probe(path: str, fault: Probe) -> Route:
            async def answer(request: Request) -> Response:
                reason = fault()
                return PlainTextResponse(f"{reason or 'ok'}\n", 503 if reason else 200)

            return Route(path, answer)

        # A web page can point a name of its own at 127.0.0.1; the Host header gives that away.
        host = listener.getsockname()[0]
        hosts = ["localhost", "127.0.0.1", f"[{host}]" if ":" in host else host]
        app = Starlette(
            routes=[Route("/metrics", metrics), probe("/healthz", unhealthy), probe("/readyz", unready)],
            middleware=[Middleware(TrustedHostMiddleware, allowed_hosts=hosts)],
        )
        settings = uvicorn.Config(
            app, log_config=None, log_level="error", lifespan="off", timeout_graceful_shutdown=1
        )
        self._server = uvicorn.Server(settings)
        self._thread = threading.Thread(target=self._server.run, args=([listener],), name="http", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._server.should_exit = True
        self._thread.join(3)
