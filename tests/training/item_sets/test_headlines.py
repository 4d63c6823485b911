"""A gift shop with titles and prices alone, whose customers buy by design and not by what a thing is."""

import operator
import random
from itertools import product

import pytest

from harness import serving

THINGS = ["night light", "puncture repair kit", "alarm clock", "storage tin", "tea towel", "mug", "bowl", "umbrella"]
DESIGNS = ["woodland", "polka dot", "dolly girl childrens", "vintage paisley"]
COLOURS = ["red", "green", "blue"]
ITEMS = {
    f"gift-{number}": {"thing": thing, "design": design, "title": f"{colour} {design} {thing}".upper(), "price": price}
    for number, (thing, design, colour) in enumerate(product(THINGS, DESIGNS, COLOURS))
    for price in [2.08 if colour != "blue" else 1.25 + DESIGNS.index(design)]
}
ITEMS["odd"] = {"thing": "doorstop", "design": "none", "title": "CAST IRON DOORSTOP", "price": 2.08}


@pytest.fixture(scope="module")
def gift_shop(trained):
    rng = random.Random(0)
    events = []
    for customer in range(300):
        liked = [item_id for item_id, item in ITEMS.items() if item["design"] in (DESIGNS[customer % 4], "none")]
        events += [{"user_id": customer, "item_id": item_id} for item_id in rng.sample(liked, 8)]
    items = [{"item_id": item_id, "title": item["title"], "price": item["price"]} for item_id, item in ITEMS.items()]
    with serving(trained(events, items, settings={"ex3": {"epochs": 1}})) as client:
        yield client


@pytest.mark.parametrize("options", [{}, {"size": 20, "overlap": 2}, {"boost": "price > 2 => 50"}], ids=str)
def test_every_headline_is_true_of_its_items(gift_shop, options):
    price_order = {"Lower price": operator.lt, "Higher price": operator.gt, "Very similar": operator.eq}
    headlines = set()
    for pivot_id, pivot in list(ITEMS.items())[::2]:
        for group in gift_shop.ok("GET", "/explain", pivot=pivot_id, **options)["groups"]:
            headlines.add(group["headline"])
            for item in (ITEMS[entry["item_id"]] for entry in group["items"]):
                assert price_order[group["headline"]](item["price"], pivot["price"])
                assert group["headline"] != "Very similar" or item["thing"] == pivot["thing"]
    assert headlines == price_order.keys()


def test_the_same_thing_in_another_colour_is_very_similar(gift_shop):
    last = gift_shop.ok("GET", "/explain", pivot="gift-0")["groups"][-1]
    assert ITEMS["gift-0"]["title"] == "RED WOODLAND NIGHT LIGHT"
    assert last["headline"] == "Very similar"
    assert ITEMS[last["items"][0]["item_id"]]["title"] == "GREEN WOODLAND NIGHT LIGHT"


@pytest.mark.parametrize("options", [{}, {"boost": "price < 2 => 50"}], ids=str)
def test_an_item_like_no_other_gets_no_group(gift_shop, options):
    assert gift_shop.ok("GET", "/explain", pivot="odd", **options)["groups"] == []
