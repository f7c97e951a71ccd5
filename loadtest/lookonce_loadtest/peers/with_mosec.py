"""mosec: a Rust front, with batching worker processes."""

import os
from typing import Any

import mosec

from lookonce_loadtest.peers.handler import Handler, arguments
from lookonce_models.pipeline import Task


class Worker(mosec.Worker):
    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.handler = Handler()

    def deserialize(self, data: bytes) -> Task:
        return self.handler.decode(data)

    def forward(self, data: Task | list[Task]) -> Any:
        if isinstance(data, list):
            return self.handler.detect(data)
        return self.handler.detect([data])[0]


def main() -> None:
    os.environ.update(MOSEC_ADDRESS="127.0.0.1", MOSEC_TIMEOUT="30000", MOSEC_LOG_LEVEL="warning")
    flags, server = arguments(), mosec.Server()
    runtime = mosec.Runtime(Worker, num=flags.workers, max_batch_size=flags.batch, max_wait_time=1)
    server.register_runtime({"/detect": [runtime]})
    server.run()


if __name__ == "__main__":
    main()
