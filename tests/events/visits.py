"""Events that a test writes out, and a log to publish them to."""

import asyncio
from contextlib import asynccontextmanager

from lookonce_client.results import Event
from lookonce_server.events import history
from lookonce_server.events.log import EventLog
from lookonce_server.settings import Settings

BOX = {"x1": 610.3, "y1": 120, "x2": 790.1, "y2": 640.7}


def event(kind, time, track_id=1, **more):
    seen = {"label": "person", "confidence": 0.8137, "box": BOX, "track_id": track_id}
    return Event(time=time, type=kind, **seen | more)


def crossing(time, direction="in", **more):
    return event("crossed", time, **{"line": "gate", "direction": direction} | more)


@asynccontextmanager
async def open_log(folder, **settings):
    log = EventLog(
        Settings(**{"data_dir": folder, "keep_days": 36_500, "picture_days": 36_500} | settings)
    )
    log.open()
    saving = asyncio.create_task(log.keep_saving())
    try:
        yield log
    finally:
        saving.cancel()
        await log.close()


async def stored(log):
    await log.save()
    return await log.query(history.events_after, 0, 10**6)
