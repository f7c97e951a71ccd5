"""Publish random visits in one process after another, and kill each at a random moment.

It prints every event that a receiver is told.
"""

import asyncio
import itertools
import os
import random
import signal
import sys
import time
from pathlib import Path

from tests.events.visits import crossing, event, open_log


async def visit(log, track_id):
    for each in (
        event("appeared", time.time() // 1, track_id),
        event("entered", time.time() // 1, track_id, zone="till"),
        crossing(time.time() // 1, track_id=track_id),
        event("exited", time.time() // 1, track_id, zone="till"),
        event("left", time.time() // 1, track_id),
    ):
        log.publish("door", each)
        await asyncio.sleep(random.uniform(0, 0.01))


async def tell(log, after):
    while True:
        for each in await log.read(after):
            os.write(1, f"{each.model_dump_json()}\n".encode())
            after = each.id


async def serve(folder):
    async with open_log(folder) as log, asyncio.TaskGroup() as tasks:
        tasks.create_task(tell(log, log.last_id))
        for track_id in itertools.count(1):
            tasks.create_task(visit(log, track_id))
            await asyncio.sleep(0.002)


if __name__ == "__main__":
    random.seed(0)
    for _ in range(int(sys.argv[2])):
        if not (child := os.fork()):
            asyncio.run(serve(Path(sys.argv[1])))
        time.sleep(random.uniform(0, 0.1))
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
