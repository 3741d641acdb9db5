"""Serves a workspace with waitress, on a thread of its own."""

import errno
import logging
import socket
import threading
from types import TracebackType
from typing import Any, Self

from waitress.server import create_server

from onnxstep.errors import Error
from onnxstep_app.web.application import create_app
from onnxstep_app.web.guard import Guard
from onnxstep_app.web.workspace import Workspace

DEFAULT_PORT = 8765
MAX_UPLOAD = 20 * 10**9


class Server:
    """Listens as soon as it is made. If its port is busy, it takes a free one."""

    def __init__(
        self,
        workspace: Workspace,
        host: str = "127.0.0.1",
        port: int = DEFAULT_PORT,
        max_upload: int = MAX_UPLOAD,
    ) -> None:
        self.workspace = workspace
        self.app = create_app(workspace)
        listener = _listen(host, port)
        self.port: int = listener.getsockname()[1]
        guard = Guard(self.app.server, host, self.port)
        shown = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        shown = f"[{shown}]" if ":" in shown else shown
        self.url = f"http://{shown}:{self.port}/?token={guard.token}"
        # A browser asks for every module at once, which waitress would warn of as a queue.
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)
        self._waitress: Any = create_server(
            guard,
            sockets=[listener],
            threads=8,
            max_request_body_size=max_upload,
            ident="onnxstep",
            asyncore_use_poll=True,  # select() fails once the process has 1,024 files open
        )
        threading.Thread(target=self._waitress.run, name="onnxstep-server", daemon=True).start()

    def close(self) -> None:
        self.workspace.close()
        # Sockets are closed on the thread that polls them, which then has nothing left to do.
        self._waitress.trigger.pull_trigger(self._close_sockets)
        self._waitress.task_dispatcher.set_thread_count(0)

    def _close_sockets(self) -> None:
        for channel in list(self._waitress.active_channels.values()):
            channel.close()
        self._waitress.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        self.close()


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        if port and getattr(error, "errno", None) in (errno.EADDRINUSE, errno.EACCES):
            return _listen(host, 0)
        raise Error(f"Can't listen on {host}, port {port}: {error}.") from error
