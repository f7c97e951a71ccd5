"""Look at one camera a few times a second, and keep its counts."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor

from lookonce_client.options import Query
from lookonce_client.results import Event, Result
from lookonce_models.errors import LookonceError, drop_traceback
from lookonce_models.postprocess.scene import Scene, options_for
from lookonce_models.video.camera import Camera
from lookonce_models.video.frames import Frame
from lookonce_models.video.locations import locate
from lookonce_models.video.reading import SECONDS_UNTIL_STALLED
from lookonce_models.video.skipping import Skipper
from lookonce_server.cameras.events import EventLog
from lookonce_server.cameras.settings import CameraSettings

Detect = Callable[[Frame, Query], Awaitable[Result]]

# A camera with a low `fps` is still checked for faults this often.
SECONDS_BETWEEN_CHECKS = 0.5
RATE_LOOKS, LATEST_EVENTS = 25, 5

log = logging.getLogger("lookonce")


class Watcher:
    """A camera is up while its frames arrive and are answered. What it shows is then current."""

    def __init__(
        self, name: str, settings: CameraSettings, detect: Detect, events: EventLog
    ) -> None:
        self.name, self.settings, self._detect, self._events = name, settings, detect, events
        self._options, self._interval = options_for(settings), 1 / settings.fps
        self._short_wait = min(self._interval, SECONDS_BETWEEN_CHECKS)
        self.scene = Scene(settings)
        self._skipper = Skipper(self.scene.tracker)
        # The last frame looked at, and what is in it. Both are None while the camera is down.
        self.frame: Frame | None = None
        self.result: Result | None = None
        self.fault: str | None = None
        self._has_told = False
        self.frames = self.inferences = 0
        self.camera = Camera(locate(settings.url), settings.fps)
        self.latest_events: deque[Event] = deque(maxlen=LATEST_EVENTS)
        self._answered_at: deque[float] = deque(maxlen=RATE_LOOKS)
        self._fresh_at, self.lag = time.monotonic(), 0.0
        self._decoder = ThreadPoolExecutor(1, "lookonce-camera")

    @property
    def is_up(self) -> bool:
        return self.frame is not None

    @property
    def frames_per_second(self) -> float:
        times = self._answered_at
        return (len(times) - 1) / (times[-1] - times[0]) if len(times) > 1 else 0

    async def run(self, phase: float) -> None:
        """`phase`, from 0 to 1, spreads the cameras' looks over their interval."""
        with self.camera:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._keep_checking())
                due = time.monotonic() + phase * min(self._interval, 1)
                while True:
                    await asyncio.sleep(due - time.monotonic())
                    wait = self._interval if await self._try_to_look() else self._short_wait
                    due = max(due + wait, time.monotonic())

    async def _keep_checking(self) -> None:
        while True:
            await asyncio.sleep(SECONDS_BETWEEN_CHECKS)
            if fault := self.camera.fault:
                self._go_down(fault)
            elif time.monotonic() - self._fresh_at > SECONDS_UNTIL_STALLED + self._interval:
                self._go_down(
                    self.fault or f"no frame was answered for {SECONDS_UNTIL_STALLED:g} s"
                )

    async def _try_to_look(self) -> bool:
        """One bad frame or answer is passed over. If they go on, the camera goes down."""
        try:
            return await self._look()
        except LookonceError as error:
            drop_traceback(error)
            self.fault = str(error)
        except Exception:
            if self.fault != (fault := "an unexpected error; see the server log"):
                log.exception("Unexpected error in camera %s", self.name)
            self.fault = fault
        return False

    async def _look(self) -> bool:
        frame, can_skip = await asyncio.get_running_loop().run_in_executor(
            self._decoder, self._decode
        )
        if frame is None:
            return False
        if can_skip and self.is_up:
            events = self.scene.hold(frame.time)
        else:
            result = await self._detect(frame, self._options)
            if self.camera.fault:
                return False
            self.result, self.inferences = result, self.inferences + 1
            events = self.scene.observe(result, frame.time)
            self._skipper.accept(frame)
        if not self.is_up:
            log.info("Camera %s is up", self.name)
            events.insert(0, Event(time=round(frame.time, 3), type="camera_up"))
        self.frame, self.fault, self._has_told = frame, None, False
        self.frames += 1
        self._fresh_at, self.lag = time.monotonic(), time.time() - frame.time
        self._answered_at.append(self._fresh_at)
        self._publish(events)
        return True

    def _decode(self) -> tuple[Frame | None, bool]:
        frame = self.camera.look(self._short_wait)
        return frame, bool(frame and self.settings.skip_still and self._skipper.can_skip(frame))

    def _go_down(self, fault: str) -> None:
        self.fault = fault
        if not self._has_told:
            log.warning("Camera %s is down: %s", self.name, fault)
            self.frame, self.result, self._has_told, now = None, None, True, time.time()
            self._answered_at.clear()
            down = Event(time=round(now, 3), type="camera_down", detail=fault)
            self._publish([*self.scene.end(now), down])

    def _publish(self, events: list[Event]) -> None:
        self.latest_events += events
        self._events.publish(self.name, events)
