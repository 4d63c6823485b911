"""Which arm of an A/B test leads, judged so that looking every day raises no more false alarms than looking once.

The intervals are normal-mixture confidence sequences (Robbins, 1970) with an estimated variance. The check of the arms'
sizes is a Dirichlet-multinomial likelihood ratio, which may be watched in the same way.
"""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

from pydantic import BaseModel, Field

FALSE_VERDICT_RATE = 0.05  # over a test's whole life and all of its arms
FALSE_WARNING_RATE = 0.001
MIN_BUYERS = 20  # of two even arms together; with fewer, a mean of skewed amounts is far from normal
MIXTURE_BUYERS = 100  # makes intervals tightest near 800 buyers, and about a fifth wider at 100 or 100,000
MIXTURE_PEOPLE = 100  # tunes the check of sizes to errors of a few percent

Measure = Literal["revenue", "buyers"]


class ArmTotals(NamedTuple):
    name: str
    weight: float
    people: int
    buyers: int
    revenue: float
    revenue_squares: float  # each person's whole revenue, squared, and summed over the people


class Difference(BaseModel):
    """An arm's figure for each person, less the control's, with an interval that holds however often it is read."""

    estimate: float
    low: float
    high: float


class ArmVerdict(BaseModel):
    arm: str
    per_person: float | None = Field(description="Revenue for each person, or the share who bought: see `measure`.")
    difference: Difference | None = Field(description="Null for the control, and while too few have bought.")
    standing: Literal["control", "ahead", "behind", "undecided"]


class Verdict(BaseModel):
    measure: Measure = Field(description="`buyers` where no purchase had a price.")
    control: str = Field(description="The arm of that name, or else the first.")
    leader: str | None = Field(description="The best arm that beats the control, or the control if it beats them all.")
    text: str
    warnings: list[str]
    arms: list[ArmVerdict]


def judge(arms: Sequence[ArmTotals]) -> Verdict:
    """Compare each of one or more arms with the control."""
    measure: Measure = "revenue"
    if any(arm.buyers for arm in arms) and not any(arm.revenue_squares for arm in arms):
        measure = "buyers"
        arms = [arm._replace(revenue=arm.buyers, revenue_squares=arm.buyers) for arm in arms]
    control = next((arm for arm in arms if arm.name == "control"), arms[0])
    challengers = [arm for arm in arms if arm is not control and (arm.weight or arm.people)]
    error_rate = FALSE_VERDICT_RATE / max(1, len(challengers))
    verdicts = {arm.name: _judge_arm(arm, control, error_rate) for arm in arms}
    leader, text = _conclude([verdicts[arm.name] for arm in challengers], control.name, measure)
    return Verdict(
        measure=measure,
        control=control.name,
        leader=leader,
        text=text,
        warnings=_check_sizes(arms),
        arms=list(verdicts.values()),
    )


def _judge_arm(arm: ArmTotals, control: ArmTotals, error_rate: float) -> ArmVerdict:
    per_person = arm.revenue / arm.people if arm.people else None
    if arm is control:
        return ArmVerdict(arm=arm.name, per_person=per_person, difference=None, standing="control")
    difference = _estimate_difference(arm, control, error_rate)
    verdict = ArmVerdict(arm=arm.name, per_person=per_person, difference=difference, standing="undecided")
    if difference and difference.low > 0:
        verdict.standing = "ahead"
    elif difference and difference.high < 0:
        verdict.standing = "behind"
    return verdict


def _estimate_difference(arm: ArmTotals, control: ArmTotals, error_rate: float) -> Difference | None:
    if not arm.people or not control.people:
        return None
    people = arm.people + control.people
    # Evidence grows with buyers and not with visitors, and an uneven split has only that of a smaller, even one.
    evenness = 4 * arm.people * control.people / people**2
    buyers = (arm.buyers + control.buyers) * evenness
    if buyers < MIN_BUYERS:
        return None

    # The pooled variance guards against a small arm that has yet to meet its big spenders, the separate ones against
    # a small arm that has just met one.
    pooled = _variance(people, arm.revenue + control.revenue, arm.revenue_squares + control.revenue_squares)
    pooled_error = math.sqrt(pooled / arm.people + pooled / control.people)
    separate_error = math.hypot(_standard_error(arm), _standard_error(control))
    growth = 1 + buyers / MIXTURE_BUYERS
    critical_value = math.sqrt((1 + MIXTURE_BUYERS / buyers) * math.log(growth / error_rate**2))
    margin = critical_value * max(pooled_error, separate_error)
    estimate = arm.revenue / arm.people - control.revenue / control.people
    return Difference(estimate=estimate, low=estimate - margin, high=estimate + margin)


