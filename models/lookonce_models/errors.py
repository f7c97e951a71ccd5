"""Every error that lookonce raises on purpose: a client's, and those that no server sends."""

from lookonce_client.errors import ConflictError as ConflictError
from lookonce_client.errors import ForbiddenError as ForbiddenError
from lookonce_client.errors import ImageError as ImageError
from lookonce_client.errors import LookonceError as LookonceError
from lookonce_client.errors import ModelError as ModelError
from lookonce_client.errors import NotKeptError as NotKeptError
from lookonce_client.errors import OptionError as OptionError
from lookonce_client.errors import TooLargeError as TooLargeError
from lookonce_client.errors import TooSlowError as TooSlowError
from lookonce_client.errors import UnauthorizedError as UnauthorizedError
from lookonce_client.errors import UnavailableError as UnavailableError
from lookonce_client.errors import UnknownCameraError as UnknownCameraError
from lookonce_client.errors import UnknownModelError as UnknownModelError
from lookonce_client.errors import drop_traceback as drop_traceback
from lookonce_client.errors import explain as explain


class DeviceError(LookonceError):
    """The requested device cannot run the model."""


class GpuMemoryError(DeviceError):
    """The GPU has too little free memory."""


class NeedsHintError(ModelError):
    """A model's file does not say what it is. Only some commands have the flag that would."""

    def __init__(self, fault: str, advice: str) -> None:
        super().__init__(fault, advice)
        self.fault, self.advice = fault, advice

    def __str__(self) -> str:
        return f"{self.fault}; {self.advice}"


class DatasetError(LookonceError):
    """A data set is missing or has a broken label."""


class CameraLostError(LookonceError):
    """A camera stopped giving frames at `time`, in seconds from 1970."""

    def __init__(self, cause: str, time: float) -> None:
        super().__init__(cause)
        self.time = time
