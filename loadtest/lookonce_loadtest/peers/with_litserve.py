"""LitServe, with batching worker processes."""

from typing import Any

import litserve
from fastapi import Request

from lookonce_loadtest.peers.handler import Handler, arguments
from lookonce_models.pipeline import Task


class Api(litserve.LitAPI):  # type: ignore[misc]
    def setup(self, device: str) -> None:
        self.handler = Handler()

    def decode_request(self, request: Request) -> Task:
        return self.handler.decode(request["image"].file.read())

    def predict(self, tasks: Task | list[Task]) -> Any:
        if isinstance(tasks, list):
            return self.handler.detect(tasks)
        return self.handler.detect([tasks])[0]


def main() -> None:
    flags = arguments()
    api = Api(
        max_batch_size=flags.batch, batch_timeout=0.001 * (flags.batch > 1), api_path="/detect"
    )
    server = litserve.LitServer(api, accelerator="cpu", workers_per_device=flags.workers)
    server.run("127.0.0.1", flags.port, log_level="warning", generate_client_file=False)


if __name__ == "__main__":
    main()
