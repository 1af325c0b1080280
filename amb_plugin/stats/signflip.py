"""The sign-flip test on conversation sums, and the interval that comes from inverting it.

Flipping the signs of a subset of conversations makes the total at least as large as observed
exactly when that subset's own sum is at most 0. So every p value here is a count of subsets.
"""

import math
from functools import cached_property

import numpy as np

EXACT_UP_TO = 40
DRAWS = 99_999
TIE = 1e-9  # real scores include thirds, whose sums do not come out exact
SEED = 20260803

Interval = tuple[float, float]


class SignFlip:
    """`sums` are the conversations' summed differences, and `sizes` their numbers of queries."""

    def __init__(self, sums: np.ndarray, sizes: np.ndarray) -> None:
        self.sums = np.asarray(sums, dtype=float)
        self.sizes = np.asarray(sizes, dtype=float)
        self.exact = len(self.sums) <= EXACT_UP_TO
        self._moving = self.sums[np.abs(self.sums) > TIE]

    @property
    def p_is_exact(self) -> bool:
        return len(self._moving) <= EXACT_UP_TO

    @property
    def p_floor(self) -> float:
        """The smallest p that this many non-tied conversations allow."""
        return min(1.0, 2 * 0.5 ** len(self._moving))

    def p_value(self) -> float:
        """Two-sided, against no difference."""
        sign = 1 if self.sums.sum() >= 0 else -1
        if self.p_is_exact:
            return min(1.0, 2 * _count_at_most_zero(sign * self._moving) / 2 ** len(self._moving))
        return min(1.0, 2 * self._p_greater(sign, 0.0))

    def p_equivalent(self, margin: float) -> float:
        """The larger of the one-sided p values against -margin and +margin (TOST)."""
        return max(self._p_greater(1, -margin), self._p_greater(-1, -margin))

    def interval(self, level: float) -> Interval | None:
        """None if there are too few conversations to reject anything at this level."""
        alpha = 1 - level
        rank = math.floor(
            (alpha / 2 * 2 ** len(self.sums) if self.exact else alpha * (DRAWS + 1)) + 1e-6
        )
        if rank == 0:
            return None
        return round(self._lower_end(1, rank), 8) + 0.0, round(-self._lower_end(-1, rank), 8) + 0.0

    def _p_greater(self, sign: int, null: float) -> float:
        """One-sided p for "sign * difference > null"."""
        if self.exact:
            return _count_at_most_zero(sign * self.sums - null * self.sizes) / 2 ** len(self.sums)
        at_most = sign * self._drawn_means <= null + TIE
        if sign * self.sums.sum() / self.sizes.sum() > null + TIE:
            return (1 + int(at_most.any(axis=0).sum())) / (DRAWS + 1) / 2
        return (2 + int(at_most.sum())) / (DRAWS + 1) / 2

    def _lower_end(self, sign: int, rank: int) -> float:
        """The rank-th smallest pooled mean over non-empty subsets of conversations."""
        if not self.exact:
            return float(np.partition((sign * self._drawn_means).min(axis=0), rank - 1)[rank - 1])
        sums = sign * self.sums
        low, high = float((sums / self.sizes).min()), float((sums / self.sizes).max())
        while high - low > 2e-9:
            middle = (low + high) / 2
            enough = _count_at_most_zero(sums - middle * self.sizes) > rank  # with the empty subset
            low, high = (low, middle) if enough else (middle, high)
        return high

    @cached_property
    def _drawn_means(self) -> np.ndarray:
        """Pooled means of seeded random subsets (row 0) and of their complements (row 1)."""
        rng = np.random.default_rng(SEED)
        totals = np.zeros((DRAWS, 2))
        columns = np.column_stack([self.sums, self.sizes])
        for start in range(0, len(columns), 8):  # one random byte flips eight conversations
            table = np.column_stack([_subset_sums(c) for c in columns[start : start + 8].T])
            totals += table.take(rng.integers(len(table), size=DRAWS), axis=0)
        both = np.stack([totals, columns.sum(axis=0) - totals])
        return both[..., 0] / np.maximum(both[..., 1], 1)


def _subset_sums(values: np.ndarray, *, ordered: bool = False) -> np.ndarray:
    sums = np.zeros(1)
    for value in values:
        sums = np.concatenate([sums, sums + value])
        if ordered:
            sums.sort(kind="stable")  # two sorted runs, so this is a merge
    return sums


def _count_at_most_zero(values: np.ndarray) -> int:
    """Subsets whose sum is at most 0, by meeting in the middle: 2^(G/2) steps rather than 2^G."""
    half = len(values) // 2
    left, right = (_subset_sums(part, ordered=True) for part in (values[:half], values[half:]))
    return int(np.searchsorted(right, TIE / 2 - left[::-1], side="right").sum())
