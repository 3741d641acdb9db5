"""Keeps other users of the machine, and other sites in the browser, away from the server."""

import ipaddress
import secrets
import socket
from collections.abc import Iterable
from typing import Any
from urllib.parse import urlsplit
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from werkzeug.http import dump_cookie
from werkzeug.wrappers import Request, Response

_HEADERS = [
    ("Content-Security-Policy", "connect-src 'self' blob: data:; img-src 'self' blob: data:"),
    ("Referrer-Policy", "same-origin"),
    ("X-Content-Type-Options", "nosniff"),
]


def is_loopback(host: str) -> bool:
    address = _address(host)
    return host == "localhost" if address is None else address.is_loopback


class Guard:
    """Admits a request only with the token or its cookie, and from our own Host and Origin."""

    def __init__(self, app: WSGIApplication, host: str) -> None:
        self.token = secrets.token_urlsafe(24)
        self._app = app
        # Cookies ignore the port, so each server needs a name of its own.
        self._cookie = f"onnxstep-{secrets.token_hex(4)}"
        self._is_public = not is_loopback(host)
        self._names = {host.lower(), socket.gethostname().lower()} if self._is_public else set()

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        request = Request(environ, shallow=True)
        if refusal := self._refusal(request):
            return Response(refusal, 403, mimetype="text/plain")(environ, start_response)
        extra = list(_HEADERS)
        if "token" in request.args:
            extra.append(("Set-Cookie", self._cookie_for(request)))

        def start(status: str, headers: list[tuple[str, str]], *rest: Any) -> Any:
            return start_response(status, [*headers, *extra], *rest)

        return self._app(environ, start)

    def _cookie_for(self, request: Request) -> str:
        """In a notebook on another site, browsers keep only a cookie that is tied to that site."""
        if _is_cross_site(request) and request.headers.get("Sec-Fetch-Dest") == "iframe":
            return dump_cookie(
                self._cookie, self.token, httponly=True, samesite="None", partitioned=True
            )
        return dump_cookie(self._cookie, self.token, httponly=True, samesite="Strict")

    def _refusal(self, request: Request) -> str | None:
        host, origin = request.headers.get("Host", ""), request.headers.get("Origin")
        if not self._is_ours(host):
            return "This server does not answer to that host name.\n"
        if origin is not None and origin.lower() not in (
            f"{s}://{host.lower()}" for s in ("http", "https")
        ):
            return "This server does not answer other sites.\n"
        cookie = "" if _is_cross_site(request) else request.cookies.get(self._cookie, "")
        offered = (request.args.get("token", ""), cookie)
        if not any(secrets.compare_digest(each.encode(), self.token.encode()) for each in offered):
            return "Open the address that onnxstep printed, with its token.\n"
        return None

    def _is_ours(self, host: str) -> bool:
        """Any port will do, for SSH tunnels. DNS rebinding needs a name, so addresses are safe."""
        try:
            name = urlsplit(f"//{host}").hostname or ""
        except ValueError:
            return False
        is_address = _address(name) is not None
        return is_loopback(name) or name in self._names or (self._is_public and is_address)


def _is_cross_site(request: Request) -> bool:
    return request.headers.get("Sec-Fetch-Site") == "cross-site"


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None
