"""What the shelves and the arms of A/B tests have earned, read from the sums."""

import math
from collections.abc import Mapping, Sequence
from datetime import date

from pydantic import BaseModel, Field

from endcap.live.attribution.format_1 import OUTCOMES, Format1Sets
from endcap.live.attribution.totals import WHOLE_SHOP, by_subject, day_table, days_until, experiment_table
from endcap.pipeline.arms import Arm
from endcap.stores.base import Store
from endcap.verdict import ArmTotals, Verdict, judge

Z = 1.959964  # for 95% intervals
DIGITS = 6  # of money, to hide the error of summing floats

Metrics = Mapping[str, float]


class Sales(BaseModel):
    purchases: int = Field(description="Purchase events, less those that were refunded in full.")
    revenue: float = Field(description="Price times quantity, less refunds.")


class ShelfCounts(Sales):
    lists: int
    impressions: int
    clicks: int


class ShopDay(Sales):
    date: date


class ShelfDay(ShelfCounts):
    date: date


class ShelfResult(ShelfCounts):
    name: str = Field(description="The scenario or, for lists without one, the route.")
    purchase_share: float | None = Field(description="Of all the shop's purchases.")
    revenue_share: float | None = Field(description="Of all the shop's revenue.")
    days: list[ShelfDay]


class Results(Sales):
    """`purchases`, `revenue` and `days` are the whole shop's, credited to a shelf or not."""

    since: date
    until: date
    credited_revenue: float
    credited_share: float | None
    shelves: list[ShelfResult]
    days: list[ShopDay]


class Rate(BaseModel):
    """With its 95% Wilson interval."""

    rate: float
    low: float
    high: float


class ArmResult(Sales):
    arm: str
    share: float
    people: int = Field(description="Who were shown a list.")
    clicked: int = Field(description="People with any sign of interest that carried a list's `request_id`.")
    purchased: int = Field(description="People who bought anything after their first list.")
    click_rate: Rate | None
    purchase_rate: Rate | None
    revenue_per_person: float | None
    problem: str | None = Field(default=None, description="Why its people get the default list for now.")


class ExperimentResult(BaseModel):
    experiment: str
    arms: list[ArmResult]
    verdict: Verdict


async def shelf_results(store: Store, until: date, days: int) -> Results:
    dates = days_until(until, days)
    tables = list(map(by_subject, await store.read_sums(list(map(day_table, dates)))))
    shop_days = [table.get(WHOLE_SHOP, {}) for table in tables]
    shop = _sum(Sales, shop_days)
    shelves = []
    for name in {name for table in tables for name in table} - {WHOLE_SHOP}:
        shelf_days = [table.get(name, {}) for table in tables]
        total = _sum(ShelfCounts, shelf_days)
        if not any(total.values()):
            continue
        shelf = {
            "name": name,
            "purchase_share": _share(total["purchases"], shop["purchases"]),
            "revenue_share": _share(total["revenue"], shop["revenue"]),
            "days": _by_day(ShelfCounts, dates, shelf_days),
        }
        shelves.append(ShelfResult.model_validate(shelf | total))
    shelves.sort(key=lambda shelf: (-shelf.revenue, -shelf.lists, shelf.name))
    credited = round(sum(shelf.revenue for shelf in shelves), DIGITS)
    results = {
        "since": dates[0],
        "until": until,
        "credited_revenue": credited,
        "credited_share": _share(credited, shop["revenue"]),
        "shelves": shelves,
        "days": _by_day(Sales, dates, shop_days),
    }
    return Results.model_validate(results | shop)


async def experiment_result(store: Store, experiment: str, arms: Mapping[str, Arm]) -> ExperimentResult:
    """People are what is split and what is counted. Rates of lists would get intervals that are too narrow."""
    (table,) = await store.read_sums([experiment_table(experiment)])
    metrics_by_arm = by_subject(table)
    format_1 = Format1Sets(store)
    total_weight = sum(arm.weight for arm in arms.values())
    results = []
    totals = []
    for name, arm in arms.items():
        metrics = metrics_by_arm.get(name, {})
        people, clicked, purchased = [
            int(metrics.get(outcome, 0)) + await format_1.size(experiment, name, outcome) for outcome in OUTCOMES
        ]
        sales = _sum(Sales, [metrics])
        result = ArmResult(
            arm=name,
            share=arm.weight / total_weight,
            people=people,
            clicked=clicked,
            purchased=purchased,
            click_rate=wilson(clicked, people),
            purchase_rate=wilson(purchased, people),
            purchases=int(sales["purchases"]),
            revenue=sales["revenue"],
            revenue_per_person=_share(sales["revenue"], people),
        )
        results.append(result)
        squares = max(metrics.get("revenue_squares", 0), 0)
        totals.append(ArmTotals(name, arm.weight, people, min(purchased, people), result.revenue, squares))
    return ExperimentResult(experiment=experiment, arms=results, verdict=judge(totals))


def wilson(successes: int, trials: int) -> Rate | None:
    if not trials:
        return None
    rate = min(successes / trials, 1)
    centre = rate + Z**2 / (2 * trials)
    spread = Z * math.sqrt(rate * (1 - rate) / trials + Z**2 / (4 * trials**2))
    scale = 1 + Z**2 / trials
    return Rate(rate=rate, low=max(0, (centre - spread) / scale), high=min(1, (centre + spread) / scale))


def _sum(model: type[BaseModel], days: Sequence[Metrics]) -> dict[str, float]:
    """Each of the model's fields, over the days."""
    return {name: round(sum(day.get(name, 0) for day in days), DIGITS) for name in model.model_fields}


def _by_day(model: type[BaseModel], dates: Sequence[date], days: Sequence[Metrics]) -> list[dict[str, object]]:
    return [{"date": day, **_sum(model, [metrics])} for day, metrics in zip(dates, days, strict=True)]


def _share(part: float, whole: float) -> float | None:
    return part / whole if whole > 0 else None
