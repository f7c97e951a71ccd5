"""Open the server's port, for one process or for several."""

import socket
import sys
from collections.abc import Callable
from functools import partial

from lookonce_models.errors import OptionError

BACKLOG = 2048


def listen(host: str, port: int, *, reuse_port: bool = False) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server(
            (host, port), family=family, backlog=BACKLOG, reuse_port=reuse_port
        )
    except OSError as error:
        raise OptionError(f"cannot listen on {host}:{port}: {error.strerror}") from None


def share(listener: socket.socket) -> Callable[[], socket.socket]:
    """Return how a worker gets its socket. Keep `listener` open meanwhile.

    From a shared socket, the first worker to wake takes a whole burst of connections and leaves
    the others idle. Linux can instead spread them over a socket for each worker.
    """
    if sys.platform != "linux":
        return listener.dup
    host, port = listener.getsockname()[:2]
    # It takes no more connections, but keeps other servers off a fixed port while the workers load.
    listener.shutdown(socket.SHUT_RD)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, False)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, True)
    return partial(listen, host, port, reuse_port=True)


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
