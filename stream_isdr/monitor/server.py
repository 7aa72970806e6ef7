"""The page, `/metrics` and `/healthz` over HTTP. Its threads read only snapshots."""

import errno
import os
import socket
import sys
import threading
from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from ipaddress import ip_address
from socketserver import ThreadingTCPServer
from typing import Any, Self
from urllib.parse import parse_qs, urlsplit

from stream_isdr.config import Config
from stream_isdr.errors import ConnectorError
from stream_isdr.monitor import page
from stream_isdr.monitor.snapshot import MonitorSnapshot

_TEXT = "text/plain; charset=utf-8"
_SHUTDOWN_SECONDS = 0.1

Look = Callable[[], tuple[MonitorSnapshot, str | None]]  # the latest snapshot, and why the run is unhealthy now


class MonitorServer(ThreadingTCPServer):
    """Not an `HTTPServer`, which would look up the host's name before it starts."""

    daemon_threads = True
    allow_reuse_address = os.name == "posix"  # on Windows it would let two runs share a port
    request_queue_size = 64

    def __init__(self, address: tuple[str, int], config: Config, look: Look) -> None:
        host, port = address
        self.address_family, shown = (socket.AF_INET6, f"[{host}]") if ":" in host else (socket.AF_INET, host)
        try:
            super().__init__(address, _RequestHandler)
        except (OSError, TypeError) as error:  # the latter for a name that no host can have
            taken = getattr(error, "errno", None) == errno.EADDRINUSE
            reason = "it is in use; choose another port" if taken else getattr(error, "strerror", None) or error
            raise ConnectorError(f"monitor.listen: cannot listen on {shown}:{port}: {reason}") from None
        self.config, self.look, self.url = config, look, f"http://{shown}:{self.server_address[1]}/"
        self._private, self._host = ip_address(self.socket.getsockname()[0]).is_loopback, host.lower()

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=[_SHUTDOWN_SECONDS], name="isdr-monitor", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def answers_to(self, host_header: str) -> bool:
        """On loopback, a foreign name means that some web page has pointed its own name at this machine."""
        try:
            name = urlsplit(f"//{host_header}").hostname or ""
            return not self._private or name in ("localhost", self._host) or ip_address(name).is_loopback
        except ValueError:
            return not self._private

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), OSError):  # a client that leaves early is no news
            super().handle_error(request, client_address)


class _RequestHandler(BaseHTTPRequestHandler):
    server: MonitorServer
    server_version, sys_version = "isdr", ""
    timeout = 10

    def do_GET(self) -> None:
        status, kind, body = self._answer()
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Content-Security-Policy", page.POLICY)
        self.send_header("X-Content-Type-Options", "nosniff")
        self.send_header("Cache-Control", "no-store")
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def _answer(self) -> tuple[HTTPStatus, str, bytes]:
        config, (path, _, query) = self.server.config, self.path.partition("?")
        if not self.server.answers_to(self.headers.get("Host", "localhost")):
            return HTTPStatus.FORBIDDEN, _TEXT, b"use localhost, or listen elsewhere with --monitor HOST:PORT\n"
        snapshot, trouble = self.server.look()
        if path == "/":
            body = page.render(snapshot, config, trouble, parse_qs(query).get("find", [""])[0])
            return HTTPStatus.OK, "text/html; charset=utf-8", body.encode()
        if path == "/healthz":
            return HTTPStatus.SERVICE_UNAVAILABLE if trouble else HTTPStatus.OK, _TEXT, f"{trouble or 'ok'}\n".encode()
        if path == "/metrics":
            from stream_isdr.monitor import metrics

            return HTTPStatus.OK, metrics.CONTENT_TYPE, metrics.render(snapshot, config, trouble)
        return HTTPStatus.NOT_FOUND, _TEXT, b"try /, /metrics or /healthz\n"

    def log_message(self, format: str, *args: Any) -> None:
        pass
