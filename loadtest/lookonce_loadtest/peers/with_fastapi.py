"""A plain FastAPI handler, with a pool of threads."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import uvicorn
from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse

from lookonce_loadtest.peers.pipeline import Pipeline, arguments


def main() -> None:
    flags, pipeline, app = arguments(), Pipeline(), FastAPI()
    pool = ThreadPoolExecutor(flags.workers)

    def work(data: bytes) -> dict[str, object]:
        return pipeline.detect([pipeline.decode(data)])[0]

    @app.post("/detect")
    async def detect(request: Request) -> JSONResponse:
        data = await request.body()
        return JSONResponse(await asyncio.get_running_loop().run_in_executor(pool, work, data))

    uvicorn.run(app, host="127.0.0.1", port=flags.port, log_level="warning")


if __name__ == "__main__":
    main()
