import numpy as np
import pytest
from sklearn import metrics

from earmark.evaluation import statistics


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_share_by_class_is_balanced_accuracy(rng):
    truth = rng.choice(3, 300, p=[0.8, 0.15, 0.05])
    said = np.where(rng.random(300) < 0.6, truth, 0)
    figure = statistics.share(said == truth, range(300), truth.tolist())
    assert figure.value == pytest.approx(metrics.balanced_accuracy_score(truth, said))
    assert figure.low < figure.value < figure.high


def test_intervals_count_speakers_and_not_clips():
    hits = np.repeat([0, 1] * 10, 20)
    apart, together = (statistics.share(hits, owners) for owners in (range(400), np.arange(400) // 20))
    assert apart.high - apart.low == pytest.approx(2 * 1.96 * 0.5 / 400**0.5, rel=0.2)
    assert together.high - together.low == pytest.approx(2 * 1.96 * 0.5 / 20**0.5, rel=0.2)


def test_weighted_statistics_equal_those_of_repeated_cases(rng):
    true, weights = rng.random(200) < 0.4, rng.integers(4, size=200)
    scores = true + rng.normal(size=200)
    many_true, many_scores = true.repeat(weights), scores.repeat(weights)
    assert statistics.correlation(scores, true, weights) == pytest.approx(np.corrcoef(many_scores, many_true)[0, 1])
    assert statistics.f1(scores > 0.5, true, weights) == pytest.approx(metrics.f1_score(many_true, many_scores > 0.5))
    accepted, found, _ = metrics.roc_curve(many_true, many_scores, drop_intermediate=False)
    crossing = accepted[np.abs(1 - found - accepted).argmin()]
    assert statistics.equal_error_rate(scores, true, weights) == pytest.approx(crossing, abs=0.01)


@pytest.mark.parametrize("overconfidence", [0, 0.2])
def test_calibration_error_is_the_gap_between_promise_and_outcome(rng, overconfidence):
    confidence = rng.uniform(0.3, 1, 40_000)
    right = rng.random(40_000) < confidence - overconfidence
    assert statistics.calibration_error(confidence, right, np.ones(40_000)) == pytest.approx(overconfidence, abs=0.01)


@pytest.mark.parametrize(("hit", "interval"), [(0, (0, 0.278)), (1, (0.722, 1))])
def test_ten_speakers_who_agree_leave_wilsons_interval(hit, interval):
    figure = statistics.share([hit] * 50, np.arange(50) // 5)
    assert (figure.value, figure.low, figure.high) == pytest.approx((hit, *interval), abs=0.001)


def test_one_speaker_proves_little():
    figure = statistics.share([0, 1] * 20, ["only"] * 40)
    assert (figure.low, figure.high) == pytest.approx((0.055, 0.945), abs=0.001)
