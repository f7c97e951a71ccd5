"""Read the size that AV1 data states for itself, which may be far more than its file says."""

from collections.abc import Iterator

from lookonce_models.imaging.formats import Size

SEQUENCE_HEADER = 1
LONGEST_HEADER = 512


def coded_sizes(data: memoryview) -> Iterator[Size]:
    """The size that each unit (OBU) states. It is 0×0 for all but a sequence header."""
    at = 0
    while at < len(data):
        kind, is_extended, has_length = data[at] >> 3 & 15, data[at] >> 2 & 1, data[at] & 2
        at += 1 + is_extended
        length, at = _leb128(data, at) if has_length else (len(data), at)
        body = data[at : at + min(length, LONGEST_HEADER)]
        yield _largest_frame(body) if kind == SEQUENCE_HEADER else (0, 0)
        at += length


def _leb128(data: memoryview, start: int) -> tuple[int, int]:
    value = 0
    for index, byte in enumerate(data[start : start + 8]):
        value |= (byte & 127) << 7 * index
        if byte < 128:
            return value, start + index + 1
    raise ValueError("an AV1 unit has no length")


def _largest_frame(header: memoryview) -> Size:
    """Section 5.5.1 of the AV1 specification, as far as the size."""
    number, left = int.from_bytes(header), 8 * len(header)

    def take(bits: int) -> int:
        nonlocal left
        left -= bits
        return number >> left & (1 << bits) - 1

    if take(5) & 1:  # A still image's short header, which has only a level.
        take(5)
    else:
        delay_bits = 0
        if take(1):  # Timing.
            take(64)
            if take(1):  # A number whose length is that of the zeros before it.
                take(next((zeros for zeros in range(32) if take(1)), 0))
            if take(1):  # A model of the decoder.
                delay_bits = take(5) + 1
                take(42)
        has_display_delay = take(1)
        for _ in range(take(5) + 1):  # Operating points.
            take(12)
            take(1 if take(5) > 7 else 0)
            take(2 * delay_bits + 1 if delay_bits and take(1) else 0)
            take(4 if has_display_delay and take(1) else 0)
    width_bits, height_bits = take(4) + 1, take(4) + 1
    return take(width_bits) + 1, take(height_bits) + 1
