"""Take each of a caller's images to its result, or to an error that names it."""

import os
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from lookonce_client import recent_images
from lookonce_client.errors import LookonceError, OptionError, drop_traceback
from lookonce_client.images import ImageLike, detached, file_bytes

Value = TypeVar("Value")
Next = TypeVar("Next")
Take = Callable[[ImageLike], ImageLike]


@dataclass(frozen=True, slots=True, eq=False)
class Attempt(Generic[Value]):
    """How far one image has come. After an error, it passes every further step by."""

    # Its path, or else its index. A lone image that has no path needs neither.
    source: str | int | None
    image: recent_images.Kept
    value: Value | LookonceError

    def then(self, step: Callable[[Value], Next]) -> "Attempt[Next]":
        if isinstance(self.value, LookonceError):
            return self.at(self.value)
        try:
            return self.at(step(self.value))
        except LookonceError as error:
            return self.at(error)

    async def then_await(self, step: Callable[[Value], Awaitable[Next]]) -> "Attempt[Next]":
        if isinstance(self.value, LookonceError):
            return self.at(self.value)
        try:
            return self.at(await step(self.value))
        except LookonceError as error:
            return self.at(error)

    def at(self, value: Next | LookonceError) -> "Attempt[Next]":
        return Attempt(self.source, self.image, value)

    def result(self) -> Value:
        """For a lone image. Its owner may go on to change it, so the result keeps a copy."""
        if isinstance(self.value, LookonceError):
            raise self._named(self.value)
        image = self.image if isinstance(self.image, tuple) else detached(self.image)
        with recent_images.keeping(self.value, image):
            return self.value

    @contextmanager
    def delivering(self) -> Iterator[Value]:
        """Give the result, with its image at hand for the block; or raise the error."""
        if isinstance(self.value, LookonceError):
            raise self._named(self.value)
        with recent_images.keeping(self.value, self.image):
            yield self.value

    @contextmanager
    def outcome(self, return_exceptions: bool) -> Iterator[Value | LookonceError]:
        """As `delivering`. A wrong option is the whole call's fault, and is always raised."""
        error = self.value
        if return_exceptions and isinstance(error, LookonceError) and not _is_of_call(error):
            drop_traceback(error)
            yield self._named(error)
        else:
            with self.delivering() as value:
                yield value

    def _named(self, error: LookonceError) -> LookonceError:
        return error if self.source is None else named(error, self.source)


def named(error: LookonceError, source: str | int) -> LookonceError:
    """Make the error tell which input it is about, unless it is about the whole call."""
    if not _is_of_call(error):
        name, error.source = f"image {source}" if isinstance(source, int) else source, source
        if not str(error).startswith(f"cannot read {name}: "):
            error.args = (f"{name}: {error}",)
    return error


def _is_of_call(error: LookonceError) -> bool:
    return isinstance(error, OptionError)


def begin(image: ImageLike, take: Take = detached, index: int | None = None) -> Attempt[ImageLike]:
    """`take` gives the image in the form that is kept. A file is read now, as it may be reused."""
    source = _path_of(image) or index
    try:
        if isinstance(image, str | os.PathLike):
            data = file_bytes(image)
            return Attempt(source, recent_images.stamped(image), data)
        return Attempt(source, taken := take(image), taken)
    except LookonceError as error:
        return Attempt(source, b"", error)


def begin_each(images: Iterable[ImageLike], take: Take = detached) -> Iterator[Attempt[ImageLike]]:
    """Detach each image in its turn, since the next may be asked for before it is answered."""
    is_one_array = isinstance(images, np.ndarray) and images.ndim == 3 and images.shape[2] <= 4
    is_one = is_one_array or isinstance(images, str | bytes) or hasattr(images, "read")
    if is_one or not isinstance(images, Iterable):
        raise OptionError(f"expected an iterable of images; got one {type(images).__name__}")
    return (begin(image, take, index) for index, image in enumerate(images))


def results(attempts: Iterable[Attempt[Value]]) -> Iterator[Value]:
    for attempt in attempts:
        with attempt.delivering() as value:
            yield value


def outcomes(
    attempts: Iterable[Attempt[Value]], return_exceptions: bool
) -> Iterator[Value | LookonceError]:
    for attempt in attempts:
        with attempt.outcome(return_exceptions) as value:
            yield value


def _path_of(image: ImageLike) -> str | None:
    """An open file and a Pillow image may know theirs."""
    if isinstance(image, str | os.PathLike):
        return str(image)
    name = getattr(image, "filename", None) or getattr(image, "name", None)
    return name if isinstance(name, str) else None
