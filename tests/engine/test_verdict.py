"""A/B verdicts, on simulated shops whose tests are looked at every day."""

import numpy as np
import pytest

from endcap.verdict import ArmTotals, judge

TESTS = 200
DAYS = 30


def daily_verdicts(seed, weights=(1, 1), lifts=None, visitors=2000, rate=0.03, skew=1.0, prices=True, returning=False):
    """Orders are log-normal. A lift multiplies an arm's chance of buying. `returning` visitors come every day."""
    rng = np.random.default_rng(seed)
    shares = np.array(weights) / sum(weights)
    arrivals = rng.multinomial(visitors, shares, size=DAYS)
    people = np.tile(arrivals[0], (DAYS, 1)) if returning else arrivals.cumsum(axis=0)
    arms = []
    for number, lift in enumerate(lifts or [1] * len(weights)):
        if returning:
            keenness = rng.exponential(rate * lift, people[0, number])
            bought = rng.random((DAYS, len(keenness))) < keenness
            orders = np.zeros(bought.shape)
            orders[bought] = rng.lognormal(3.5, skew, bought.sum())
            spent = orders.cumsum(axis=0)  # days by people
            buyers = (spent > 0).sum(axis=1)
            sums = [(spent**power).sum(axis=1) for power in (1, 2)]
        else:
            buyers = rng.binomial(arrivals[:, number], rate * lift).cumsum()
            spent = np.append(0, rng.lognormal(3.5, skew, buyers[-1]) * prices)
            sums = [(spent**power).cumsum()[buyers] for power in (1, 2)]
        days = zip(*(column.tolist() for column in (people[:, number], buyers, *sums)), strict=True)
        arms.append([ArmTotals(f"arm{number}", weights[number], *day) for day in days])
    return [judge(day) for day in zip(*arms, strict=True)]


def ever_called(verdicts):
    return any(arm.standing in {"ahead", "behind"} for verdict in verdicts for arm in verdict.arms)


@pytest.mark.parametrize(
    "traffic",
    [
        {},
        {"skew": 2.0, "weights": (19, 1)},
        {"visitors": 100, "rate": 0.02},
        {"weights": (4, 1, 1, 1, 1)},
        {"prices": False, "weights": (1, 9)},
        {"returning": True, "visitors": 500, "rate": 0.1},
    ],
    ids=["even", "very skewed and uneven", "few buyers", "five arms", "no prices", "returning buyers"],
)
def test_identical_arms_looked_at_daily_are_seldom_called_different(traffic):
    tests = [daily_verdicts(seed, **traffic) for seed in range(TESTS)]
    assert sum(map(ever_called, tests)) <= 0.05 * TESTS
    assert sum(any(verdict.warnings for verdict in verdicts) for verdicts in tests) <= 1


@pytest.mark.parametrize(
    ("traffic", "leader"),
    [
        ({"lifts": (1, 1.4)}, "arm1"),
        ({"lifts": (1, 0.4), "weights": (9, 1)}, "arm0"),
        ({"lifts": (1, 1, 1.6), "weights": (1, 1, 1)}, "arm2"),
        ({"lifts": (1, 1.25), "prices": False}, "arm1"),
    ],
)
def test_a_planted_lift_is_found(traffic, leader):
    last_leaders = [daily_verdicts(seed, **traffic)[-1].leader for seed in range(30)]
    assert last_leaders.count(leader) >= 27
    assert set(last_leaders) <= {leader, None}


def test_the_interval_holds_the_true_difference_on_every_day():
    truth = 0.4 * 0.03 * np.exp(3.5 + 1 / 2)
    missed = 0
    for seed in range(60):
        differences = [verdict.arms[1].difference for verdict in daily_verdicts(seed, lifts=(1, 1.4))]
        missed += any(not difference.low <= truth <= difference.high for difference in differences)
    assert missed <= 3


def arm(name, buyers, people=10_000, price=50.0, weight=1):
    return ArmTotals(name, weight, people, buyers, buyers * price, buyers * price**2)


def test_the_figures_are_those_worked_by_hand():
    verdict = judge([arm("varied", 500), arm("control", 300)])
    varied, control = verdict.arms
    assert (verdict.control, verdict.leader, verdict.measure) == ("control", "varied", "revenue")
    assert (varied.per_person, control.per_person, control.difference) == (2.5, 1.5, None)
    # sqrt(1.125 * ln(9 / 0.05^2)) = 3.0352 standard errors of 50 * sqrt(0.04 * 0.96 / 5000) = 0.13856
    assert varied.difference.model_dump() == pytest.approx({"estimate": 1, "low": 0.5794, "high": 1.4206}, abs=1e-4)


@pytest.mark.parametrize(
    ("arms", "leader", "text"),
    [
        ([arm("a", 0, people=0), arm("b", 0, people=0)], None, "It is too early to tell: too few people have bought."),
        ([arm("a", 4, 6015), arm("b", 8, 5985)], None, "It is too early to tell: too few people have bought."),
        (
            [arm("a", 9), arm("b", 0, 0, weight=0)],
            None,
            "Only one arm gets any people, so there is nothing to compare.",
        ),
        ([arm("a", 100), arm("b", 0)], "a", "“a” leads “b” in revenue for each person."),
        ([arm("a", 300, price=0), arm("b", 500, price=0)], "b", "“b” leads “a” in the share of people who buy."),
        (
            [arm("a", 300), arm("b", 330)],
            None,
            "It is too early to tell: the difference in revenue for each person could still be chance.",
        ),
        (
            [arm("a", 300), arm("b", 100), arm("c", 310)],
            None,
            "“a” leads “b” in revenue for each person. It is too early to tell for “c”.",
        ),
        (
            [arm("a", 300), arm("b", 500), arm("c", 510)],
            "c",
            "“c” and “b” lead “a” in revenue for each person. "
            "“c” is highest so far, but each is tested only against the control.",
        ),
    ],
)
def test_the_verdict_is_put_in_words(arms, leader, text):
    verdict = judge(arms)
    assert (verdict.leader, verdict.text, verdict.warnings) == (leader, text, [])


def test_one_huge_order_or_a_rounding_error_decides_nothing():
    usual = arm("b", 30, people=1000)
    lucky = usual._replace(revenue=usual.revenue + 1e6, revenue_squares=usual.revenue_squares + 1e12)
    assert judge([arm("a", 3000, people=100_000), lucky]).leader is None
    assert judge([arm("a", 999, 999, price=0.3), arm("b", 999, 999, price=0.1 + 0.2)]).leader is None


def test_sizes_that_dont_match_the_weights_are_warned_of():
    assert judge([arm("a", 0, 90_100, weight=9), arm("b", 0, 9_900)]).warnings == []
    [uneven] = judge([arm("a", 0, 91_000, weight=9), arm("b", 0, 9_000)]).warnings
    assert "“b” has 9,000 people where about 10,000 were due" in uneven
    [stopped] = judge([arm("a", 0), arm("b", 0, weight=0)]).warnings
    assert "“b” has people but a weight of 0" in stopped
