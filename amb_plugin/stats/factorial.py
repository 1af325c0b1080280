"""Memory by reader: two memories, A and B, each read by readers 1 and 2."""

from collections.abc import Sequence

import numpy as np

from amb_plugin.defaults import DEFAULT_MARGIN
from amb_plugin.stats.contrast import Contrast, adjust, contrast

Cells = dict[str, np.ndarray]  # "A1", "B1", "A2", "B2" -> scores on the same queries

_SIMPLE_EFFECTS = (("A1", "B1"), ("A2", "B2"), ("A2", "A1"), ("B2", "B1"))


def simple_effects(
    cells: Cells, clusters: Sequence[str], margin: float = DEFAULT_MARGIN
) -> dict[tuple[str, str], Contrast]:
    """One factor changed while the other is held, wherever both cells exist."""
    return {
        (one, other): contrast(cells[one] - cells[other], clusters, margin)
        for one, other in _SIMPLE_EFFECTS
        if one in cells and other in cells
    }


def main_effects(
    cells: Cells, clusters: Sequence[str], margin: float = DEFAULT_MARGIN
) -> dict[str, Contrast]:
    """Needs all four cells. The cross-reader gap, A2 - B1, is exactly memory plus reader."""
    a1, b1, a2, b2 = (cells[name] for name in ("A1", "B1", "A2", "B2"))
    effects = {
        "memory": (a1 - b1 + a2 - b2) / 2,
        "reader": (a2 - a1 + b2 - b1) / 2,
        "interaction": (a2 - b2) - (a1 - b1),
    }
    family = adjust([contrast(values, clusters, margin) for values in effects.values()])
    return dict(zip(effects, family, strict=True)) | {"gap": contrast(a2 - b1, clusters, margin)}


def reader_share(effects: dict[str, Contrast]) -> float | None:
    """The reader's share of the cross-reader gap, unless that gap may be 0."""
    gap = effects["gap"]
    return effects["reader"].delta / gap.delta if gap.verdict in ("better", "worse") else None
