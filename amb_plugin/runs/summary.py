"""The figures that describe a run, or a part of one."""

import re
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean, median, stdev
from typing import Any

from amb_plugin.dates import MONTH_PATTERN
from amb_plugin.runs.run import Row, Run, Status, mean_of

_DAY = r"\d\d?(?:st|nd|rd|th)?"
# Dates are found from their years, as scanning long contexts for month names is slow.
_YEAR = re.compile(r"[12](?<!\d\d)[09]\d\d(?!\d)([-/]\d\d?[-/]\d\d?)?")
_BEFORE_YEAR = re.compile(
    rf"\b(?:(?:{MONTH_PATTERN})\.?[ -]{_DAY},?[ -]"
    rf"|{_DAY}[ -](?:{MONTH_PATTERN}),?[ -]|\d\d?/\d\d?/)$",
    re.IGNORECASE,
)


def count_dates(text: str) -> int:
    """Mentions of a full date: a day, a month and a year."""
    return sum(
        bool(year[1] or _BEFORE_YEAR.search(text, max(year.start() - 18, 0), year.start()))
        for year in _YEAR.finditer(text)
    )


def score_summary(rows: Sequence[Row]) -> dict[str, Any]:
    return {
        "scored": sum(row.score is not None for row in rows),
        "binary": mean_of(rows, "correct"),
        "rubric": mean_of(rows, "score"),
        "assistant": mean_of(rows, "assistant"),
        "terms": mean_of(rows, "terms"),
        "tokens": mean_of(rows, "context_tokens"),
    } | {
        status.value: sum(row.status == status for row in rows)
        for status in Status
        if status != Status.SCORED
    }


def category_summaries(run: Run) -> list[dict[str, Any]]:
    groups = defaultdict(list)
    for row in run.rows:
        groups[row.category].append(row)
    parts = [*sorted(groups.items()), ("overall", run.rows)]
    return [{"category": name} | score_summary(rows) for name, rows in parts]


def cost_summary(run: Run) -> dict[str, Any]:
    dates = [count_dates(row.context) for row in run.rows if row.context is not None]
    return {
        "dates": median(dates) if dates else None,
        "ingest_s": None if run.ingestion_time_ms is None else run.ingestion_time_ms / 1000,
        "retrieval_ms": mean_of(run.rows, "retrieve_time_ms"),
    }


def reader_noise(run: Run) -> float | None:
    """The standard deviation of the run's mean over its repeats."""
    draws = [[draw["score"] for draw in row.repeats] for row in run.rows if row.repeats]
    means = [fmean(scores) for scores in zip(*draws, strict=False)]
    return stdev(means) if len(means) > 1 else None
