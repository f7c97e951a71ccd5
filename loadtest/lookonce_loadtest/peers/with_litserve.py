"""LitServe, with batching worker processes."""

from typing import Any

import litserve
from fastapi import Request

from lookonce_loadtest.peers.pipeline import Pipeline, arguments
from lookonce_models.imaging.fitting import Frame


class Api(litserve.LitAPI):  # type: ignore[misc]
    def setup(self, device: str) -> None:
        self.pipeline = Pipeline()

    def decode_request(self, request: Request) -> Frame:
        return self.pipeline.decode(request["image"].file.read())

    def predict(self, frames: Frame | list[Frame]) -> Any:
        if isinstance(frames, list):
            return self.pipeline.detect(frames)
        return self.pipeline.detect([frames])[0]


def main() -> None:
    flags = arguments()
    api = Api(
        max_batch_size=flags.batch, batch_timeout=0.001 * (flags.batch > 1), api_path="/detect"
    )
    server = litserve.LitServer(api, accelerator="cpu", workers_per_device=flags.workers)
    server.run("127.0.0.1", flags.port, log_level="warning", generate_client_file=False)


if __name__ == "__main__":
    main()
