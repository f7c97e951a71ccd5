"""Work out what `lookonce detect` is to read, and where each annotated copy goes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from lookonce_models.errors import OptionError
from lookonce_models.imaging import formats
from lookonce_models.utils.files import files_under
from lookonce_models.video import opencv

WRITTEN_AS_THEY_CAME = (".jpg", ".jpeg", ".png", ".webp", ".mp4")


@dataclass(frozen=True)
class Source:
    """A file, a camera's number or a stream's URL to read, and where its annotated copy goes."""

    location: Path | int | str
    target: Path | None

    @property
    def is_video(self) -> bool:
        return (
            not isinstance(self.location, Path) or self.location.suffix.lower() in opencv.SUFFIXES
        )

    @property
    def name(self) -> str:
        if isinstance(self.location, str):  # A camera's URL often holds its password.
            url = urlsplit(self.location)
            return f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}"
        return f"camera {self.location}" if isinstance(self.location, int) else str(self.location)


def find_sources(arguments: Sequence[str], out: Path | None) -> list[Source]:
    """Expand the arguments into sources, each with a target of its own if there is an `out`."""
    found = [each for argument in arguments for each in _expand(argument)]
    if out is None:
        return [Source(source, None) for source, _ in found]

    originals = {_identity(source) for source, _ in found if isinstance(source, Path)} - {None}
    sources, taken = [], set()
    for source, name in found:
        if name.suffix.lower() not in WRITTEN_AS_THEY_CAME:
            added = ".mp4" if Source(source, None).is_video else ".jpg"
            name = name.with_name(name.name + added)
        target, copies = out / name, 1
        while str(target).casefold() in taken:
            copies += 1
            target = (out / name).with_stem(f"{name.stem}-{copies}")
        if _identity(target) in originals:
            raise OptionError(f"--out would overwrite the input {target}; choose another folder")
        taken.add(str(target).casefold())
        sources.append(Source(source, target))
    return sources


def _expand(argument: str) -> Iterator[tuple[Path | int | str, Path]]:
    path = Path(argument)
    if path.is_dir():
        files = files_under(path, formats.SUFFIXES + opencv.SUFFIXES)
        if not files:  # Left for its turn, when it is reported like any bad file.
            yield path, Path(path.name or "_")
        yield from ((file, file.relative_to(path)) for file in files)
    elif argument.isdecimal() and not path.exists():
        yield int(argument), Path(f"camera-{argument}")
    elif "://" in argument:
        yield argument, Path("stream")
    else:
        yield path, Path(path.name or "_")


def _identity(path: Path) -> tuple[int, int] | None:
    """The device and inode, which are the same for every link to a file."""
    return (path.stat().st_dev, path.stat().st_ino) if path.exists() else None
