"""One user's index files. They are a cache: what is missing or wrong is built from the turns."""

import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from amb_plugin.errors import PluginError
from amb_plugin.memory.embedder import Embedder
from amb_plugin.memory.segment import (
    SEGMENT_VERSION,
    Segment,
    build_segment,
    read_segment,
    write_segment,
)
from amb_plugin.memory.turns import Turn

# Fewer characters than this are quicker to index again than to keep in a file of their own.
SMALLEST_FILE = 32_000
_LARGEST_FILE = 1_000_000  # bounds the memory that indexing takes

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class SegmentFiles:
    folder: Path
    identity: str
    embedder: Embedder
    passage_chars: int

    def spans(self) -> dict[int, int]:
        """First turn -> end, for each file."""
        names = (re.fullmatch(r"(\d+)-(\d+)", path.stem) for path in self.folder.glob("*.npz"))
        return dict(sorted((int(n[1]), int(n[2])) for n in names if n and int(n[1]) < int(n[2])))

    def cover(self, first: int, turns: Sequence[Turn]) -> Iterator[Segment]:
        """Segments for `turns`, the first of which is the user's turn number `first`."""
        spans = self.spans()
        start, stop = first, first + len(turns)
        while start < stop:
            end = spans.get(start, stop + 1)
            if known := end <= stop:
                batch = turns[start - first : end - first]
            else:
                limit = min((s for s in spans if start < s < stop), default=stop)
                batch = _first_batch(turns[start - first : limit - first])
            yield self._segment(start, batch, known)
            start += len(batch)

    def _segment(self, start: int, turns: Sequence[Turn], known: bool) -> Segment:
        path = self.folder / f"{start}-{start + len(turns)}.npz"
        made_by = (SEGMENT_VERSION, self.embedder.sha256, self.passage_chars)
        fingerprint = repr((self.identity, path.stem, *made_by))
        if segment := read_segment(path, fingerprint):
            return segment
        segment = build_segment(turns, self.embedder, self.passage_chars)
        if known or sum(len(turn.text) for turn in turns) >= SMALLEST_FILE:
            try:
                write_segment(path, segment, fingerprint)
            except PluginError as error:
                log.warning("The turns are stored, but their index is not. %s", error)
        return segment


def _first_batch(turns: Sequence[Turn]) -> Sequence[Turn]:
    size = 0
    for count, turn in enumerate(turns, start=1):
        size += len(turn.text)
        if size >= _LARGEST_FILE:
            return turns[:count]
    return turns
