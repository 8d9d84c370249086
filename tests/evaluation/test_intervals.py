from random import Random

import pytest
from scipy import stats

from foresight.evaluation.intervals import estimate


def test_equal_clusters_give_the_t_interval_of_their_means():
    rng = Random(0)
    clusters = [[rng.gauss(centre, 1) for _ in range(4)] for centre in range(9)]
    found = estimate([v for values in clusters for v in values], [i for i in range(9) for _ in range(4)], False)
    truth = stats.ttest_1samp([sum(values) / 4 for values in clusters], 0).confidence_interval()
    assert (found.low, found.high) == pytest.approx(tuple(truth))


@pytest.mark.parametrize("wins", [0, 40, 1400, 2000])
def test_independent_games_give_wilsons_interval(wins):
    found = estimate([1] * wins + [0] * (2000 - wins), range(2000), True)
    truth = stats.binomtest(wins, 2000).proportion_ci(method="wilson")
    assert (found.low, found.high) == pytest.approx(tuple(truth), abs=5e-5)


def test_a_clustered_rate_is_covered_about_95_times_in_100():
    rng, covered = Random(0), 0
    for _ in range(600):
        chances = [rng.betavariate(0.6, 1.4) for _ in range(40)]  # their mean is 0.3
        found = estimate([rng.random() < p for p in chances * 5], list(range(40)) * 5, True)
        covered += found.low <= 0.3 <= found.high
    assert 0.93 <= covered / 600 <= 0.98


def test_one_cluster_has_no_interval():
    assert estimate([0, 1], "aa", True).low is None
