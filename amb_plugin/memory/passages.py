"""Cutting a turn into passages of whole sentences."""

import re
from collections.abc import Iterator

PASSAGE_CHARS = 500
# Past this, an unbroken stretch is a data dump rather than a sentence, and is cut between words.
LONGEST_SENTENCE = 2000

_ABBREVIATIONS = "".join(
    rf"(?<!\b{word}\.)" for word in ("Mr", "Mrs", "Ms", "Dr", "Prof", "St", "vs", r"e\.g", r"i\.e")
)
# The pattern opens with one set of characters, which is far quicker to scan for than branches.
# A line break ends a sentence too, unless it merely wraps prose.
_SENTENCE_END = re.compile(
    r"[.!?。！？\n](?:(?<=\n)(?:(?<![\w,]\n)|(?![a-z]))|(?<=[。！？])[。！？”」）]*"
    rf"|(?=[\"'”’)*]*\s+[^\sa-z])(?<!\n){_ABBREVIATIONS}(?<!\b[A-Z]\.)(?<!\s\d\.)(?<!\s\d\d\.)[\"'”’)*]*)"
)
_NOT_SPACE = re.compile(r"\S")
# Markup that a data generator left at the end of a turn. It must sway neither rank nor reader.
_TRAILING_TAG = re.compile(r"->->\s*\d+(?:, ?(?:\d+|N/A))*\)?\s*$")


def spoken_end(text: str) -> int:
    """Where the turn's own words end."""
    tag = _TRAILING_TAG.search(text, max(0, len(text) - 40))
    return len(text[: tag.start()].rstrip() if tag and tag.start() else text.rstrip())


def split_passages(text: str, size: int = PASSAGE_CHARS) -> Iterator[tuple[int, int]]:
    """Start and end of each passage. Between them they hold all of the text but white space."""
    stop = spoken_end(text)
    position = 0
    while first := _NOT_SPACE.search(text, position, stop):
        start = first.start()
        end = stop if stop - start <= size else _best_cut(text, start, size, stop)
        line_start = text.rfind("\n", position, start) + 1
        keeps_indent = position and line_start and start - line_start < 40
        position = start + len(text[start:end].rstrip())
        yield (
            (line_start if keeps_indent and "\r" not in text[line_start:start] else start),
            position,
        )


def split_sentences(text: str) -> list[tuple[int, int]]:
    return list(split_passages(text, size=1))


def _best_cut(text: str, start: int, size: int, stop: int) -> int:
    limit = start + size
    if (paragraph := text.rfind("\n\n", start + size // 2, limit)) > start:
        return paragraph
    line = text.rfind("\n", start + size // 2, limit)
    if line > start and _SENTENCE_END.match(text, line):
        return line
    cut = 0
    for boundary in _SENTENCE_END.finditer(text, start, min(stop, start + LONGEST_SENTENCE)):
        if boundary.end() > limit:
            return cut or boundary.end()
        cut = boundary.end()
    if cut or stop - start <= LONGEST_SENTENCE:
        return cut or stop
    limit = start + max(size, PASSAGE_CHARS)
    space = max(text.rfind(" ", start, limit), text.rfind("\n", start, limit))
    return space if space > start else limit
