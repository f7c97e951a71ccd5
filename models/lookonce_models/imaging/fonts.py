"""Find a font for each part of a caption: Roboto, or else one of the system's."""

import os
import unicodedata
from functools import cache, lru_cache
from itertools import groupby
from pathlib import Path

import fontpkg_roboto
from PIL.ImageFont import FreeTypeFont, Layout

# It has Latin with all its accents, Greek and Cyrillic.
ROBOTO: Path = fontpkg_roboto.ROOT / "files" / "Roboto[wdth,wght].ttf"
FOLDERS = (
    "/usr/share/fonts", "/usr/local/share/fonts", "~/.local/share/fonts", "~/.fonts",
    "$XDG_DATA_HOME/fonts", "/System/Library/Fonts", "/Library/Fonts", "~/Library/Fonts",
    "$WINDIR/Fonts", "$LOCALAPPDATA/Microsoft/Windows/Fonts",
)  # fmt: skip
SUFFIXES = (".ttf", ".ttc", ".otf", ".otc")
# The last is macOS's font of placeholders.
LESS_LEGIBLE = ("bold", "italic", "oblique", "thin", "light", "black", "serif", "lastresort")
NO_CHARACTER = "\U0010ffff"


def runs(text: str, size: int) -> list[tuple[str, FreeTypeFont]]:
    """The text in parts, each with a font that has its characters."""
    if text.isascii():
        return [(text, _font(ROBOTO, size))]
    text = unicodedata.normalize("NFC", text)
    paths = [_path_for(character) for character in text]
    for at in range(1, len(text) - 1):
        # Words of one script stay in one part, so that they are put in the right order.
        if text[at] == " " and paths[at - 1] == paths[at + 1]:
            paths[at] = paths[at - 1]
    parts = groupby(zip(paths, text, strict=True), lambda pair: pair[0])
    return [("".join(each for _, each in part), _font(path, size)) for path, part in parts]


@lru_cache(maxsize=8192)
def _path_for(character: str) -> Path:
    if _has(ROBOTO, character):
        return ROBOTO
    return next((path for path in _system_fonts() if _has(path, character)), ROBOTO)


@lru_cache(maxsize=8192)
def _has(path: Path, character: str) -> bool:
    """Whether a font has a character. Pillow has no list, but draws all missing ones alike."""
    try:
        font = FreeTypeFont(path, 16, layout_engine=Layout.BASIC)
        return bytes(font.getmask(character)) != bytes(font.getmask(NO_CHARACTER))
    except OSError:  # It is broken, or has only bitmaps.
        return False


@cache
def _system_fonts() -> list[Path]:
    folders = (Path(os.path.expandvars(each.replace("~", "$HOME"))) for each in FOLDERS)
    paths = (path for folder in folders for path in folder.rglob("*"))
    fonts = sorted(path for path in paths if path.suffix.lower() in SUFFIXES)
    return sorted(
        fonts, key=lambda path: [word in path.name.lower() for word in LESS_LEGIBLE][::-1]
    )


@lru_cache(maxsize=64)
def _font(path: Path, size: int) -> FreeTypeFont:
    return FreeTypeFont(path, size)
