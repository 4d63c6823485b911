"""A made-up shop with a planted pattern: each customer keeps to one aisle and walks along it."""

import random

from harness import write_csv
from rich.progress import Progress

from endcap.home import Home
from endcap_training.build import Plan
from endcap_training.reading import read_dataset
from endcap_training.train import train

AISLES = ["camping", "coffee", "garden", "music"]
SHELF, CUSTOMERS, WALK = 50, 60, 12  # items and customers an aisle, and items a customer
HITS = [f"hit-{number}" for number in range(5)]
START = 1_700_000_000


def walk(aisle, customer, length=WALK):
    return [f"{aisle}-{(customer * 7 + step) % SHELF}" for step in range(length)]


def next_step(aisle, customer):
    return walk(aisle, customer, WALK + 1)[-1]


def events():
    """Customer `coffee7` takes three of the hits that everyone likes, then `walk("coffee", 7)`."""
    lot = random.Random(0)
    return [
        {"user_id": f"{aisle}{customer}", "item_id": item, "timestamp": START + step * 3600 + customer * 7 + number}
        for number, aisle in enumerate(AISLES)
        for customer in range(CUSTOMERS)
        for step, item in enumerate([*lot.sample(HITS, 3), *walk(aisle, customer)])
    ]


def items():
    shelved = [
        {
            "item_id": f"{aisle}-{number}",
            "title": f"{aisle} thing {number}",
            "aisle": aisle,
            "brand": f"brand {number % 5}",
            "price": number + 0.5,
            "tags": "sale|small" if number % 10 == 0 else "small" if number % 2 else "",
        }
        for aisle in AISLES
        for number in range(SHELF)
    ]
    return shelved + [{"item_id": hit, "title": hit, "aisle": "front", "price": 100} for hit in HITS]


def trained(folder, events=(), items=(), models=None, store_url=None, **plan):
    """Train in this process, which has imported torch already. Returns the folder to give as `--dir`."""
    folder.mkdir(parents=True, exist_ok=True)
    logs = [write_csv(folder / "events.csv", events)] if events else []
    catalogue = write_csv(folder / "items.csv", items) if items else None
    saved = catalogue.stat().st_mtime if catalogue else 0
    train(Home(folder), read_dataset(logs, catalogue), Plan(models, **plan), Progress(disable=True), store_url, saved)
    return folder
