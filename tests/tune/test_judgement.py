"""How the tuner chooses, compares and believes, on made-up numbers."""

import math

import numpy as np
import pytest

from stratir._tune.agreement import disagreement, tolerance_for
from stratir._tune.search import Search
from stratir._tune.timing import is_surely_faster


def test_the_search_nears_the_best_of_15625_points_in_50_trials():
    options, ideal = [1, 2, 4, 8, 16], {"a": 16, "b": 1, "c": 8, "d": 4, "e": 4, "f": 2}

    def speed(choices):
        return math.prod(0.9 ** abs(math.log2(choices.get(name, 4) / value)) for name, value in ideal.items())

    search, noise, best = Search([(name, options, 4) for name in ideal]), np.random.default_rng(0), 0
    for _ in range(50):
        choices = search.propose()
        search.observe(choices, speed(choices) / speed({}) * noise.normal(1, 0.02))
        best = max(best, speed(choices))
    assert best > 0.89 > speed({})


def test_a_small_space_is_tried_whole_and_once():
    search = Search([("a", [1, 2, 3], 1), ("b", [0, 1], 0)])
    proposed = [tuple(sorted(choices.items())) for choices in iter(search.propose, None)]
    assert len(proposed) == len(set(proposed)) == 5


@pytest.mark.parametrize(("gain", "least", "most"), [(0.97, 0, 0.002), (1, 0, 0.01), (1.2, 0.9, 1)])
def test_noise_seldom_wins_and_a_real_gain_does(gain, least, most):
    noise = np.random.default_rng(0)

    def times():
        return list(1 + noise.exponential(0.05, 21) + (noise.random(21) < 0.1))

    assert least <= np.mean([is_surely_faster([time / gain for time in times()], times()) for _ in range(1000)]) <= most


def test_a_reordered_sum_agrees_and_a_dropped_term_does_not():
    terms = np.random.default_rng(0).uniform(-1, 1, (500, 4096)).astype("float32")
    in_order, tolerance = {"S": terms.cumsum(1)[:, -1]}, tolerance_for("float32", 4096)
    assert disagreement({"S": terms.sum(1)}, in_order, tolerance) is None
    assert "S[" in disagreement({"S": terms[:, 1:].sum(1)}, in_order, tolerance)


@pytest.mark.parametrize(
    ("got", "expected", "agrees"),
    [
        ([np.nan, np.inf, 1.0], [np.nan, np.inf, 1.0], True),
        ([np.nan, 1.0], [2.0, 1.0], False),
        ([-3e38, -3e38, -3e38, 2.0], [-3e38, -3e38, -3e38, 1.0], False),
        ([1e-9, 2e-9], [1e-9, 3e-9], False),
        ([1, 2], [1, 3], False),
        (1.0, 1.0000001, True),
        (1.0, 2.0, False),
        ([], [], True),
    ],
)
def test_special_values_hide_no_fault(got, expected, agrees):
    assert (disagreement({"Y": np.array(got)}, {"Y": np.array(expected)}, 3e-4) is None) == agrees
