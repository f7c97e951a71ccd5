import select
import socket
import sys
from contextlib import ExitStack

import pytest

from lookonce_loadtest.servers import free_port
from lookonce_models.errors import OptionError
from lookonce_server.process import listeners

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux spreads connections")


def test_a_burst_of_connections_reaches_every_worker():
    with listeners.listen("127.0.0.1", 0) as first, ExitStack() as stack:
        listen = listeners.share(first)
        workers = [stack.enter_context(listen()) for _ in range(2)]
        for _ in range(60):
            stack.enter_context(socket.create_connection(workers[0].getsockname()))
        taken = [0, 0]
        for index, worker in enumerate(workers):
            while select.select([worker], [], [], 0.05)[0]:
                worker.accept()[0].close()
                taken[index] += 1
    assert (sum(taken), min(taken) > 5) == (60, True)


def test_no_other_server_can_join_the_port_before_or_after_the_workers():
    port = free_port()
    with listeners.listen("127.0.0.1", port) as first:
        listen = listeners.share(first)
        with pytest.raises(OptionError, match="in use"):
            listeners.listen("127.0.0.1", port)
        with listen(), pytest.raises(OptionError, match="in use"):
            listeners.listen("127.0.0.1", port)
