"""Every error that lookonce raises on purpose. Each message names its cause."""

from pydantic import ValidationError


class LookonceError(Exception):
    """The base of all the others."""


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


class DeviceError(LookonceError):
    """The requested device cannot run the model."""


class GpuMemoryError(DeviceError):
    """The GPU has too little free memory."""


class DatasetError(LookonceError):
    """A data set is missing or has a broken label."""


class UnauthorizedError(LookonceError):
    """The API key is missing or wrong."""


class ForbiddenError(LookonceError):
    """A web page from another site tried to use the server."""


class TooSlowError(LookonceError):
    """The client took too long to send its request."""


class UnavailableError(LookonceError):
    """The server cannot take the work now; a later try may succeed."""


def explain(error: ValidationError) -> str:
    """One line that names each field at fault, and repeats no value."""
    faults = error.errors(include_input=False)[:5]
    return "; ".join(
        ": ".join(
            [*(str(part)[:50] for part in fault["loc"]), fault["msg"].removeprefix("Value error, ")]
        )
        for fault in faults
    )


def drop_traceback(error: Exception) -> None:
    """Clear the traceback of one of our errors.

    A traceback holds the image, in a cycle that only a rare full collection frees.
    """
    if isinstance(error, LookonceError):
        error.__traceback__ = error.__context__ = None
