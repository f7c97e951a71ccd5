"""The one table between errors and HTTP statuses."""

from lookonce_models import errors

STATUSES: dict[type[Exception], int] = {
    errors.ImageError: 400,
    errors.UnauthorizedError: 401,
    errors.ForbiddenError: 403,
    errors.UnknownCameraError: 404,
    errors.UnknownModelError: 404,
    errors.TooSlowError: 408,
    errors.TooLargeError: 413,
    errors.OptionError: 422,
    errors.ModelError: 500,
    errors.UnavailableError: 503,
}
