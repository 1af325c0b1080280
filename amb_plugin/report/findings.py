"""The result of a comparison: plain records, a verdict in words, and pandas frames."""

import json
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from amb_plugin.runs.run import Run

if TYPE_CHECKING:
    import pandas as pd

JSON_VERSION = 1
_RELATIONS = {
    "better": "{a} is better than {b}",
    "worse": "{a} is worse than {b}",
    "equivalent": "{a} is equivalent to {b} within {margin:g}",
    "inconclusive": "the comparison of {a} with {b} is inconclusive",
}
_INTERVALS = ("ci95", "ci90", "bootstrap95", "span")


class _Frame:
    """One table of the records as a data frame, with one value to a column."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, comparison: "Comparison", owner: type) -> "pd.DataFrame":
        import pandas as pd

        records = comparison.records.get(self._name, []) if comparison else []
        return pd.DataFrame([flatten(record) for record in records])


@dataclass(frozen=True, repr=False)
class Comparison:
    """Differences are `a` minus `b`. A table that the analysis did not call for is empty."""

    records: dict[str, list[dict[str, Any]]]
    caveats: list[str]
    provenance: dict[str, dict[str, Any]]
    arms: list[Run] = field(compare=False)
    confounded: bool = False

    runs = _Frame()
    pairs = _Frame()
    categories = _Frame()
    conversations = _Frame()
    curve = _Frame()
    areas = _Frame()
    matches = _Frame()
    effects = _Frame()

    @property
    def metric(self) -> str:
        return "recall" if all(run.protocol == "evidence" for run in self.arms) else "rubric"

    @property
    def synthetic(self) -> bool:
        return any(run.recorded("data", "synthetic") for run in self.arms)

    @property
    def headline(self) -> str:
        """The first pair's verdict, in one sentence that names the reader and the judge."""
        pair = self.records["pairs"][0]
        a, b = (next(run for run in self.arms if run.name == pair[side]) for side in "ab")
        reader, judge = (
            " against ".join(
                dict.fromkeys(getattr(run, role) or "an unrecorded model" for run in (a, b))
            )
            for role in ("reader", "judge")
        )
        method = f"with {reader} as the reader and {judge} as the judge"
        if self.metric == "recall":
            method = "by evidence recall, a proxy with no reader and no judge"
        conditions = ["on synthetic data"] * self.synthetic + [
            "in a confounded comparison"
        ] * self.confounded
        conditions += ["on unfinished runs"] * (not (a.finished and b.finished))
        opening = ", ".join([*conditions, method])
        interval = (
            "95% interval {:+.3f} to {:+.3f}".format(*pair["ci95"])
            if pair["ci95"]
            else "too few conversations for an interval"
        )
        small = (
            ", within the margin"
            if pair["within_margin"] and pair["verdict"] != "equivalent"
            else ""
        )
        relation = _RELATIONS[pair["verdict"]].format(**pair)
        return (
            f"{opening[0].upper()}{opening[1:]}, {relation}{small} ({pair['delta']:+.3f};"
            f" {interval})."
        )

    def to_json(self) -> str:
        """With one pair, that pair's figures are at the top level too."""
        pairs = self.records["pairs"]
        words = {"format_version": JSON_VERSION, "headline": self.headline, "caveats": self.caveats}
        top = pairs[0] if len(pairs) == 1 else {}
        return json.dumps(top | words | self.records | {"provenance": self.provenance}, indent=2)

    def __repr__(self) -> str:
        return f"<Comparison: {self.headline}>"


def flatten(record: dict[str, Any]) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in record.items():
        if name.endswith(_INTERVALS):
            flat[f"{name}_low"], flat[f"{name}_high"] = value or (None, None)
        elif isinstance(value, dict):
            flat |= {f"{name}_{part}": count for part, count in value.items()}
        else:
            flat[name] = value
    return flat
