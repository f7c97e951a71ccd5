"""A plain FastAPI handler, with a pool of threads in each of its processes."""

import asyncio
import os
import socket
from concurrent.futures import ThreadPoolExecutor

import uvicorn
from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse

from lookonce_loadtest.peers.handler import Handler, arguments


def main() -> None:
    flags = arguments()
    for _ in range(flags.processes - 1):
        if not os.fork():
            break
    handler, app, pool = Handler(), FastAPI(), ThreadPoolExecutor(flags.workers)

    def work(data: bytes) -> dict[str, object]:
        return handler.detect([handler.decode(data)])[0]

    @app.post("/detect")
    async def detect(request: Request) -> JSONResponse:
        data = await request.body()
        return JSONResponse(await asyncio.get_running_loop().run_in_executor(pool, work, data))

    # A socket for each process: from a shared one, the first to wake takes every connection.
    listener = socket.create_server(("127.0.0.1", flags.port), reuse_port=True)
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])


if __name__ == "__main__":
    main()
