"""A made-up shop with a planted pattern: each customer keeps to one aisle and walks along it."""

import random

from endcap.release.repository import open_repository
from endcap_training.config import TrainConfig
from endcap_training.jobs.train import read_inputs, train
from endcap_training.reading import ReadOptions
from harness import write_csv

AISLES = ["camping", "coffee", "garden", "music"]
SHELF, CUSTOMERS, WALK = 50, 60, 12  # items and customers an aisle, and items a customer
HITS = [f"hit-{number}" for number in range(5)]
START = 1_700_000_000


def walk(aisle, customer, length=WALK):
    return [f"{aisle}-{(customer * 7 + step) % SHELF}" for step in range(length)]


def next_step(aisle, customer):
    return walk(aisle, customer, WALK + 1)[-1]


def events():
    """Customer `coffee7` takes three of the hits that everyone likes and four other coffees, then their walk."""
    rng = random.Random(0)

    def history(aisle, customer):
        browsed = rng.sample(HITS, 3) + rng.sample(walk(aisle, customer, SHELF)[WALK + 1 :], 4)
        return rng.sample(browsed, len(browsed)) + walk(aisle, customer)

    return [
        {"user_id": f"{aisle}{customer}", "item_id": item, "timestamp": START + step * 3600 + customer * 7 + number}
        for number, aisle in enumerate(AISLES)
        for customer in range(CUSTOMERS)
        for step, item in enumerate(history(aisle, customer))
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


def retrained(folder, store_url, events=(), items=None, models=("popular",), force=True, **config):
    """Train on files in this process, which has imported torch already. Returns the new release's id."""
    repository = open_repository(folder)
    dataset, saved = read_inputs(repository, events, items, None, ReadOptions())
    return train(repository, dataset, TrainConfig(models, **config), None, store_url, saved, force).id


def trained(folder, events=(), items=(), models=None, store_url=None, **config):
    """Train on rows. Returns the folder to give as `--dir`."""
    folder.mkdir(parents=True, exist_ok=True)
    logs = [write_csv(folder / "events.csv", events)] if events else []
    retrained(folder, store_url, logs, write_csv(folder / "items.csv", items) if items else None, models, **config)
    return folder
