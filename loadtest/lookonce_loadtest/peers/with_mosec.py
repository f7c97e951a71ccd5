"""mosec: a Rust front, with batching worker processes."""

import os
from typing import Any

import mosec

from lookonce_loadtest.peers.pipeline import Pipeline, arguments
from lookonce_models.imaging.fitting import Frame


class Worker(mosec.Worker):
    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.pipeline = Pipeline()

    def deserialize(self, data: bytes) -> Frame:
        return self.pipeline.decode(data)

    def forward(self, data: Frame | list[Frame]) -> Any:
        if isinstance(data, list):
            return self.pipeline.detect(data)
        return self.pipeline.detect([data])[0]


def main() -> None:
    os.environ.update(MOSEC_ADDRESS="127.0.0.1", MOSEC_TIMEOUT="30000", MOSEC_LOG_LEVEL="warning")
    flags, server = arguments(), mosec.Server()
    runtime = mosec.Runtime(Worker, num=flags.workers, max_batch_size=flags.batch, max_wait_time=1)
    server.register_runtime({"/detect": [runtime]})
    server.run()


if __name__ == "__main__":
    main()
