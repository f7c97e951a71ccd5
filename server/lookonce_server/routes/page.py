"""The live page."""

from pathlib import Path

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import FileResponse
from PIL import Image

from lookonce_models.imaging.decoding import decode
from lookonce_server.http.access import check_key
from lookonce_server.http.pictures import jpeg_reply, picture_of
from lookonce_server.service import Service

FOLDER = Path(__file__).parent.parent / "page"
TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
# Listed once, so that no path from a client ever reaches the file system.
FILES = {
    path.relative_to(FOLDER).as_posix(): path for path in FOLDER.rglob("*") if path.suffix in TYPES
}
HEADERS = {
    "Cache-Control": "no-cache",
    "Content-Security-Policy": "default-src 'self'; media-src blob:; img-src 'self' data:",
}
SHOWN_PIXELS = 1920

router = APIRouter(include_in_schema=False)


@router.get("/")
async def index() -> FileResponse:
    return await part("index.html")


@router.get("/page/{name:path}")
async def part(name: str) -> FileResponse:
    if name not in FILES:
        raise HTTPException(404)
    return FileResponse(FILES[name], headers=HEADERS, media_type=TYPES[FILES[name].suffix])


@router.post("/picture")
async def picture(request: Request) -> Response:
    """The body's image as the server reads it, in a form that every browser can show."""
    service = Service.of(request)
    check_key(request, service.settings)
    async with service.body_of(request) as body:

        def read() -> Image.Image:
            decoded = decode(body, SHOWN_PIXELS, service.settings.max_pixels)
            return picture_of(decoded.pixels, SHOWN_PIXELS)

        return await jpeg_reply(read, service.pictures)
