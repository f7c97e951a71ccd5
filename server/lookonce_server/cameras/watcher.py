"""Look at one camera a few times a second, and keep its counts."""

import asyncio
import logging
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor

from lookonce_client.results import Event
from lookonce_models.errors import CameraLostError, LookonceError, drop_traceback
from lookonce_models.video.camera import Camera
from lookonce_models.video.locations import SECONDS_UNTIL_STALLED
from lookonce_models.video.reading import Frame
from lookonce_models.watching.scene import Scene
from lookonce_server.cameras.events import EventLog
from lookonce_server.cameras.finders import Finder
from lookonce_server.cameras.settings import CameraSettings

# A camera with a low `fps` is still checked for faults this often.
SECONDS_BETWEEN_CHECKS = 0.5
LATEST_EVENTS = 5
LOGGED = {
    "camera_slow": (logging.WARNING, "Camera %s is slow, and may miss crossings: %s"),
    "camera_recovered": (logging.INFO, "Camera %s keeps its rate again: %s"),
    "too_many_objects": (logging.WARNING, "Camera %s sees too many objects: %s"),
}

log = logging.getLogger("lookonce")


class Watcher:
    """A camera is up while its frames arrive and are answered. What it shows is then current."""

    def __init__(
        self, name: str, settings: CameraSettings, finder: Finder, events: EventLog
    ) -> None:
        self.name, self.settings, self._finder, self._events = name, settings, finder, events
        self._interval = 1 / settings.fps
        self._short_wait = min(self._interval, SECONDS_BETWEEN_CHECKS)
        self.scene = Scene(settings, settings.fps)
        # The last frame looked at. It is None while the camera is down.
        self.frame: Frame | None = None
        self.fault: str | None = None
        self._has_told = False
        self.frames = self.inferences = 0
        self.camera = Camera(settings.location, settings.fps)
        self.latest_events: deque[Event] = deque(maxlen=LATEST_EVENTS)
        self._fresh_at, self.lag = time.monotonic(), 0.0
        self._decoder = ThreadPoolExecutor(1, "lookonce-camera")

    @property
    def is_up(self) -> bool:
        return self.frame is not None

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
        except CameraLostError as error:
            self._go_down(str(error))
        except LookonceError as error:
            drop_traceback(error)
            self.fault = str(error)
        except Exception:
            if self.fault != (fault := "an unexpected error; see the server log"):
                log.exception("Unexpected error in camera %s", self.name)
            self.fault = fault
        return False

    async def _look(self) -> bool:
        await self._finder.prepare(self.scene)
        frame, can_skip = await asyncio.get_running_loop().run_in_executor(
            self._decoder, self._decode
        )
        if frame is None:
            return False
        if can_skip and self.is_up:
            self.scene.hold(frame.time)
        else:
            findings = await self._finder.find(frame, self.scene)
            if self.camera.fault:
                return False
            self.scene.observe(findings, frame.time)
            self.inferences += 1
        if not self.is_up:
            log.info("Camera %s is up", self.name)
            self._publish([Event(time=round(frame.time, 3), type="camera_up")])
        self.frame, self.fault, self._has_told = frame, None, False
        self.frames += 1
        self._fresh_at, self.lag = time.monotonic(), time.time() - frame.time
        self._publish(self.scene.take_events())
        return True

    def _decode(self) -> tuple[Frame | None, bool]:
        frame = self.camera.look(self._short_wait)
        if frame and self.settings.skip_still:
            return frame, self.scene.can_skip(frame.brightness(), frame.time)
        return frame, False

    def _go_down(self, fault: str) -> None:
        self.fault = fault
        if not self._has_told:
            log.warning("Camera %s is down: %s", self.name, fault)
            self.frame, self._has_told, now = None, True, time.time()
            self.scene.lose(now)
            down = Event(time=round(now, 3), type="camera_down", detail=fault)
            self._publish([*self.scene.take_events(), down])

    def _publish(self, events: list[Event]) -> None:
        for event in events:
            if event.type in LOGGED:
                log.log(*LOGGED[event.type], self.name, event.detail)
        self.latest_events += [self._events.publish(self.name, event) for event in events]
