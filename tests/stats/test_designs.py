import numpy as np
import pytest

from amb_plugin.stats.curve import Curve, area_difference, tokens_to_match
from amb_plugin.stats.factorial import main_effects, reader_share, simple_effects

CLUSTERS = [f"{g:02}" for g in range(12) for _ in range(10)]
TOKENS = np.array([1000.0, 2000, 4000, 8000])


def noise(rng, spread=0.1):
    return np.repeat(rng.normal(0, spread / 3, 12), 10) + rng.normal(0, spread, 120)


def line(tokens, level=0.0, rng=None):
    """A curve that gains 0.1 for each doubling, from 0.4 + level at 1,000 tokens."""
    means = 0.4 + level + 0.1 * np.log2(tokens / 1000)
    return Curve(
        tokens, np.array([mean + (noise(rng) if rng else np.zeros(120)) for mean in means])
    )


def test_a_planted_reader_effect_is_recovered_and_covered():
    rng = np.random.default_rng(0)
    truth = {"memory": 0.03, "reader": 0.09, "interaction": 0.0}
    levels = {"B1": 0.5, "A1": 0.53, "B2": 0.59, "A2": 0.62}
    trials = [
        main_effects({c: level + noise(rng) for c, level in levels.items()}, CLUSTERS)
        for _ in range(150)
    ]
    for name, value in truth.items():
        assert np.mean([t[name].delta for t in trials]) == pytest.approx(value, abs=0.006)
        assert (
            0.9 <= np.mean([t[name].ci95[0] <= value <= t[name].ci95[1] for t in trials]) <= 0.995
        )
    assert trials[0]["gap"].delta == pytest.approx(
        trials[0]["memory"].delta + trials[0]["reader"].delta
    )
    assert np.mean([reader_share(t) for t in trials]) == pytest.approx(0.75, abs=0.05)


def test_no_share_is_given_of_a_gap_that_may_be_zero():
    rng = np.random.default_rng(1)
    assert (
        reader_share(
            main_effects({cell: noise(rng) for cell in ("A1", "B1", "A2", "B2")}, CLUSTERS)
        )
        is None
    )


def test_three_cells_give_two_simple_effects():
    cells = {"A1": np.ones(120), "B1": np.zeros(120), "A2": np.full(120, 0.25)}
    assert {k: v.delta for k, v in simple_effects(cells, CLUSTERS).items()} == {
        ("A1", "B1"): 1,
        ("A2", "A1"): -0.75,
    }


def test_area_is_the_mean_gap_over_the_shared_range():
    bent = Curve(np.array([1500.0, 3000, 20000]), np.array([[0.2] * 120, [0.7] * 120, [0.6] * 120]))
    area = area_difference(line(TOKENS), bent, CLUSTERS)
    x = np.linspace(np.log(1500), np.log(8000), 100_001)
    gaps = 0.4 + 0.1 * np.log2(np.exp(x) / 1000) - np.interp(x, bent.x, [0.2, 0.7, 0.6])
    assert (area.from_tokens, area.to_tokens) == pytest.approx((1500, 8000))
    assert area.difference.delta == pytest.approx(gaps.mean(), abs=1e-5)
    assert area_difference(line(TOKENS), line(TOKENS * 10), CLUSTERS) is None


def test_tokens_to_match_interpolates_and_never_extrapolates():
    matches = [
        tokens_to_match(line(TOKENS), np.full(120, level), CLUSTERS) for level in (0.55, 0.1, 0.9)
    ]
    assert (matches[0].tokens, matches[0].no_worse_from) == pytest.approx((2000 * 2**0.5, 4000))
    assert (matches[1].tokens, matches[1].at_smallest, matches[1].span) == (
        pytest.approx(1000),
        True,
        None,
    )
    assert (matches[2].tokens, matches[2].no_worse_from) == (None, None)


def test_area_and_match_intervals_cover_the_truth():
    rng = np.random.default_rng(2)
    areas = [
        area_difference(line(TOKENS, 0.05, rng), line(TOKENS, 0, rng), CLUSTERS).difference.ci95
        for _ in range(150)
    ]
    spans = [
        tokens_to_match(line(TOKENS, 0, rng), 0.55 + noise(rng), CLUSTERS).span for _ in range(150)
    ]
    assert 0.9 <= np.mean([low <= 0.05 <= high for low, high in areas]) <= 0.995
    assert 0.9 <= np.mean([low <= 2000 * 2**0.5 <= high for low, high in spans]) <= 0.995
