"""Text to search terms: stems for words, and characters and their pairs for unspaced scripts."""

import re
import threading
import unicodedata
from itertools import chain

import Stemmer

_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U0001f300-\U0001faff\u2600-\u27bf"
_PIECE = re.compile(rf"([{_UNSPACED}]+)|((?:[^\W_{_UNSPACED}]|[\u0900-\u0dff])+)")
_ACCENT = re.compile("[\u0300-\u036f]")
# Lower-cases ASCII letters and blanks other ASCII; multi-byte characters pass through.
_FOLD = bytes(
    byte if byte > 127 else ord(chr(byte).lower() if chr(byte).isalnum() else " ")
    for byte in range(256)
)
_STOP_WORDS = frozenset(
    b"""a an the and or but if of to in on at by for with about from as is are was were be been
    being am do does did have has had i me my we our you your he she it its they them their his
    her this that these those what which who whom when where why how can could would should will
    shall might must not no so than then there here s t m ve ll d re any some just also very
    into over up out""".split()
)


class _ThreadStemmer(threading.local):
    """A stemmer must not be shared by threads."""

    def __init__(self) -> None:
        self.stem = Stemmer.Stemmer("english", 0).stemWord


_STEMMER = _ThreadStemmer()


def split_words(text: bytes) -> list[bytes]:
    return text.translate(_FOLD).split()


def query_words(text: str) -> list[bytes]:
    """Without stop words, unless there is nothing else."""
    words = split_words(text.encode())
    return [word for word in words if word not in _STOP_WORDS] or words


def query_terms(text: str) -> list[str]:
    return list(dict.fromkeys(chain.from_iterable(map(terms_of, query_words(text)))))


def terms_of(word: bytes) -> tuple[str, ...]:
    stem = _STEMMER.stem
    if word.isascii():
        return (stem(word.decode()),)
    plain = _ACCENT.sub("", unicodedata.normalize("NFKD", word.decode()).casefold())
    terms: list[str] = []
    for unspaced, spaced in _PIECE.findall(unicodedata.normalize("NFC", plain)):
        terms += (
            [stem(spaced)] if spaced else [*unspaced, *map(str.__add__, unspaced, unspaced[1:])]
        )
    return tuple(terms)
