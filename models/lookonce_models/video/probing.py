"""Tell a video from other files by what it holds."""

from itertools import islice
from pathlib import Path

import av

# FFmpeg can draw a text file as a film.
TEXT_CODECS = ("ansi", "bintext", "xbin", "idf")
# A photo may have a few more pictures behind it, such as a depth map.
MIN_FRAMES, MIN_JOINED_PICTURES = 2, 10
# Sound may be all that a file has, behind one picture for its cover.
MAX_PACKETS_READ = 1000
# A playlist is no video: it would open other files, which are then read twice.
ONLY_THIS_FILE = {"protocol_whitelist": "none"}


def holds_video(path: Path) -> bool:
    if not path.is_file():  # What is read from a pipe is gone.
        return False
    try:
        with (
            path.open("rb") as file,
            av.open(
                file, "r", container_options=ONLY_THIS_FILE, metadata_errors="replace"
            ) as media,
        ):
            stream = media.streams.best("video")
            if not isinstance(stream, av.VideoStream) or not (codec := stream.codec_context):
                return False
            least = MIN_JOINED_PICTURES if media.format.name.endswith("_pipe") else MIN_FRAMES
            packets = islice(media.demux(), MAX_PACKETS_READ)
            frames = islice(
                (each for each in packets if each.stream is stream and each.size), least
            )
            return bool(codec.width) and codec.name not in TEXT_CODECS and len([*frames]) == least
    except (av.FFmpegError, OSError):
        return False