def _variance(people: int, revenue: float, revenue_squares: float) -> float:
    mean_square = revenue_squares / people
    # The floor keeps rounding in running sums from passing for a difference where everyone spends the same.
    return max(mean_square - (revenue / people) ** 2, abs(mean_square) * 1e-9)


def _standard_error(arm: ArmTotals) -> float:
    return math.sqrt(_variance(arm.people, arm.revenue, arm.revenue_squares) / arm.people)


def _conclude(challengers: Sequence[ArmVerdict], control: str, measure: Measure) -> tuple[str | None, str]:
    """The leader, if there is one, and the verdict in words."""
    if not challengers:
        return None, "Only one arm gets any people, so there is nothing to compare."
    if not any(arm.difference for arm in challengers):
        return None, "It is too early to tell: too few people have bought."
    figure = "revenue for each person" if measure == "revenue" else "the share of people who buy"
    by_figure = sorted(challengers, key=lambda arm: arm.per_person or 0, reverse=True)
    ahead = [arm.arm for arm in by_figure if arm.standing == "ahead"]
    behind = [arm.arm for arm in by_figure if arm.standing == "behind"]
    undecided = [arm.arm for arm in by_figure if arm.standing == "undecided"]
    if not ahead and not behind:
        return None, f"It is too early to tell: the difference in {figure} could still be chance."

    sentences = []
    if ahead:
        sentences.append(f"{_join(ahead)} {'leads' if len(ahead) == 1 else 'lead'} {_join([control])} in {figure}.")
    if len(ahead) > 1:
        sentences.append(f"{_join(ahead[:1])} is highest so far, but each is tested only against the control.")
    if behind:
        sentences.append(f"{_join([control])} leads {_join(behind)} in {figure}.")
    if undecided:
        sentences.append(f"It is too early to tell for {_join(undecided)}.")
    text = " ".join(sentences)
    if ahead:
        return ahead[0], text
    return (None if undecided else control), text


def _join(names: Sequence[str]) -> str:
    *others, last = (f"“{name}”" for name in names)
    return f"{', '.join(others)} and {last}" if others else last


def _check_sizes(arms: Sequence[ArmTotals]) -> list[str]:
    """Warnings that people weren't split as the weights say, in which case the arms may differ for other reasons."""
    warnings = [
        f"{_join([arm.name])} has people but a weight of 0, so its figures cover a different time from the others'."
        for arm in arms
        if arm.people and not arm.weight
    ]
    running = [arm for arm in arms if arm.weight]
    people = sum(arm.people for arm in running)
    total_weight = sum(arm.weight for arm in running)
    shares = [arm.weight / total_weight for arm in running]
    log_ratio = math.lgamma(MIXTURE_PEOPLE) - math.lgamma(MIXTURE_PEOPLE + people)
    for arm, share in zip(running, shares, strict=True):
        if arm.people and share:
            prior = MIXTURE_PEOPLE * share
            log_ratio += math.lgamma(prior + arm.people) - math.lgamma(prior) - arm.people * math.log(share)
    if log_ratio > -math.log(FALSE_WARNING_RATE):
        sizes = "; ".join(
            f"{_join([arm.name])} has {arm.people:,} people where about {share * people:,.0f} were due"
            for arm, share in zip(running, shares, strict=True)
        )
        warnings.append(
            f"The arms' sizes don't match their weights: {sizes}. The weights were changed during the test, or some "
            "people aren't being counted. Don't rely on this verdict: find the cause and start a test with a new name."
        )
    return warnings
