"""What each piece of text comes to: context tokens, search terms and embedder tokens.

A history repeats few words many times, and so do different histories. So tokenizing and stemming
are done once for each distinct piece, and sparse products carry the results to the passages.
"""

import threading
from array import array
from collections import defaultdict
from collections.abc import Iterable
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, count, islice, repeat

import numpy as np
import pandas as pd
from scipy import sparse

from amb_plugin.memory.embedder import Embedder
from amb_plugin.memory.pieces import Pieces, count_piece_tokens, offsets, tally
from amb_plugin.memory.terms import split_words, terms_of

_REMEMBERED = 300_000  # pieces, before the lexicon starts afresh
_END = b"\xff"  # UTF-8 never uses it


@dataclass(frozen=True, slots=True)
class Entries:
    """A row for each piece that was looked up."""

    tokens: Future[np.ndarray]
    terms: list[str]
    term_counts: sparse.csr_array
    embedder_counts: sparse.csr_array


class _Lists:
    """Lists of numbers, in flat arrays, so that many can be fetched without a Python loop."""

    def __init__(self) -> None:
        self._numbers, self._starts = array("i"), array("i", [0])

    def extend(self, numbers: Iterable[int], ends: np.ndarray) -> None:
        self._numbers.fromlist(list(numbers))
        self._starts.fromlist((self._starts[-1] + ends).tolist())

    def take(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows' numbers end to end, and where each row starts among them."""
        starts = np.array(self._starts)
        sizes = starts[rows + 1] - starts[rows]
        ends = sizes.cumsum()
        positions = np.arange(sizes.sum()) + np.repeat(starts[rows + 1] - ends, sizes)
        return np.array(self._numbers)[positions], np.append(0, ends)


class Lexicon:
    _tokens: np.ndarray
    _learnt: int

    def __init__(self, embedder: Embedder) -> None:
        self._embedder = embedder
        self._lock = threading.Lock()
        self._forget()

    def look_up(self, pieces: Pieces, pool: Executor) -> Entries:
        with self._lock:
            if not len(self._pieces) == self._learnt <= _REMEMBERED:
                self._forget()  # it was interrupted halfway, or is full
            keys = pieces.keys.tolist()
            rows = np.fromiter(map(self._pieces.get, keys, repeat(-1)), np.intp, len(keys))
            new = np.flatnonzero(rows < 0)
            rows[new] = np.arange(len(new)) + len(self._pieces)
            self._pieces.update(zip(pieces.keys[new].tolist(), rows[new].tolist(), strict=True))
            self._tokens = np.append(self._tokens, np.zeros(len(new), dtype=np.float32))
            tokens = pool.submit(_count_tokens, pieces, rows, self._tokens)
            self._learn(pieces.texts(new))

            words, word_counts = _used(*self._piece_words.take(rows))
            terms, term_counts = _used(*self._word_terms.take(words))
            embedder_counts = tally(*self._word_tokens.take(words), self._embedder.size)
            return Entries(
                tokens,
                list(map(list(self._terms).__getitem__, terms.tolist())),
                word_counts @ term_counts,
                word_counts @ embedder_counts,
            )

    def _learn(self, pieces: list[bytes]) -> None:
        known = len(self._words)
        words = split_words((b" %b " % _END).join([*pieces, b""]))  # far quicker all at once
        ends = np.flatnonzero(np.fromiter(map(_END.__eq__, words), bool, len(words)))
        numbers = map(self._words.__getitem__, filter(_END.__ne__, words))
        self._piece_words.extend(numbers, ends - np.arange(len(ends)))
        new_words = list(islice(self._words, known, None))
        terms = list(map(terms_of, new_words))
        numbers = map(self._terms.__getitem__, chain.from_iterable(terms))
        self._word_terms.extend(numbers, offsets(terms)[1:])
        ids = self._embedder.tokenize(new_words)
        self._word_tokens.extend(chain.from_iterable(ids), offsets(ids)[1:])
        self._learnt += len(pieces)

    def _forget(self) -> None:
        self._pieces: dict[int, int] = {}
        self._words: defaultdict[bytes, int] = defaultdict(count().__next__)
        self._terms: defaultdict[str, int] = defaultdict(count().__next__)
        self._piece_words, self._word_terms, self._word_tokens = _Lists(), _Lists(), _Lists()
        self._tokens = np.empty(0, dtype=np.float32)  # 0 until counted
        self._learnt = 0


@lru_cache(maxsize=2)
def lexicon_for(embedder: Embedder) -> Lexicon:
    return Lexicon(embedder)


def _count_tokens(pieces: Pieces, rows: np.ndarray, known: np.ndarray) -> np.ndarray:
    uncounted = np.flatnonzero(known[rows] == 0)
    known[rows[uncounted]] = count_piece_tokens(pieces.texts(uncounted))
    return np.asarray(known[rows])


def _used(numbers: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, sparse.csr_array]:
    """The distinct numbers, and a matrix with a column for each of them alone."""
    columns, distinct = pd.factorize(numbers)
    return distinct, tally(columns, starts, len(distinct))
