"""Writes a made-up shop of any size: items.csv, a year of events.csv, and the events after those in later.csv.

    python -m benchmarks.scale.generated FOLDER --scale 1

Scale 1 is a million items, two million users and 30 million events. Items, aisles and users are all long-tailed. A user
has a few favourite aisles and a style, and shops in visits: each event is near the one before, or a new start in the
visit's aisle, or in the aisle that goes with it, or whatever is selling. Items come out through the year, and fade.
"""

import argparse
import math
from dataclasses import dataclass
from pathlib import Path

import duckdb
import numpy as np

from endcap.arrays import Floats, Ints

ITEMS, USERS, EVENTS = 1_000_000, 2_000_000, 30_000_000
START, YEAR, MONTHS = 1_735_689_600, 365 * 24 * 3600, 12
AISLE, DEPARTMENT = 500, 20  # the usual number of items in an aisle, and of aisles in a department
LATER = 0.01  # as many events again, to test on
MOVES = {"near": 0.45, "aisle": 0.3, "partner": 0.1, "anything": 0.15}


@dataclass
class Shop:
    """Items lie on a line, aisle after aisle, and within an aisle by style. Their ids don't tell."""

    random: np.random.Generator
    size: int

    def __post_init__(self) -> None:
        random, aisles = self.random, max(self.size // AISLE, 2)
        widths = random.lognormal(0, 0.8, aisles)
        self.widths = 1 + random.multinomial(self.size - aisles, widths / widths.sum())
        self.starts, self.aisle = self.widths.cumsum() - self.widths, np.repeat(np.arange(aisles), self.widths)
        self.partner = self.beside(np.arange(aisles))
        appeal = random.lognormal(0, 1.7, self.size) * random.lognormal(0, 0.7, aisles)[self.aisle]
        age = np.arange(MONTHS)[:, None] - random.integers(-2 * MONTHS, MONTHS, self.size)
        self._demand = np.append(0, (appeal * np.where(age < 0, 1e-6, 1 + 3 * 0.6 ** age.clip(0))).cumsum())

    def beside(self, aisles: Ints) -> Ints:
        """An aisle of the same department."""
        return (aisles - aisles % DEPARTMENT + self.random.integers(DEPARTMENT, size=aisles.shape)) % len(self.widths)

    def draw(self, month: Ints, low: Ints | int, high: Ints | int) -> Ints:
        """An item from each stretch of the line, by that month's demand."""
        shift = month * self.size
        points = self.random.uniform(self._demand[shift + low], self._demand[shift + high])
        order = points.argsort()  # a search in order stays in the cache
        items = np.empty_like(order)
        items[order] = self._demand.searchsorted(points[order], "right") - 1
        return (items - shift).clip(low, high - 1)

    def around(self, month: Ints, aisle: Ints, style: Floats, reach: float) -> Ints:
        start, width = self.starts[aisle], self.widths[aisle]
        reaches = reach * self.random.exponential(size=len(aisle))
        low, high = np.floor((style - reaches).clip(0, 1) * width), np.ceil((style + reaches).clip(0, 1) * width)
        return self.draw(month, start + low.astype(int), start + high.astype(int))

    def style(self, items: Ints) -> Floats:
        return (items - self.starts[self.aisle[items]] + 0.5) / self.widths[self.aisle[items]]


def events_of(shop: Shop, users: int, events: int) -> dict[str, Ints]:
    random = shop.random
    activity = random.lognormal(0, 1.1, users)
    user = np.repeat(np.arange(users), 1 + random.multinomial(events - users, activity / activity.sum()))
    opens = (np.diff(user, prepend=-1) > 0) | (random.random(events) < 0.25)
    firsts, visit = np.flatnonzero(opens), opens.cumsum() - 1
    place, visitor = np.arange(events) - firsts[visit], user[firsts]

    stay = random.random(users)  # the share of the year between a user's joining and leaving
    moment = (random.random(users) * (1 - stay))[visitor] + stay[visitor] * random.random(len(firsts))
    pauses = random.integers(5, 180, events).cumsum()
    time = START + (moment * YEAR).astype(int)[visit] + pauses - pauses[firsts][visit]

    tastes = shop.aisle[shop.draw(random.integers(MONTHS, size=users * 6), 0, shop.size)].reshape(users, 6)
    tastes[:, 1::2] = shop.beside(tastes[:, ::2])
    aisle = tastes[visitor, random.geometric(0.4, len(firsts)).clip(max=6) - 1][visit]
    month, style = (moment * MONTHS).astype(int)[visit], random.random(users)[user]
    move = random.choice(len(MOVES), events, p=list(MOVES.values()))
    near, partner, anything = (move == list(MOVES).index(name) for name in ("near", "partner", "anything"))

    item = shop.around(month, np.where(partner, shop.partner[aisle], aisle), style, 0.25)
    item[anything] = shop.draw(month[anything], 0, shop.size)
    near = np.flatnonzero(near & ~opens)
    near = near[place[near].argsort(kind="stable")]
    for rows in np.split(near, np.flatnonzero(np.diff(place[near])) + 1):
        item[rows] = shop.around(month[rows], shop.aisle[item[rows - 1]], shop.style(item[rows - 1]), 0.08)
    return {"user": user, "item": item, "time": time, "chance": random.integers(100, size=events, dtype=np.int8)}


def items_of(shop: Shop) -> dict[str, Ints | Floats]:
    """The attributes follow the aisle closely, and the style loosely."""
    random, aisle = shop.random, shop.aisle
    style = (shop.style(np.arange(shop.size)) + random.normal(0, 0.15, shop.size)).clip(0, 0.999)
    return {
        "aisle": aisle,
        "brand": aisle // DEPARTMENT * 40 + (style * 40).astype(int),
        "price": random.lognormal(3, 1, len(shop.widths))[aisle] * random.lognormal(style, 0.3),
        "colour": random.geometric(0.15, shop.size) % 30,
        "word": random.zipf(1.3, shop.size) % 50_000,
    }


def generate(folder: Path, scale: float, items: int | None = None, seed: int = 0) -> None:
    shop = Shop(np.random.default_rng(seed), items or round(ITEMS * scale))
    ids = shop.random.permutation(shop.size)
    parts = math.ceil(scale)  # so that memory doesn't grow with the scale
    users, count = (round(total * scale / parts * (1 + LATER)) for total in (USERS, EVENTS))
    folder.mkdir(parents=True, exist_ok=True)
    with duckdb.connect() as database:
        database.execute("CREATE TABLE events (user INTEGER, item INTEGER, time BIGINT, chance TINYINT)")
        for part in range(parts):
            events = events_of(shop, users, count)
            database.register("part", events | {"user": part * users + events["user"], "item": ids[events["item"]]})
            database.execute("INSERT INTO events FROM part")
        (cut,) = database.execute("SELECT quantile_cont(time, ?) FROM events", [1 / (1 + LATER)]).fetchall()[0]
        database.register("items", items_of(shop) | {"item": ids})
        for name, when in {"events.csv": f"time <= {cut}", "later.csv": f"time > {cut}"}.items():
            database.sql(f"""
                SELECT 'user-' || user AS user_id, 'SKU' || item AS item_id, time AS timestamp,
                       if(chance < 8, 'purchase', if(chance < 20, 'cart', 'view')) AS event_type
                FROM events WHERE {when} ORDER BY time, user, item""").write_csv(str(folder / name))
        database.sql(f"""
            SELECT 'SKU' || item AS item_id, concat_ws(' ', 'B' || brand, 'W' || word, 'A' || aisle, item) AS title,
                   'D' || aisle // {DEPARTMENT} AS department, 'A' || aisle AS category, 'B' || brand AS brand,
                   'C' || colour AS colour, round(price, 2) AS price
            FROM items ORDER BY item""").write_csv(str(folder / "items.csv"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--items", type=int, help="if they shouldn't go by the scale")
    parser.add_argument("--seed", type=int, default=0)
    generate(**vars(parser.parse_args()))
