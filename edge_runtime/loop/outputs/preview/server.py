"""The preview's HTTP server, and who may use it."""

import ipaddress
import json
import logging
import re
import secrets
import socket
import socketserver
import threading
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from importlib.resources import files
from typing import Any, Protocol

from ....errors import EdgeError

logger = logging.getLogger(__name__)

MAX_CLIENTS = 32
MAX_BODY = 1 << 20
_PAGE_FILES = {
    "index.html": "text/html",
    "style.css": "text/css",
    **dict.fromkeys(("main.js", "connection.js", "editor.js", "overlay.js", "panel.js"), "text/javascript"),
}
# No other site may frame the page, where it could steer the user's clicks.
_POLICY = "default-src 'self'; img-src blob: data:; frame-ancestors 'none'"
# No public DNS server answers for these, so no other site can point one of them at this machine.
_LOCAL_SUFFIXES = (".local", ".localhost", ".lan", ".home", ".home.arpa", ".internal")


class EditConflict(Exception):
    """An edit was made from shapes that have been changed since."""


class Content(Protocol):
    """What is served."""

    def status(self, is_visible: bool) -> dict[str, Any]: ...
    def picture(self, frame: str) -> bytes: ...
    def edit(self, body: bytes) -> dict[str, Any]: ...


class Server(socketserver.ThreadingTCPServer):
    """Listens at `[HOST:]PORT`, on loopback by default.

    Attributes:
        token: What an edit must bring; None on loopback.
    """

    allow_reuse_address = daemon_threads = True
    request_queue_size = MAX_CLIENTS
    timeout = 0.1

    def __init__(self, address: str, content: Content) -> None:
        parts = re.fullmatch(r"(?:\[?(.+?)\]?:)?([0-9]{1,5})", address)
        if not parts or int(parts[2]) > 65535:
            raise EdgeError(f"preview must be PORT or HOST:PORT, not {address!r}")
        self.host, self.content = parts[1] or "127.0.0.1", content
        self.address_family = socket.AF_INET6 if ":" in self.host else socket.AF_INET
        super().__init__((self.host, int(parts[2])), _Handler)
        self._places = threading.BoundedSemaphore(MAX_CLIENTS)
        self.token = None if _is_loopback(str(self.server_address[0])) else secrets.token_urlsafe(16)
        url = f"http://{f'[{self.host}]' if ':' in self.host else self.host}:{self.server_address[1]}/"
        if self.token:
            logger.warning("preview at %s#token=%s (without the token, it can be watched only)", url, self.token)
        else:
            logger.info("preview at %s", url)

    def is_own_name(self, host: str) -> bool:
        """Return False for a name that another site may have pointed here, to pass for this one (DNS rebinding)."""
        if self.token is None:
            return _is_loopback(host)
        is_address = ":" in host or re.fullmatch(r"[0-9.]+", host)
        return bool(is_address) or "." not in host or host.endswith(_LOCAL_SUFFIXES) or host == self.host.lower()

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
    server: Server
    timeout = 5

    def do_GET(self) -> None:
        path, _, query = self.path.partition("?")
        name, content = path[1:] or "index.html", self.server.content
        if name in _PAGE_FILES and (self.server.token or self._may_watch()):  # the page then brings the token
            self._send(f"{_PAGE_FILES[name]}; charset=utf-8", files(__package__).joinpath(name).read_bytes())
        elif not self._may_watch():
            self._refuse(HTTPStatus.FORBIDDEN, self._advice())
        elif name == "status.json":
            self._send_json(content.status(is_visible=query != "hidden") | {"may_edit": self._may_edit()})
        elif name == "frame.jpg" and (jpeg := content.picture(query)):
            self._send("image/jpeg", jpeg)
        else:
            self._refuse(HTTPStatus.NOT_FOUND, "There is no such page.")

    def do_PUT(self) -> None:
        """A browser lets another site send PUT only after an OPTIONS request, which is never granted."""
        length = self.headers.get("Content-Length", "")
        if not re.fullmatch(r"[0-9]{1,9}", length) or int(length) > MAX_BODY:
            self._refuse(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"Send a length, of {MAX_BODY} bytes at most.")
            return
        body = self.rfile.read(int(length))
        if not self._is_same_origin():
            self._refuse(HTTPStatus.FORBIDDEN, "Another site's page may not edit.")
        elif not (self._may_watch() and self._may_edit()):
            self._refuse(HTTPStatus.FORBIDDEN, self._advice())
        elif self.path != "/shapes.json":
            self._refuse(HTTPStatus.NOT_FOUND, "There is no such page.")
        else:
            try:
                self._send_json(self.server.content.edit(body))
            except EditConflict:
                self._refuse(HTTPStatus.CONFLICT, "The shapes were changed elsewhere meanwhile.")
            except EdgeError as error:
                self._refuse(HTTPStatus.BAD_REQUEST, str(error))

    def _may_watch(self) -> bool:
        host = re.sub(r":[0-9]+$", "", self.headers.get("Host", "localhost")).strip("[]").lower()
        return self.server.is_own_name(host) or self._has_token()

    def _may_edit(self) -> bool:
        return self.server.token is None or self._has_token()

    def _has_token(self) -> bool:
        given, token = self.headers.get("Authorization", ""), self.server.token
        return token is not None and secrets.compare_digest(given.encode(), f"Bearer {token}".encode())

    def _is_same_origin(self) -> bool:
        """Browsers send these headers and pages cannot forge them; other programs send neither."""
        origin, site = self.headers.get("Origin"), self.headers.get("Sec-Fetch-Site", "same-origin")
        return site == "same-origin" and (origin is None or origin.partition("://")[2] == self.headers.get("Host"))

    def _advice(self) -> str:
        return "This needs the token that start-up printed." if self.server.token else "Open the preview as localhost."

    def _refuse(self, status: HTTPStatus, reason: str) -> None:
        self._send_json({"error": reason}, status)

    def _send_json(self, value: dict[str, Any], status: HTTPStatus = HTTPStatus.OK) -> None:
        self._send("application/json", json.dumps(value).encode(), status)

    def _send(self, kind: str, body: bytes, status: HTTPStatus = HTTPStatus.OK) -> None:
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", "no-store")
        self.send_header("Content-Security-Policy", _POLICY)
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
