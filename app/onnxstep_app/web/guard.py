"""Keeps other users of the machine, and other sites in the browser, away from the server."""

import ipaddress
import os
import secrets
import socket
from collections.abc import Iterable
from functools import partial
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
_SET_BY_JUPYTER = ("JPY_PARENT_PID", "JUPYTER_SERVER_URL")  # in a kernel, and in a terminal


def is_loopback(host: str) -> bool:
    address = _address(host)
    return host == "localhost" if address is None else address.is_loopback


class Guard:
    """Admits a request only with the token or its cookie, and from our own Host and Origin."""

    def __init__(self, app: WSGIApplication, host: str, port: int) -> None:
        self.token = secrets.token_urlsafe(24)
        self._app = app
        # Cookies ignore the port, so each server needs a name of its own.
        self._cookie = f"onnxstep-{secrets.token_hex(4)}"
        self._is_public = not is_loopback(host)
        self._names = {host.lower(), socket.gethostname().lower()} if self._is_public else set()
        # Jupyter's proxy passes its own Host on, and is trusted only in a process that it started.
        is_in_jupyter = any(name in os.environ for name in _SET_BY_JUPYTER)
        self._proxy_path = f"/proxy/{port}" if is_in_jupyter else None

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
        """With no path it holds for the page's folder, so nothing else behind a proxy gets it."""
        cookie = partial(dump_cookie, self._cookie, self.token, httponly=True, path=None)
        # In a notebook on another site, browsers keep only a cookie that is tied to that site.
        if _is_cross_site(request) and request.headers.get("Sec-Fetch-Dest") == "iframe":
            return cookie(samesite="None", partitioned=True)
        return cookie(samesite="Strict")

    def _refusal(self, request: Request) -> str | None:
        host, origin = request.headers.get("Host", ""), request.headers.get("Origin")
        if not self._is_ours(host) and not self._is_from_jupyter(request):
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

    def _is_from_jupyter(self, request: Request) -> bool:
        prefix = request.headers.get("X-Forwarded-Prefix", "")
        is_local = is_loopback(request.remote_addr or "")
        return is_local and self._proxy_path is not None and prefix.endswith(self._proxy_path)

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
