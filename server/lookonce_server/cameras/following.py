"""Keep the cameras and the configuration file in step, in both directions."""

import asyncio
import logging
import os
from pathlib import Path

from lookonce_models.errors import ConflictError, LookonceError, OptionError
from lookonce_models.utils.files import read_text
from lookonce_server.cameras.cameras import Cameras
from lookonce_server.http.schemas import Shapes
from lookonce_server.process.configuration import FLAG_OF, read_settings
from lookonce_server.process.editing import replace_text, with_shapes
from lookonce_server.settings import Settings

# A change to any other setting needs a restart.
FOLLOWED = {
    "camera", "cameras", "alerts", "notify",
    "timezone", "keep_days", "picture_days", "max_picture_bytes",
}  # fmt: skip

log = logging.getLogger("lookonce")


class Follower:
    def __init__(self, cameras: Cameras) -> None:
        self._cameras, self._path = cameras, cameras.settings.config
        # Why the file as it stands is not in use.
        self.fault: str | None = None
        self._seen: str | None = None
        self._tried: str | None = None
        self._first: Settings | None = None
        self._changing = asyncio.Lock()

    def can_write(self, camera: str) -> bool:
        if not self._path or camera not in self._cameras.settings.cameras:
            return False
        file = self._path.resolve()
        return os.access(file, os.W_OK) and os.access(file.parent, os.W_OK)

    async def follow(self) -> None:
        """Call it every second or so."""
        if not self._path:
            return
        async with self._changing:
            try:
                before, self._seen = self._seen, None
                self._seen = text = await asyncio.to_thread(read_text, self._path)
                # A file that has changed since the last look may be half written.
                if text != self._tried and (text == before or self._tried is None):
                    self._tried = text
                    if self._cameras.settings.cameras and not text.strip():
                        raise OptionError(f"{self._path}: it is empty")
                    self._check(read := await self._read(text))
                    await self._apply(read)
            except LookonceError as error:
                if self._seen is None:
                    self._tried = ""
                if self.fault != str(error):
                    log.error("Keeping the old configuration: %s", error)
                self.fault = str(error)

    async def save_shapes(self, camera: str, shapes: Shapes) -> None:
        """The file is written only if it then differs in nothing but these shapes."""
        async with self._changing:
            if not self._path or camera not in self._cameras.settings.cameras:
                raise ConflictError(f"camera {camera} is not under `cameras` in a file")
            if not self.can_write(camera):  # A rename would replace even a file that is read-only.
                raise ConflictError("the configuration file, or its folder, cannot be written")
            try:
                old = await asyncio.to_thread(read_text, self._path)
                before = await self._read(old)
                self._check(before)
            except LookonceError as error:
                raise ConflictError(f"mend the configuration file first: {error}") from None
            if camera not in before.cameras:
                raise ConflictError(f"camera {camera} is no longer in the configuration file")
            if _shapes_of(before, camera) != _shapes_of(self._cameras.settings, camera):
                await self._apply(before)  # So that the client can see what it would replace.
                raise ConflictError("its shapes have just changed in the file; look, and try again")
            after, new = await self._with_shapes(before, old, camera, shapes)
            self._check(after)
            await self._write(self._path, new)
            self._seen = self._tried = new
            await self._apply(after)

    async def _with_shapes(
        self, before: Settings, text: str, name: str, shapes: Shapes
    ) -> tuple[Settings, str]:
        regions = (*shapes.zones.values(), *shapes.lines.values())
        if any("$" in label for region in regions for label in region.classes):
            raise OptionError("classes: in the file, a `$` would stand for a variable")
        camera, old = before.cameras[name], _shapes_of(before, name)
        text = await asyncio.to_thread(with_shapes, text, name, old, shapes.model_dump(mode="json"))
        after = await self._read(text)
        cameras = before.cameras | {name: camera.model_copy(update=dict(shapes))}
        if after.model_dump() != before.model_copy(update={"cameras": cameras}).model_dump():
            raise ConflictError(f"other cameras share the settings of {name}; edit the file")
        return after, text

    async def _read(self, text: str) -> Settings:
        return await asyncio.to_thread(
            read_settings, self._cameras.settings.flags, self._path, text
        )

    async def _write(self, path: Path, text: str) -> None:
        try:
            await asyncio.to_thread(replace_text, path, text)
        except OSError as error:
            raise ConflictError(
                f"the configuration file cannot be written: {error.strerror}"
            ) from None

    def _check(self, read: Settings) -> None:
        if read.api_key != self._cameras.settings.api_key:  # A new camera may be counting on it.
            raise OptionError(f"{self._path}: a change to `api_key` needs a restart")
        self._cameras.new_finders(read)

    async def _apply(self, read: Settings) -> None:
        running, first = self._cameras.settings, self._first or read
        changed = {name: getattr(read, name) for name in FOLLOWED}
        if any(value != getattr(running, name) for name, value in changed.items()):
            await self._cameras.change(running.model_copy(update=changed))
            log.info("Following the changes in %s", self._path)
        self._first, self.fault = first, None
        for name in FLAG_OF.keys() - FOLLOWED:
            if getattr(read, name) != getattr(first, name):
                log.warning("The change to `%s` needs a restart", FLAG_OF[name])


def _shapes_of(settings: Settings, camera: str) -> dict[str, object]:
    return settings.cameras[camera].model_dump(mode="json", include={"zones", "lines"})
