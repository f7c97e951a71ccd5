"""Work out what `lookonce detect` is to read, and where each annotated copy goes."""

import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from lookonce_models.errors import OptionError
from lookonce_models.imaging import formats
from lookonce_models.utils.files import files_under, numbered
from lookonce_models.video.locations import SUFFIXES, Location, locate, public_name

WRITTEN_AS_THEY_CAME = (".jpg", ".jpeg", ".png", ".webp", ".mp4")


@dataclass(frozen=True)
class Source:
    """A file, a camera's number or a stream's URL to read, and where its annotated copy goes."""

    location: Location
    # Safe to print, and no other source's.
    name: str
    # Whether it may be one: a URL can also give a picture.
    is_video: bool
    target: Path | None = None

    @property
    def is_file(self) -> bool:
        return isinstance(self.location, Path)


def find_sources(arguments: Sequence[str], out: Path | None) -> list[Source]:
    """Expand the arguments into sources, each with a target of its own if there is an `out`."""
    expanded = [each for argument in arguments for each in _expand(argument)]
    locations = [location for location, *_ in expanded]
    found = [
        (Source(location, name, is_video), copy)
        for (location, is_video, copy), name in zip(expanded, _names(locations), strict=True)
    ]
    if out is None:
        return [source for source, _ in found]

    originals = {_identity(each) for each in locations if isinstance(each, Path)} - {None}
    sources, taken = [], set()
    for source, name in found:
        if name.suffix.lower() not in WRITTEN_AS_THEY_CAME:
            added = ".mp4" if source.is_video else ".jpg"
            name = name.with_name(name.name + added)
        candidates = map((out / name).with_stem, numbered(name.stem))
        target = next(each for each in candidates if str(each).casefold() not in taken)
        if _identity(target) in originals:
            raise OptionError(f"--out would overwrite the input {target}; choose another folder")
        taken.add(str(target).casefold())
        sources.append(replace(source, target=target))
    return sources


def _expand(argument: str) -> Iterator[tuple[Location, bool, Path]]:
    """Each source, whether it may be a video, and the name of its copy."""
    location = locate(argument)
    if isinstance(location, int):
        yield location, True, Path(f"camera-{location}")
    elif isinstance(location, str):
        yield location, True, Path("stream")
    elif location.is_dir() and (files := _scan(location)):
        yield from ((file, is_video, file.relative_to(location)) for file, is_video in files)
    else:  # An empty folder is left for its turn, when it is reported like any bad file.
        yield location, not location.is_dir() and _is_video(location), Path(location.name or "_")


def _scan(folder: Path) -> list[tuple[Path, bool]]:
    """Its images and videos, each with whether it is a video."""
    files = [(file, _is_video(file)) for file in files_under(folder, [""])]
    kept = [(file, is_video) for file, is_video in files if is_video or _is_image(file)]
    if others := len(files) - len(kept):
        what = (
            "file that is no image or video"
            if others == 1
            else "files that are no images or videos"
        )
        print(f"{folder}: passed over {others:,} {what}", file=sys.stderr)
    return kept


def _is_image(file: Path) -> bool:
    return file.suffix.lower() in formats.SUFFIXES


def _is_video(file: Path) -> bool:
    if _is_image(file):
        return False
    from lookonce_models.video.probing import holds_video  # Photos need no FFmpeg.

    return file.suffix.lower() in SUFFIXES or holds_video(file)


def _names(locations: Sequence[Location]) -> Iterator[str]:
    """URLs show only their hosts, so those that share one are numbered."""
    names = list(map(public_name, locations))
    total, seen = Counter(names), Counter[str]()
    for location, name in zip(locations, names, strict=True):
        seen[name] += 1
        yield f"{name}#{seen[name]}" if isinstance(location, str) and total[name] > 1 else name


def _identity(path: Path) -> tuple[int, int] | None:
    """The device and inode, which are the same for every link to a file."""
    return (path.stat().st_dev, path.stat().st_ino) if path.exists() else None
