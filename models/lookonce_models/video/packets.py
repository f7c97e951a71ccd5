"""Tell which packets a stream's newest frame needs. A key packet does not always stand alone."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import av

Packet: TypeAlias = "av.Packet[Any]"

# Only a stream with no frame that stands alone gets this far. Its picture heals within the half
# that is kept.
MAX_PENDING = 1000
# No decoder holds back more frames than this, to put them in order.
MAX_REORDERED = 16
START_CODE = re.compile(b"\0\0\1")


@dataclass(frozen=True)
class Syntax:
    """How a codec marks its NAL units' types, and which of them matter here."""

    shift: int
    mask: int
    slices: range
    # IDR. Recovery points and CRA are key packets too, but frames around them refer further back.
    stand_alone: tuple[int, ...]
    parameter_sets: tuple[int, ...]
    # In the header that MP4 gives, this byte tells how many bytes a unit's length takes.
    length_byte: int


SYNTAXES = {
    "h264": Syntax(0, 0x1F, range(1, 6), (5,), (7, 8), 4),
    "hevc": Syntax(1, 0x3F, range(32), (19, 20), (32, 33, 34), 21),
}


class Skipper:
    """Drops the packets that need not be decoded."""

    def __init__(self, decoder: av.VideoCodecContext) -> None:
        self._decoder, self._syntax = decoder, SYNTAXES.get(decoder.name)
        header, self._length_bytes = decoder.extradata or b"", 0
        if self._syntax and header[:1] == b"\1" and len(header) > self._syntax.length_byte:
            self._length_bytes = header[self._syntax.length_byte] % 4 + 1

    def needed(self, packets: list[Packet]) -> list[Packet]:
        """Those that the newest frame needs. It must be asked each time that one is added."""
        # Where frames are reordered, the first few after a skip would still be from before it.
        start = len(packets) - 1 - MAX_REORDERED * self._decoder.has_b_frames
        if start <= 0 or not self._stands_alone(packets[start]):
            if len(packets) <= MAX_PENDING:
                return packets
            start = MAX_PENDING // 2
        return self._with_parameter_sets(packets[: start + 1]) + packets[start + 1 :]

    def _stands_alone(self, packet: Packet) -> bool:
        if not (packet.is_keyframe and self._syntax):
            return packet.is_keyframe
        return any(kind in self._syntax.stand_alone for kind in self._types_in(packet))

    def _with_parameter_sets(self, packets: list[Packet]) -> list[Packet]:
        """The last packet, after the latest with each set that it lacks: some come only once."""
        lacking, kept = set(self._syntax.parameter_sets if self._syntax else ()), list[Packet]()
        for packet in reversed(packets):
            if (found := lacking and lacking & set(self._types_in(packet))) or not kept:
                lacking -= found
                kept.append(packet)
        return kept[::-1]

    def _types_in(self, packet: Packet) -> Iterator[int]:
        """Its units' types, up to the first slice of its picture."""
        data = memoryview(packet)
        for start in self._starts_in(data):
            if self._syntax and start < len(data):
                yield (kind := data[start] >> self._syntax.shift & self._syntax.mask)
                if kind in self._syntax.slices:
                    return

    def _starts_in(self, data: memoryview) -> Iterator[int]:
        if not (size := self._length_bytes):
            yield from (found.end() for found in START_CODE.finditer(data))
            return
        end = 0
        while (start := end + size) < len(data):
            yield start
            end = start + int.from_bytes(data[end:start])
