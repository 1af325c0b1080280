"""Choosing the best passages that fit a budget, and writing them out."""

from collections.abc import Iterator
from itertools import groupby

import numpy as np

from amb_plugin.memory.index import Index
from amb_plugin.memory.layout import GAP, passage_line, piece_tokens
from amb_plugin.memory.passages import split_sentences
from amb_plugin.memory.terms import query_terms
from amb_plugin.tokens import count_tokens, head

_MISSES = 40  # passages in a row that do not fit, before the rest of the budget is given up


def select(index: Index, scores: np.ndarray, budget: int) -> list[int]:
    """Passages, best first. They fit with dates or without, and in either order."""
    line = index.timeline
    gap = piece_tokens(GAP)
    chosen: dict[int, int] = {}  # passage -> turn
    turns: set[int] = set()
    sessions: set[int] = set()
    misses = 0
    for passage, turn, session, tokens, header, opens_turn in _candidates(index, scores):
        # Each run of adjoining passages is charged the gap mark after it; a turn that lacks its
        # opening passage is charged one more.
        runs = 1 - (chosen.get(passage - 1) == turn) - (chosen.get(passage + 1) == turn)
        cost = tokens + gap * runs
        if turn in turns:
            cost -= piece_tokens(f" {GAP}") * opens_turn
        else:
            cost += header + piece_tokens(f" {GAP}") * (not opens_turn)
            cost += 0 if session in sessions else line.heading_tokens[session]
        if cost <= budget:
            budget -= cost
            chosen[passage] = turn
            turns.add(turn)
            sessions.add(session)
            misses = 0
        elif (misses := misses + 1) >= _MISSES:
            break
    return list(chosen)


def _candidates(index: Index, scores: np.ndarray) -> Iterator[tuple[int, int, int, int, int, bool]]:
    """Best first, ties in time order; sorted a batch at a time, as few are ever needed."""
    line = index.timeline
    ceiling, wanted = np.inf, 256
    while ceiling > -np.inf:
        floor = np.partition(scores, -wanted)[-wanted] if wanted < len(scores) else -np.inf
        batch = np.flatnonzero((scores >= floor) & (scores < ceiling))
        batch = batch[np.argsort(-scores[batch], kind="stable")]
        turns = index.turn[batch]
        costs = (index.tokens[batch], line.header_tokens[turns], index.start[batch] == 0)
        columns = (batch, turns, line.session[turns], *costs)
        yield from zip(*(column.tolist() for column in columns), strict=True)
        ceiling, wanted = floor, wanted * 4


def arrange(index: Index, chosen: list[int], *, by_time: bool) -> list[int]:
    """By relevance: the best day first and its best turn first, so no heading is paid for twice."""
    if by_time:
        return sorted(chosen)
    turn_rank: dict[int, int] = {}
    session_rank: dict[int, int] = {}
    keys = {}
    for passage in chosen:
        turn = int(index.turn[passage])
        session = session_rank.setdefault(int(index.timeline.session[turn]), len(session_rank))
        keys[passage] = session, turn_rank.setdefault(turn, len(turn_rank)), passage
    return sorted(chosen, key=keys.__getitem__)


def render(index: Index, passages: list[int], *, dates: bool) -> str:
    line = index.timeline
    turns = index.turn[passages]
    columns = (line.session[turns], turns, index.start[passages], index.end[passages])
    following = [*passages[1:], len(index.turn)]
    rows = zip(*(column.tolist() for column in columns), passages, following, strict=True)
    pieces = []
    for session, in_session in groupby(rows, key=lambda row: row[0]):
        pieces.append(line.headings[session] if dates else "")
        shown = None
        for _, turn, start, end, passage, after in in_session:
            if turn != shown:
                pieces.append(line.headers[turn] + (f" {GAP}" if start else ""))
                shown = turn
            pieces.append(passage_line(line.turns[turn].text[start:end], opens_turn=start == 0))
            if after != passage + 1:
                pieces.append(GAP)
    return "".join(pieces)


def squeeze(
    index: Index, passage: int, question: str, budget: int, *, dates: bool, may_cut: bool
) -> tuple[str, str] | None:
    """When a passage is over budget: its most telling sentence that fits, and the context."""
    line, turn, text = index.timeline, index.turn[passage], index.text(passage)
    heading = line.headings[line.session[turn]]
    wanted = set(query_terms(question))
    spans = sorted(
        split_sentences(text), key=lambda s: -len(wanted & set(query_terms(text[s[0] : s[1]])))
    )

    def frame(start: int, excerpt: str) -> str:
        return (
            f"{line.headers[turn]} {GAP if start or index.start[passage] else ''}{excerpt}\n{GAP}"
        )

    options = [(start, text[start:end]) for start, end in spans]
    start, best = options[0]
    if may_cut:
        room = budget - count_tokens(heading + frame(start, ""))
        options = [(start, _whole_words(best, size)) for size in range(room, max(room - 4, 0), -1)]
    for start, excerpt in options:
        if excerpt and count_tokens(heading + frame(start, excerpt)) <= budget:
            return excerpt, (heading if dates else "") + frame(start, excerpt)
    if not may_cut:
        return None
    bare = head(best.lstrip(), budget) or "…"  # no room even for the header
    return bare, bare


def _whole_words(text: str, tokens: int) -> str:
    start = head(text, tokens)
    return (start.rpartition(" ")[0] or start).rstrip() if start != text else start
