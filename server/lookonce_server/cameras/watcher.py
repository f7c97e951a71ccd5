"""Look at one camera a few times a second, and keep its counts."""

import asyncio
import logging
import math
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from PIL import Image

from lookonce_client.results import Event, Totals, Ways
from lookonce_models.errors import CameraLostError, LookonceError, drop_traceback
from lookonce_models.findings import Findings
from lookonce_models.video.camera import Camera
from lookonce_models.video.locations import SECONDS_UNTIL_STALLED
from lookonce_models.video.reading import Frame
from lookonce_models.watching.regions import all_labels
from lookonce_models.watching.scene import Scene
from lookonce_server.cameras.finders import Finder
from lookonce_server.cameras.settings import WatchedCamera
from lookonce_server.events.log import EventLog
from lookonce_server.events.schema import Place
from lookonce_server.http.pictures import jpeg_of, picture_of

# A camera with a low `fps` is still checked for faults this often.
SECONDS_BETWEEN_CHECKS = 0.5
# A look that is later than this leaves a time that was not watched.
MAX_SECONDS_LATE = 1.0
LOGGED = {
    "camera_slow": (logging.WARNING, "Camera %s is slow, and may miss crossings: %s"),
    "camera_recovered": (logging.INFO, "Camera %s keeps its rate again: %s"),
    "too_many_objects": (logging.WARNING, "Camera %s sees too many objects: %s"),
}

log = logging.getLogger("lookonce")


class Watcher:
    """A camera is up while its frames arrive and are answered. What it shows is then current."""

    def __init__(
        self, name: str, settings: WatchedCamera, finder: Finder, events: EventLog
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
        self._looked_at = -math.inf
        self._fresh_at, self.lag = time.monotonic(), 0.0
        self._decoder = ThreadPoolExecutor(1, "lookonce-camera")

    @property
    def is_up(self) -> bool:
        return self.frame is not None

    @property
    def places(self) -> list[Place]:
        zones = [Place(self.name, "zone", name) for name in self.settings.zones]
        return zones + [Place(self.name, "line", name) for name in self.settings.lines]

    @property
    def zones(self) -> dict[str, dict[str, int]]:
        """What is in each now."""
        counts = self.scene.zones
        return {name: counts.get(name, {}) for name in self.settings.zones}

    @property
    def totals(self) -> Totals:
        """Those of the store, which go by name, and so outlast a restart or a new shape."""
        totals = Totals(zones={}, lines={})
        for place in self.places:
            by_name = totals.zones if place.kind == "zone" else totals.lines
            by_name[place.region] = self._events.totals_at(place)
        return totals

    @property
    def lines(self) -> dict[str, Ways]:
        return {name: all_labels(by_label) for name, by_label in self.totals.lines.items()}

    def change(self, settings: WatchedCamera, finder: Finder) -> None:
        """The finder gives the scene its new settings, before the next look."""
        self.settings, self._finder = settings, finder

    def stop(self, reason: str) -> None:
        """End its tracks, once `run` has ended."""
        if self.is_up:
            self._publish_loss(reason)

    def picture(self, *, boxes: bool, longest: int | None) -> Callable[[], Image.Image] | None:
        """How to draw the newest frame, later and on any thread."""
        if not self.frame:
            return None
        return partial(_picture, self.frame, self.scene.findings if boxes else None, longest)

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
        self.scene.begin_again(self.camera.began_at)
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
        self._note_watched(frame.time)
        await self._publish_with_picture(frame, self.scene.findings)
        return True

    async def _publish_with_picture(self, frame: Frame, findings: Findings | None) -> None:
        """If that fails, an alert goes without one, and never with that of a later frame."""
        picture = None
        try:
            if self.scene.has_alert:
                picture = await asyncio.get_running_loop().run_in_executor(
                    self._decoder, jpeg_of, partial(_picture, frame, findings)
                )
        finally:
            self._publish(self.scene.take_events(), picture)

    def _note_watched(self, now: float) -> None:
        before, self._looked_at = self._looked_at, now
        if not self.scene.pace.is_slow and 0 < now - before <= self._interval + MAX_SECONDS_LATE:
            self._events.note_watched(self.places, before, now)

    def _decode(self) -> tuple[Frame | None, bool]:
        frame = self.camera.look(self._short_wait)
        if frame and self.settings.skip_still:
            return frame, self.scene.can_skip(frame.brightness(), frame.time)
        return frame, False

    def _go_down(self, fault: str) -> None:
        self.fault = fault
        if not self._has_told:
            log.warning("Camera %s is down: %s", self.name, fault)
            self._publish_loss(fault)

    def _publish_loss(self, cause: str) -> None:
        self.frame, self._has_told, self._looked_at, now = None, True, -math.inf, time.time()
        self.scene.lose(now)
        down = Event(time=round(now, 3), type="camera_down", detail=cause)
        self._publish([*self.scene.take_events(), down])

    def _publish(self, events: list[Event], picture: bytes | None = None) -> None:
        for event in events:
            if event.type in LOGGED:
                log.log(*LOGGED[event.type], self.name, event.detail)
            self._events.publish(self.name, event, picture if event.type == "alert" else None)


def _picture(frame: Frame, findings: Findings | None, longest: int | None = None) -> Image.Image:
    return picture_of(frame.pixels(), longest, findings)
