"""A run and its rows."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from enum import StrEnum
from statistics import fmean
from typing import Any

from amb_plugin.digests import digest
from amb_plugin.tokens import count_many

RUN_VERSION = 1
PASS_MARK = 0.5
CONVERSATION_KEYS = ("conversation_id", "sample_id", "persona_id")
CATEGORY_KEYS = ("question_category", "question_type", "category")


class Status(StrEnum):
    SCORED = "scored"
    EMPTY = "empty"  # the memory returned nothing: that is its fault, and counts as 0
    FAILED = "failed"
    UNSCORABLE = "unscorable"
    PENDING = "pending"


@dataclass(frozen=True, slots=True)
class Row:
    """`score` is None unless the status is `scored` or `empty`; `context`, if the file has none."""

    query_id: str
    query: str = ""
    context: str | None = None
    context_tokens: int | None = None
    retrieve_time_ms: float | None = None
    gold_answers: list[Any] = field(default_factory=list)
    meta: dict[str, Any] = field(default_factory=dict)
    category_axes: dict[str, Any] = field(default_factory=dict)
    status: Status = Status.PENDING
    score: float | None = None
    answer: str = ""
    reasoning: str = ""
    judge_reason: str = ""
    error: str | None = None
    assistant: float | None = None
    terms: float | None = None
    repeats: list[dict[str, Any]] = field(default_factory=list)

    @property
    def correct(self) -> bool | None:
        return None if self.score is None else self.score >= PASS_MARK - 1e-12

    @property
    def conversation(self) -> str | None:
        return self._first(CONVERSATION_KEYS)

    @property
    def category(self) -> str:
        return (self._first(CATEGORY_KEYS) or "uncategorised").lower()

    def unscored(self) -> "Row":
        return Row(
            self.query_id,
            self.query,
            self.context,
            self.context_tokens,
            self.retrieve_time_ms,
            self.gold_answers,
            self.meta,
            self.category_axes,
        )

    def _first(self, keys: Iterable[str]) -> str | None:
        return next((str(self.meta[k]) for k in keys if self.meta.get(k) not in (None, "")), None)


@dataclass(frozen=True)
class Run:
    """Per query, a context and, once scored, an answer and a score."""

    name: str
    rows: list[Row] = field(repr=False)
    dataset: str | None = None
    split: str | None = None
    memory_provider: str | None = None
    mode: str = "rag"
    oracle: bool = False
    reader: str | None = None
    judge: str | None = None
    protocol: str | None = None
    ingestion_time_ms: float | None = None
    ingested_docs: int | None = None
    provenance: dict[str, Any] = field(default_factory=dict, repr=False)

    @property
    def counts(self) -> Counter[Status]:
        return Counter(row.status for row in self.rows)

    @property
    def finished(self) -> bool:
        return not (self.counts[Status.FAILED] or self.counts[Status.PENDING])

    @property
    def scored(self) -> dict[str, Row]:
        return {row.query_id: row for row in self.rows if row.score is not None}

    @property
    def contexts_sha256(self) -> str:
        return digest(sorted((row.query_id, row.query, digest(row.context)) for row in self.rows))

    def recorded(self, *path: str) -> Any:
        """A value from the provenance, or None."""
        value: Any = self.provenance
        for key in path:
            value = value.get(key) if isinstance(value, dict) else None
        return value


def with_token_counts(rows: list[Row]) -> list[Row]:
    """Count the contexts that have no count yet."""
    lacking = [row for row in rows if row.context_tokens is None and row.context is not None]
    counts = dict(
        zip(map(id, lacking), count_many([r.context or "" for r in lacking]), strict=True)
    )
    return [replace(r, context_tokens=counts[id(r)]) if id(r) in counts else r for r in rows]


def mean_of(rows: Iterable[Row], name: str) -> float | None:
    values = [value for row in rows if (value := getattr(row, name)) is not None]
    return fmean(values) if values else None
