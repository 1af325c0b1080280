"""The report: one HTML file that works offline."""

import base64
import gzip
import hashlib
import json
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment, StrictUndefined

from amb_plugin.files import write_atomic
from amb_plugin.report.findings import Comparison
from amb_plugin.report.plots import figures, render
from amb_plugin.report.tables import comparison_tables
from amb_plugin.runs.run import Row


def write_page(comparison: Comparison, path: Path) -> None:
    assets = {
        name: (files(__package__) / f"page.{name}").read_text("utf-8")
        for name in ("html", "css", "js")
    }
    by_id = [{row.query_id: row for row in run.rows} for run in comparison.arms]
    queries = [
        [rows.get(query_id) for rows in by_id]
        for query_id in dict.fromkeys(q for rows in by_id for q in rows)
    ]
    with ThreadPoolExecutor() as pool:
        details = list(pool.map(_details, queries))
    names = [run.name for run in comparison.arms]
    first = comparison.records["pairs"][0]
    index = {
        "arms": names,
        "pair": [names.index(first[side]) for side in "ab"],
        "queries": list(map(_summary, queries)),
    }
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    page = environment.from_string(assets["html"]).render(
        comparison=comparison,
        tables={table.name: table for table in comparison_tables(comparison)},
        plots={
            name: _inline(render(figure, "svg")) for name, figure in figures(comparison).items()
        },
        provenance={name: list(_leaves(record)) for name, record in comparison.provenance.items()},
        index=index,
        details=details,
        style=assets["css"],
        script=assets["js"],
        script_hash=base64.b64encode(hashlib.sha256(assets["js"].encode()).digest()).decode(),
    )
    write_atomic(path, page)


def _inline(svg: bytes) -> str:
    text = svg.decode()
    return text[text.index("<svg") :]


def _summary(versions: list[Row | None]) -> dict[str, Any]:
    row = next(filter(None, versions))
    return {
        "id": row.query_id,
        "question": row.query,
        "category": row.category,
        "conversation": row.conversation or "none",
        "scores": [version and version.score for version in versions],
    }


def _details(versions: list[Row | None]) -> str:
    """Compressed, and only unpacked when the query is opened, so that the page stays light."""
    row = next(filter(None, versions))
    shown = (
        "status",
        "context",
        "context_tokens",
        "answer",
        "judge_reason",
        "error",
        "assistant",
        "terms",
    )
    record = {
        "gold": [str(line) for line in row.meta.get("rubric") or row.gold_answers],
        "arms": [
            version and {name: getattr(version, name) for name in shown} for version in versions
        ],
    }
    return base64.b64encode(gzip.compress(json.dumps(record).encode(), 6, mtime=0)).decode()


def _leaves(value: Any, path: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _leaves(item, f"{path}.{name}" if path else name)
    elif value not in (None, []):
        yield path, value if isinstance(value, str) else json.dumps(value)
