"""Encode pictures for people to look at."""

import asyncio
from collections.abc import Callable
from io import BytesIO

from fastapi import Response
from PIL import Image

from lookonce_server.http.limiter import Limiter, Share

NEVER_CACHED = {"Cache-Control": "no-store"}


def jpeg_of(make: Callable[[], Image.Image], longest: int | None = None) -> bytes:
    """Make a picture, and shrink it so that no side is over `longest`."""
    picture, file = make(), BytesIO()
    picture.thumbnail((longest, longest) if longest else picture.size, Image.Resampling.BILINEAR)
    picture.save(file, "JPEG", quality=88)
    return file.getvalue()


async def jpeg_reply(
    make: Callable[[], Image.Image], longest: int | None, limiter: Limiter
) -> Response:
    with Share(limiter) as place:
        place.hold(1)
        jpeg = await asyncio.to_thread(jpeg_of, make, longest)
    return Response(jpeg, media_type="image/jpeg", headers=NEVER_CACHED)
