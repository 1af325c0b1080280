"""The costly part of indexing, done once for a stretch of turns and kept in a file."""

import io
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path

import numpy as np
from scipy import sparse

from amb_plugin.files import write_atomic
from amb_plugin.memory.cues import standing_kind
from amb_plugin.memory.embedder import Embedder
from amb_plugin.memory.layout import passage_line
from amb_plugin.memory.passages import split_passages
from amb_plugin.memory.terms import split_words, terms_of
from amb_plugin.memory.turns import Turn
from amb_plugin.memory.wordbag import tally, tally_pieces
from amb_plugin.tokens import encoding

# Raise it when passages, terms, cues or token counts change: stored segments are then rebuilt.
SEGMENT_VERSION = 1


@dataclass(frozen=True, slots=True)
class Segment:
    standing: np.ndarray  # a turn's kind: plain, instruction or preference
    passages: np.ndarray  # rows of: turn within the segment, start, end, tokens
    terms: list[str]
    counts: sparse.csr_array  # passages by terms
    vectors: np.ndarray  # unit vectors, as 127ths


def build_segment(turns: Sequence[Turn], embedder: Embedder, passage_chars: int) -> Segment:
    spans = [
        (position, start, end)
        for position, turn in enumerate(turns)
        for start, end in split_passages(turn.text, passage_chars)
    ]
    pieces = tally_pieces(
        [
            passage_line(turns[turn].text[start:end], opens_turn=not start).encode()
            for turn, start, end in spans
        ]
    )
    analysed = list(map(_analyse, pieces.items))
    words = tally([found for _, found in analysed])
    word_counts = pieces.counts @ words.counts
    terms = tally(list(map(terms_of, words.items)))
    counts = word_counts @ terms.counts
    counts.data = np.minimum(counts.data, 255).astype(np.uint8)
    tokens = pieces.counts @ np.array([size for size, _ in analysed])
    return Segment(
        np.array([standing_kind(turn) for turn in turns], dtype=np.int8),
        np.column_stack([spans, tokens]).astype(np.int32),
        terms.items,
        counts,
        embedder.embed(words.items, word_counts),
    )


@lru_cache(maxsize=1 << 17)
def _analyse(piece: bytes) -> tuple[int, tuple[bytes, ...]]:
    tokens = 1 if piece in one_token_words() else len(encoding().encode_ordinary(piece.decode()))
    return tokens, tuple(split_words(piece))


@cache
def one_token_words() -> frozenset[bytes]:
    return frozenset(t for t in encoding().token_byte_values() if t.removeprefix(b" ").isalpha())


def write_segment(path: Path, segment: Segment, fingerprint: str) -> None:
    buffer = io.BytesIO()
    np.savez(
        buffer,
        fingerprint=fingerprint,
        standing=segment.standing,
        passages=segment.passages,
        terms=np.frombuffer("\n".join(segment.terms).encode(), dtype=np.uint8),
        counts=segment.counts.data,
        columns=segment.counts.indices,
        starts=segment.counts.indptr,
        vectors=segment.vectors,
    )
    write_atomic(path, buffer.getvalue())


def read_segment(path: Path, fingerprint: str) -> Segment | None:
    """None if the file is missing, fails its checksums, or was made from or by something else."""
    try:
        with zipfile.ZipFile(path) as archive:
            saved = {
                name.removesuffix(".npy"): np.load(io.BytesIO(archive.read(name)))
                for name in archive.namelist()
            }
        if str(saved["fingerprint"]) != fingerprint:
            return None
        terms = saved["terms"].tobytes().decode().split()
        counts = sparse.csr_array(
            (saved["counts"], saved["columns"], saved["starts"]),
            shape=(len(saved["passages"]), len(terms)),
        )
        return Segment(saved["standing"], saved["passages"], terms, counts, saved["vectors"])
    except Exception:  # damage can surface as almost any error, and the cure is always a rebuild
        return None
