"""Gaps in Ogg, which stamps the end of each page and not its packets.

A page may last longer than its packets do. Which of them came before the gap is not recorded.
"""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import BinaryIO, TypeAlias

import av

from turnnat_ray.audio.decoder import TIMING_TOLERANCE_S

Packet: TypeAlias = "av.Packet[av.AudioStream]"

MAX_MISPLACED_S = 0.2
"""A shorter gap moves only the speech of its own page, and by less than any fault lasts."""


class OggGaps:
    """Places the gaps that can be placed in one Opus or Vorbis track, and counts the others."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self._unplaced_s: dict[int | None, float] = {}
        """By the page's offset, as a page may be read twice."""

    def _stamped_end(self, page_offset: int, track: av.AudioStream) -> int:
        self._stream.seek(page_offset + 6)
        granule = int.from_bytes(self._stream.read(8), "little", signed=True)
        header = track.codec_context.extradata or b""
        n_pre_skip = int.from_bytes(header[10:12], "little") if header[:4] == b"Opus" else 0
        return granule - n_pre_skip

    def placed(self, packets: Iterable[Packet], track: av.AudioStream) -> Iterator[Packet]:
        """Hand on the packets, a page behind."""
        tick_s = float(track.time_base or 0)
        page: list[Packet] = []
        for _, group in groupby(packets, lambda packet: packet.pos):
            following = list(group)
            # FFmpeg starts a page where the one before ended, whatever it does with the rest.
            end = following[0].pts
            if not following[0].size and page and page[0].pos is not None:  # The file's end.
                end = self._stamped_end(page[0].pos, track)
            if page and page[0].pts is not None and end is not None:
                n_held = sum(packet.duration or 0 for packet in page)
                n_missing = end - page[0].pts - n_held
                if n_missing * tick_s > TIMING_TOLERANCE_S:
                    if len(page) == 1:
                        page[0].pts = page[0].dts = page[0].pts + n_missing
                    elif n_held * tick_s > TIMING_TOLERANCE_S:
                        self._unplaced_s[page[0].pos] = n_missing * tick_s
            yield from page
            page = following
        yield from page

    def doubts(self) -> list[str]:
        if max(gaps_s := self._unplaced_s.values(), default=0) <= MAX_MISPLACED_S:
            return []
        return [
            f"{sum(gaps_s):.2f} s without packets lie somewhere inside {len(gaps_s)} long Ogg "
            f"page(s), so speech may be up to {max(gaps_s):.2f} s off, and converting the file "
            "cannot mend that; record with packets in silence (no DTX), with one packet to a "
            "page, or to WebM"
        ]
