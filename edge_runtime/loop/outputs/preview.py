"""A live view for the browser. Nothing is drawn or encoded unless someone is looking."""

import ipaddress
import json
import logging
import re
import socket
import socketserver
import threading
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from importlib.resources import files
from typing import Any

import cv2

from ...errors import EdgeError
from ..results import Counts, Event, FrameResult
from ..settings import Settings
from .annotate import annotate
from .output import Output

logger = logging.getLogger(__name__)

MAX_CLIENTS = 16


class Preview(Output):
    """Serves `/`, `/frame.jpg` and `/status.json` at `[HOST:]PORT`, on loopback by default."""

    def __init__(self, settings: Settings, source_name: str) -> None:
        super().__init__("preview", capacity=1)
        self._settings, self._source_name = settings, source_name
        self._result: FrameResult | None = None
        self._outage: str | None = None
        self._encoded: tuple[FrameResult | None, bytes] = (None, b"")
        self._encoding = threading.Lock()
        address = re.fullmatch(r"(?:\[?(.+?)\]?:)?([0-9]{1,5})", str(settings.preview))
        if not address or int(address[2]) > 65535:
            raise EdgeError(f"preview must be PORT or HOST:PORT, not {settings.preview!r}")
        host = address[1] or "127.0.0.1"
        self._server = _Server((host, int(address[2])), self)
        shown = f"[{host}]" if ":" in host else host
        logger.info("preview at http://%s:%d/", shown, self._server.server_address[1])

    def on_frame(self, result: FrameResult) -> None:
        """Keep the newest result."""
        self._result, self._outage = result, None

    def on_event(self, event: Event, counts: Counts) -> None:
        """Note an outage."""
        if event.type == "outage":
            self._outage = event.reason

    def prepare(self) -> None:
        """Serve until the loop ends."""
        with self._server:
            while not self._finishing.is_set():
                self._server.handle_request()

    def status(self) -> bytes:
        """Return what the page shows beside the picture, as JSON."""
        status: dict[str, Any] = {"source": self._source_name, "outage": self._outage}
        if result := self._result:
            status |= result.to_record() | {"fps": round(result.fps, 1), "counts": result.counts}
        return json.dumps(status).encode()

    def picture(self) -> bytes:
        """Return the newest annotated frame as JPEG, encoded once for all viewers."""
        with self._encoding:
            result = self._result
            if result and result is not self._encoded[0]:
                image = annotate(result, self._settings)
                jpeg = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 80])[1]
                self._encoded = (result, jpeg.tobytes())
            return self._encoded[1]


class _Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    request_queue_size = MAX_CLIENTS
    timeout = 0.2

    def __init__(self, address: tuple[str, int], preview: Preview) -> None:
        self.address_family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
        super().__init__(address, _Handler)
        self.preview = preview
        self.is_private = _is_loopback(str(self.server_address[0]))
        self._places = threading.BoundedSemaphore(MAX_CLIENTS)

    def verify_request(self, request: Any, client_address: Any) -> bool:
        return self._places.acquire(blocking=False)

    def process_request_thread(self, request: Any, client_address: Any) -> None:
        try:
            super().process_request_thread(request, client_address)
        finally:
            self._places.release()

    def handle_error(self, request: Any, client_address: Any) -> None:
        logger.debug("a preview request failed", exc_info=True)  # as when a tab is closed


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 5

    def do_GET(self) -> None:
        host = re.sub(r":[0-9]+$", "", self.headers.get("Host", "localhost")).strip("[]")
        path = self.path.partition("?")[0]
        if self.server.is_private and not _is_loopback(host):
            # Otherwise any web page could watch, by pointing its own name at 127.0.0.1.
            self.send_error(HTTPStatus.FORBIDDEN, "Open the preview as localhost")
        elif path == "/":
            page = files("edge_runtime.loop").joinpath("preview.html").read_bytes()
            self._send("text/html; charset=utf-8", page)
        elif path == "/status.json":
            self._send("application/json", self.server.preview.status())
        elif path == "/frame.jpg" and (jpeg := self.server.preview.picture()):
            self._send("image/jpeg", jpeg)
        else:
            self.send_error(HTTPStatus.NOT_FOUND)

    def _send(self, kind: str, body: bytes) -> None:
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", "no-store")
        self.send_header("X-Content-Type-Options", "nosniff")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """Log nothing: the page asks many times a second."""


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
