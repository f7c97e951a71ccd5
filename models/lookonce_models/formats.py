"""The image files that lookonce accepts."""

FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "BMP", "TIFF", "GIF")
SUFFIXES = (
    ".jpg", ".jpeg", ".jfif", ".png", ".webp", ".avif", ".heic", ".heif", ".bmp", ".tif", ".tiff",
    ".gif",
)  # fmt: skip
# A phone's largest photo has 200 megapixels.
MAX_PIXELS = 210_000_000
MAX_SIDE = 65_535
