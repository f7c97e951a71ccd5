"""Encode pictures for people to look at."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from io import BytesIO

import numpy as np
from fastapi import Response
from PIL import Image

from lookonce_models.findings import Findings
from lookonce_models.utils.arrays import Pixels
from lookonce_server.http.limiter import Limiter, Share

NEVER_CACHED = {"Cache-Control": "no-store"}


def picture_of(
    pixels: Pixels, longest: int | None, findings: Findings | None = None
) -> Image.Image:
    """No side is over `longest`. The boxes are drawn last, or shrinking would make them thin."""
    picture = Image.fromarray(pixels)
    picture.thumbnail((longest, longest) if longest else picture.size, Image.Resampling.BILINEAR)
    if not findings:
        return picture
    scale = np.tile(np.divide(picture.size, findings.size, dtype=np.float32), 2)
    detections = replace(findings.detections, xyxy=findings.detections.xyxy * scale)
    return replace(findings, detections=detections, size=picture.size).result().draw(picture)


def jpeg_of(make: Callable[[], Image.Image]) -> bytes:
    make().save(file := BytesIO(), "JPEG", quality=88)
    return file.getvalue()


async def jpeg_reply(make: Callable[[], Image.Image], limiter: Limiter) -> Response:
    with Share(limiter) as place:
        place.hold(1)
        jpeg = await asyncio.to_thread(jpeg_of, make)
    return Response(jpeg, media_type="image/jpeg", headers=NEVER_CACHED)
