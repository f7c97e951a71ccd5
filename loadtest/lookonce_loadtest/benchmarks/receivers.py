"""Measure how fast a backlog of events goes from the store to an MQTT broker."""

import asyncio
import shutil
import subprocess
import tempfile
import time
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from lookonce_client.results import Box, Event
from lookonce_loadtest.benchmarks import common
from lookonce_loadtest.servers import free_port
from lookonce_models.errors import OptionError, UnavailableError
from lookonce_server.events.log import EventLog
from lookonce_server.events.receivers import Receivers
from lookonce_server.events.settings import NotifySettings
from lookonce_server.settings import Settings

if TYPE_CHECKING:
    from lookonce_server.cameras.watcher import Watcher

EVENTS, ROUNDS, MAX_SECONDS = 10_000, 3, 120
# Enough to tell that it runs, and too little to fill a pipe.
QUIET = ("log_dest stderr", "log_type information", "connection_messages false")
CROSSING = Event(
    time=0,
    type="crossed",
    label="person",
    track_id=7,
    confidence=0.81,
    box=Box(x1=610, y1=120, x2=790, y2=640),
    line="gate",
    direction="in",
)


def measure_mqtt() -> None:
    with mosquitto(port := free_port()):
        measures: dict[str, Callable[[], float]] = {
            "MQTT": lambda: asyncio.run(_rate_of_mqtt(port)),
            "A plain loop that waits for each": partial(_rate_of_plain_loop, port),
        }
        figures = common.take_turns(measures, ROUNDS)
    common.print_heading(["To Mosquitto", "Events a second"])
    for title, figure in figures.items():
        common.print_row(title, figure)


@contextmanager
def mosquitto(port: int, *settings: str) -> Iterator[subprocess.Popen[bytes]]:
    """Run a broker on loopback, with any further lines of its configuration."""
    if not (program := shutil.which("mosquitto")):
        raise OptionError("this needs mosquitto on the PATH")
    lines = f"listener {port} 127.0.0.1", "allow_anonymous true", *QUIET, *settings
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "mosquitto.conf")).write_text("\n".join([*lines, ""]))
        with subprocess.Popen([program, "-c", file], stderr=subprocess.PIPE) as process:
            try:
                if not any(line.endswith(b" running\n") for line in process.stderr or ()):
                    raise UnavailableError("mosquitto did not start")
                yield process
            finally:
                process.terminate()


@asynccontextmanager
async def open_log(
    folder: Path, watchers: Callable[[], Sequence["Watcher"]] = list
) -> AsyncIterator[tuple[EventLog, Receivers]]:
    """A store and its receivers, without a server around them."""
    events = EventLog(Settings(data_dir=folder))
    events.open()
    receivers, saving = Receivers(events, watchers), asyncio.create_task(events.keep_saving())
    try:
        yield events, receivers
    finally:
        await receivers.stop()
        saving.cancel()
        await events.close()


async def _rate_of_mqtt(port: int) -> float:
    notify = NotifySettings.model_validate({"mqtt": f"mqtt://127.0.0.1:{port}"})
    with tempfile.TemporaryDirectory() as folder:
        async with open_log(Path(folder)) as (events, receivers), asyncio.timeout(MAX_SECONDS):
            last_id = events.cursor("mqtt") + EVENTS
            for _ in range(EVENTS):
                events.publish("door", CROSSING.model_copy(update={"time": time.time()}))
            await events.read(last_id - 1)
            began = time.perf_counter()
            await receivers.change(notify)
            while events.cursor("mqtt") < last_id:  # noqa: ASYNC110
                await asyncio.sleep(0.01)
            return EVENTS / (time.perf_counter() - began)


def _rate_of_plain_loop(port: int) -> float:
    import aiomqtt

    async def publish(count: int) -> float:
        async with aiomqtt.Client("127.0.0.1", port) as client:
            began = time.perf_counter()
            for _ in range(count):
                await client.publish("plain/door/events", CROSSING.model_dump_json(), qos=1)
            return count / (time.perf_counter() - began)

    return asyncio.run(publish(EVENTS // 10))
