"""Passages as counts of their distinct pieces.

A history repeats few words many times. So tokenizing, stemming and embedding are done once for
each distinct piece, and sparse products carry the results to the passages.
"""

import threading
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, count, repeat
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from amb_plugin.tokens import encoding

# Kinds of byte. `cl100k_base` always starts a new token where a byte's low bits meet the next
# byte's high bits: after a letter or digit, before other ASCII; after punctuation, before a space;
# after a line break, before anything visible. Beside non-ASCII text, nothing is cut.
_AFTER_WORD, _AFTER_MARK, _AFTER_BREAK = 1, 2, 4


def _kind(char: str) -> int:
    if not char.isascii():
        return 0
    visible = "!" <= char <= "~"
    ends = _AFTER_WORD if char.isalnum() else _AFTER_MARK * visible + _AFTER_BREAK * (char == "\n")
    begins = (
        _AFTER_WORD * (not char.isalnum()) + _AFTER_MARK * (char == " ") + _AFTER_BREAK * visible
    )
    return ends | begins << 4


_KINDS = bytes(_kind(chr(byte)) for byte in range(256))
# Sets the bytes past a piece's length to 0xFF, which UTF-8 never uses.
_PADDING = np.array([(2**64 - 1) >> (8 * n) << (8 * n) for n in range(9)], dtype=np.uint64)
_REMEMBERED = 300_000  # items, before a memo starts afresh
_SEPARATOR = "<|endoftext|>"
_ODD = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True, slots=True)
class Bag:
    items: list[Any]
    counts: sparse.csr_array  # rows by items


class Lexicon:
    """Remembers what each item expands to, such as a word's terms, in flat arrays."""

    def __init__(self, expand: Callable[[list[bytes]], Iterable[Sequence[Any]]]) -> None:
        self._expand = expand
        self._lock = threading.Lock()
        self._forget()

    def bag(self, items: list[bytes]) -> Bag:
        """A row for each item."""
        with self._lock:
            rows = self._rows_of(items)
            starts = np.array(self._starts)
            sizes = starts[rows + 1] - starts[rows]
            ends = sizes.cumsum()
            positions = np.arange(sizes.sum()) + np.repeat(starts[rows + 1] - ends, sizes)
            columns, used = pd.factorize(np.array(self._parts)[positions])
            parts = list(map(list(self._numbers).__getitem__, used.tolist()))
        return _bag(parts, columns, np.append(0, ends))

    def _rows_of(self, items: list[bytes]) -> np.ndarray:
        if len(self._starts) > _REMEMBERED or self._starts[-1] != len(self._parts):
            self._forget()  # it is full, or was interrupted halfway
        rows = np.fromiter(map(self._rows.get, items, repeat(-1)), np.intp, len(items))
        missing = np.flatnonzero(rows < 0)
        new = list(map(items.__getitem__, missing.tolist()))
        first = len(self._starts) - 1
        expanded = list(self._expand(new))
        self._parts.fromlist(list(map(self._numbers.__getitem__, chain.from_iterable(expanded))))
        self._starts.fromlist((self._starts[-1] + _offsets(expanded)[1:]).tolist())
        self._rows.update(zip(new, count(first), strict=False))
        rows[missing] = np.arange(first, first + len(new))
        return rows

    def _forget(self) -> None:
        self._rows: dict[bytes, int] = {}
        self._numbers: defaultdict[Any, int] = defaultdict(count().__next__)
        self._parts, self._starts = array("i"), array("i", [0])


def tally_pieces(lines: Sequence[bytes]) -> Bag:
    """Cut lines into pieces of about a word, whose token counts add up to the line's."""
    text = b"".join(lines)
    line_starts = _offsets(lines)
    kinds = np.frombuffer(text.translate(_KINDS), dtype=np.uint8)
    is_cut = np.empty(len(text) + 1, dtype=bool)
    np.not_equal(kinds[:-1] & (kinds[1:] >> 4), 0, out=is_cut[1:-1])
    is_cut[line_starts] = True
    cuts = np.flatnonzero(is_cut)

    example, columns = _factorise(_keys(text, cuts[:-1], np.diff(cuts)))
    spans = map(slice, cuts[example].tolist(), cuts[example + 1].tolist())
    return _bag(list(map(text.__getitem__, spans)), columns, np.searchsorted(cuts, line_starts))


def count_piece_tokens(pieces: list[bytes]) -> np.ndarray:
    """In one call, during which tiktoken leaves the interpreter to other threads."""
    # No piece can hold the separator, as its letters would end that piece.
    text = _SEPARATOR.encode().join([*pieces, b""]).decode()
    ids = encoding().encode_to_numpy(text, allowed_special={_SEPARATOR}, disallowed_special=())
    return np.diff(np.flatnonzero(ids == encoding().eot_token), prepend=-1) - 1


def _keys(text: bytes, starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """A number for each piece, the same for equal pieces, without making a Python object of any."""
    eight_bytes = np.ndarray(len(text) + 1, dtype="<u8", buffer=text + bytes(8), strides=(1,))
    keys = eight_bytes[starts] | _PADDING.take(lengths, mode="clip")
    long = np.flatnonzero(lengths > 8)
    starts, lengths = starts[long] + 8, lengths[long] - 8
    rest = eight_bytes[starts] | _PADDING.take(lengths, mode="clip")
    rest[lengths > 8] = starts[lengths > 8]  # past 16 bytes, each piece counts as distinct
    for _ in range(2):
        rest *= _ODD
        rest ^= rest >> np.uint64(32)
    keys[long] ^= rest
    return keys


def _factorise(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The position of one example of each distinct key, and each key's number among them."""
    numbers, distinct = pd.factorize(keys)
    example = np.empty(len(distinct), dtype=np.intp)
    example[numbers] = np.arange(len(keys))
    return example, numbers


def _offsets(rows: Sequence[Sequence[Any]]) -> np.ndarray:
    return np.fromiter(chain([0], map(len, rows)), np.int64, len(rows) + 1).cumsum()


def _bag(items: list[Any], columns: np.ndarray, starts: np.ndarray) -> Bag:
    parts = (np.ones(len(columns), np.float32), columns.astype(np.int32), starts.astype(np.int32))
    return Bag(items, sparse.csr_array(parts, shape=(len(starts) - 1, len(items))))
