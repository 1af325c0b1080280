"""Records as tables of text, the same in every format."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from amb_plugin.report.findings import Comparison
from amb_plugin.runs.run import Run
from amb_plugin.runs.summary import category_summaries

Record = dict[str, Any]
Columns = dict[str, Callable[[Record], str]]
BLANK = "-"


@dataclass(frozen=True, slots=True)
class Table:
    name: str
    title: str
    header: list[str]
    rows: list[list[str]]

    @property
    def numeric(self) -> list[bool]:
        """Which columns to align to the right."""
        return [
            i > 0 and all(row[i][:1] in "+-<0123456789" for row in self.rows)
            for i in range(len(self.header))
        ]


def table(name: str, title: str, records: Sequence[Record], columns: Columns) -> Table:
    """A column with nothing in it is left out."""
    cells = {header: [show(record) for record in records] for header, show in columns.items()}
    cells = {header: column for header, column in cells.items() if set(column) - {BLANK}}
    return Table(name, title, list(cells), [list(row) for row in zip(*cells.values(), strict=True)])


def field(name: str, spec: str = "") -> Callable[[Record], str]:
    return lambda record: BLANK if record[name] is None else format(record[name], spec)


def _count(name: str) -> Callable[[Record], str]:
    return lambda record: str(record[name] or BLANK)


def _span(name: str, spec: str = "+.3f") -> Callable[[Record], str]:
    return lambda record: (
        " to ".join(format(end, spec) for end in record[name]) if record[name] else BLANK
    )


def _p(name: str) -> Callable[[Record], str]:
    return lambda record: f"{record[name]:.3f}" if record[name] >= 0.001 else f"{record[name]:.1e}"


def _pair(record: Record) -> str:
    return f"{record['a']} - {record['b']}"


def _verdict(record: Record) -> str:
    small = record["within_margin"] and record["verdict"] != "equivalent"
    return f"{record['verdict']}{', within the margin' if small else ''}"


def _score_columns(metric: str) -> Columns:
    return {
        "scored": field("scored"),
        "binary": field("binary", ".1%"),
        metric: field("rubric", ".3f"),
        "assistant": field("assistant", ".3f"),
        "terms": field("terms", ".3f"),
        "tokens": field("tokens", ",.0f"),
    } | {status: _count(status) for status in ("empty", "failed", "pending", "unscorable")}


def _test_columns(p: str = "p", *, holm: bool = True) -> Columns:
    return {
        "pairs": field("n_pairs"),
        "difference": field("delta", "+.3f"),
        "95% interval": _span("ci95"),
        "p": _p(p),
        **({"p (Holm)": _p("p_holm")} if holm else {}),
        "verdict": _verdict,
    }


def run_table(run: Run) -> Table:
    proxy = run.protocol == "evidence"
    method = (
        "evidence recall, a proxy"
        if proxy
        else f"{run.protocol} protocol, read by {run.reader}, judged by {run.judge}"
    )
    title = f"{run.name}{'' if run.finished else ' (UNFINISHED)'}: {method}"
    columns = {"category": field("category")} | _score_columns("recall" if proxy else "rubric")
    return table("run", title, category_summaries(run), columns)


def comparison_tables(comparison: Comparison) -> list[Table]:
    records, metric = comparison.records, comparison.metric
    several = len(records["pairs"]) > 1
    means = {"first": field("mean_a", ".3f"), "second": field("mean_b", ".3f")}
    run_name: Columns = {"run": lambda r: r["run"] + ("" if r["finished"] else " (unfinished)")}
    costs = {
        "tokens": field("tokens", ",.0f"),
        "dates (median)": field("dates", "g"),
        "ingest (s)": field("ingest_s", ",.1f"),
        "retrieval (ms)": field("retrieval_ms", ",.1f"),
    } | {name: field(name) for name in ("reader", "judge", "protocol")}
    tables = [
        table(
            "runs",
            "Scores",
            records["runs"],
            run_name | _score_columns(metric) | {"reader noise (SD)": field("reader_noise", ".3f")},
        ),
        table("costs", "Costs and method", records["runs"], run_name | costs),
        table(
            "pairs",
            f"Differences in {metric}"
            + (" (verdicts use Holm's correction; intervals are unadjusted)" if several else ""),
            records["pairs"],
            {"pair": _pair} | means | _test_columns("p_rubric", holm=several),
        ),
        _details(records["pairs"]),
        table(
            "categories",
            "By category (exploratory; Holm's correction across categories; intervals are"
            " unadjusted)",
            records["categories"],
            ({"pair": _pair} if several else {})
            | {"category": field("category")}
            | means
            | _test_columns(),
        ),
        *_curve_tables(comparison),
        table(
            "effects",
            "Memory by reader (Holm's correction over memory, reader and interaction)",
            records.get("effects", []),
            {"effect": field("effect"), "contrast": field("contrast")}
            | _test_columns()
            | {"reader's share": field("reader_share", ".0%")},
        ),
    ]
    return [each for each in tables if each.rows]


def _details(pairs: list[Record]) -> Table:
    def outcomes(name: str) -> Callable[[Record], str]:
        return lambda record: "{wins}/{ties}/{losses}".format(**record[name])

    def method(record: Record) -> str:
        error = record["p_monte_carlo_se"]
        return "exact" if error is None else f"Monte Carlo, SE {error:.4f}"

    lines: Columns = {
        "conversations": field("n_clusters"),
        "unpaired: only in first / second": lambda r: f"{r['n_only_a']} / {r['n_only_b']}",
        "sign-flip p": method,
        "standard error": field("se", ".3f"),
        "percentile bootstrap (paper's method)": _span("bootstrap95"),
        "leave-one-out range": lambda r: (
            BLANK if r["loo_min"] is None else f"{r['loo_min']:+.3f} to {r['loo_max']:+.3f}"
        ),
        "wins/ties/losses by conversation": outcomes("rubric_wtl"),
        "90% interval": _span("ci90"),
        "margin": field("margin", "g"),
        "equivalence (TOST) p": _p("p_tost"),
        "smallest margin supported": field("smallest_margin", ".3f"),
        "minimum detectable effect": field("mde", ".3f"),
        "binary difference": lambda r: (
            f"{r['binary_delta']:+.1%} ({r['binary_delta_count']:+d} queries)"
        ),
        "binary 95% interval": _span("binary_ci95", "+.1%"),
        "binary p": _p("p_binary"),
        "binary wins/ties/losses": outcomes("binary_wtl"),
    }
    rows = [[name, *map(show, pairs)] for name, show in lines.items()]
    return Table("details", "In detail", ["statistic", *map(_pair, pairs)], rows)


def _curve_tables(comparison: Comparison) -> list[Table]:
    points, areas, matches = (
        comparison.records.get(name, []) for name in ("curve", "areas", "matches")
    )
    reader = {"reader": field("reader")}
    scores = {comparison.metric: field("score", ".3f"), "95% band": _span("score_ci95", ".3f")}
    scores |= {name: field(name, ".3f") for name in ("assistant", "terms")}
    covered: Columns = {"tokens": lambda r: f"{r['from_tokens']:,.0f} to {r['to_tokens']:,.0f}"}
    needs: Columns = {
        "its score": field("reference_score", ".3f"),
        "its tokens": field("reference_tokens", ",.0f"),
        "tokens to match": lambda r: (
            "not reached"
            if r["tokens"] is None
            else f"{'<= ' * r['at_smallest']}{r['tokens']:,.0f}"
        ),
        "ratio": lambda r: (
            BLANK if r["ratio"] is None else f"{'<= ' * r['at_smallest']}{r['ratio']:.2f}"
        ),
        "95% interval": _match_span,
        "no worse from": field("no_worse_from", ",.0f"),
    }
    return [
        table(
            "curve",
            "Score against measured tokens",
            points,
            {"memory": field("memory")} | reader | {"tokens": field("tokens", ",.0f")} | scores,
        ),
        table(
            "areas",
            "Area under the curve (mean difference over log tokens)",
            areas,
            {"pair": _pair} | reader | covered | _test_columns(),
        ),
        table(
            "matches",
            "Tokens needed to match a reference",
            matches,
            {"memory": field("memory"), "reference": field("reference")} | reader | needs,
        ),
    ]


def _match_span(record: Record) -> str:
    if not record["testable"]:
        return BLANK
    if record["span"] is None:
        return "outside the range"
    return " to ".join("open" if end is None else f"{end:,.0f}" for end in record["span"])
