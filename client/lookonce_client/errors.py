"""The errors that pass between a server and its clients. Each message names its cause."""

from pydantic import ValidationError


class LookonceError(Exception):
    """The base of all the others."""

    # The image that it is about: its path, or else its index in an iterable.
    source: str | int | None = None


class ImageError(LookonceError):
    """The bytes are not a whole image in a supported format."""


class TooLargeError(LookonceError):
    """The input has more bytes or pixels than the limit."""


class OptionError(LookonceError):
    """A setting is out of range, or does not fit the model."""


class ModelError(LookonceError):
    """A model file or checkpoint cannot be read, written or run."""


class UnknownModelError(ModelError):
    """No model has that name."""


class UnknownCameraError(LookonceError):
    """No camera has that name."""


class NotKeptError(LookonceError):
    """What was asked for has expired, or never existed."""


class ConflictError(LookonceError):
    """The server's configuration file cannot be changed as asked."""


class UnauthorizedError(LookonceError):
    """The API key is missing or wrong."""


class ForbiddenError(LookonceError):
    """The request came from another site's page, or may not change the server."""


class TooSlowError(LookonceError):
    """The client took too long to send its request."""


class UnavailableError(LookonceError):
    """The server cannot take the work now; a later try may succeed."""


STATUSES: dict[type[Exception], int] = {
    ImageError: 400,
    UnauthorizedError: 401,
    ForbiddenError: 403,
    NotKeptError: 404,
    UnknownCameraError: 404,
    UnknownModelError: 404,
    TooSlowError: 408,
    ConflictError: 409,
    TooLargeError: 413,
    OptionError: 422,
    ModelError: 500,
    UnavailableError: 503,
}


def drop_traceback(error: Exception) -> None:
    """Clear the traceback of one of our errors.

    A traceback holds the image, in a cycle that only a rare full collection frees.
    """
    if isinstance(error, LookonceError):
        error.__traceback__ = error.__context__ = None


def explain(error: ValidationError) -> str:
    """One line that names each field at fault, and repeats no value."""
    faults = error.errors(include_input=False)[:5]
    return "; ".join(
        ": ".join(
            [*(str(part)[:50] for part in fault["loc"]), fault["msg"].removeprefix("Value error, ")]
        )
        for fault in faults
    )
