import numpy as np
import pytest

from endcap.errors import InputError
from endcap.manifest import Manifest
from endcap_training.item_sets import fit
from endcap_training.item_sets.complements import find_complements
from endcap_training.item_sets.cooccurrence import MAX_GROUP_ITEMS
from endcap_training.item_sets.pairs import empty, entries, to_lists


@pytest.fixture
def substitutes_of(signals_of):
    def substitutes(dataset):
        pairs, signal, _ = signals_of(dataset).find_substitutes()
        return signal, {(dataset.item_ids[a], dataset.item_ids[b]) for a, b, _ in zip(*entries(pairs), strict=True)}

    return substitutes


def links(**related):
    return [
        {"item_id": "p", "related_item_id": item, "relation": relation}
        for relation, items in related.items()
        for item in items
    ]


def test_links_are_viewed_and_bought_instead_but_not_together(read, substitutes_of):
    items = [{"item_id": item} for item in "pabcd"]
    viewed = links(also_viewed="pabc", bought_together="c", also_bought="ad")
    assert substitutes_of(read(items=items, related=viewed)) == ("related file", {("p", "a"), ("p", "b")})
    both = viewed + links(bought_after_viewing="bcd")
    assert substitutes_of(read(items=items, related=both)) == ("related file", {("p", "b")})


def test_an_item_that_was_left_is_replaced_by_what_was_bought(read, substitutes_of):
    events = [
        {"session_id": visit, "item_id": f"{item}{visit % 5}", "event_type": event_type, "timestamp": 1.7e9 + step}
        for visit in range(40)
        for step, (item, event_type) in enumerate(
            [("left", "view"), ("seen", "view"), ("taken", "view"), ("taken", "purchase")]
        )
    ]
    signal, pairs = substitutes_of(read(events))
    assert signal == "views"
    assert {item for pivot, item in pairs if pivot == "left3"} == {"taken3"}
    assert {item for pivot, item in pairs if pivot == "taken3"} == {"left3", "seen3"}  # it was never left


def test_purchases_give_those_of_a_type_that_share_buyers_beyond_chance(read, orders, groceries, substitutes_of):
    signal, pairs = substitutes_of(read(orders, groceries))
    by_id = {item["item_id"]: (item["product_type"], item["manufacturer_id"]) for item in groceries}
    assert signal == "shared buyers"
    assert len(pairs) > 500
    assert all(by_id[pivot] == by_id[item] for pivot, item in pairs)


def test_a_pair_that_is_always_bought_together_is_a_complement_even_within_a_type(read, signals_of, substitutes_of):
    items = [{"item_id": f"{name}{n}", "category": f"c{n}"} for name in ("tent", "pegs") for n in range(8)]
    events = [{"order_id": order, "item_id": f"{name}{order % 8}"} for order in range(80) for name in ("tent", "pegs")]
    dataset = read(events, items)
    assert substitutes_of(dataset)[1] == set()
    best = to_lists(find_complements(signals_of(dataset), empty(16)), 1)[0]
    assert dataset.item_ids[best[dataset.item_ids.index("tent3"), 0]] == "pegs3"


def test_a_huge_order_is_sampled_and_relates_nothing(read, signals_of):
    usual = [{"order_id": n, "item_id": f"item{n % 500 * 2 + side}"} for n in range(2500) for side in (0, 1)]
    dataset = read(usual + [{"order_id": "huge", "item_id": f"item{n}"} for n in range(1000)])
    signals = signals_of(dataset)
    assert signals.orders.cooccurrence.group_items.sum(axis=1).max() == MAX_GROUP_ITEMS
    best = to_lists(find_complements(signals, empty(1000)), 1)[0][:, 0]
    assert all(
        int(dataset.item_ids[other][4:]) == int(item[4:]) ^ 1
        for item, other in zip(dataset.item_ids, best, strict=True)
    )


def test_a_seed_repeats_and_the_manifest_names_the_signal(trained, orders):
    manifests = [Manifest.read(next((trained(orders, seed=seed) / "releases").iterdir())) for seed in (1, 1, 2)]
    first, again, other = (manifest.checksums["sources/ex3/scores.npy"] for manifest in manifests)
    assert first == again != other
    assert manifests[0].sources["ex3"].settings["signal"] == "shared buyers"
    assert manifests[0].sources["together"].settings["signal"] == "orders"


def test_what_cannot_be_trained_is_refused_with_the_reason(trained, orders):
    with pytest.raises(InputError, match="something that relates items"):
        trained(items=[{"item_id": "a"}, {"item_id": "b"}])
    with pytest.raises(InputError, match="lables: Extra inputs"):
        trained(orders, settings={"ex3": {"lables": {}}})


@pytest.mark.parametrize(("seconds", "least", "most"), [(1e-3, 150, 250), (1e-2, 430, 570), (60, 1000, 1000)])
def test_a_large_log_is_sampled_by_whole_histories(read, monkeypatch, seconds, least, most):
    monkeypatch.setattr(fit, "MIN_EVENTS", 200)
    dataset = read([{"user_id": user, "item_id": item} for user in range(500) for item in "ab"])
    sample = fit._affordable_events(dataset, seconds, np.random.default_rng(0))
    assert least <= len(sample.events) <= most
    assert set(np.bincount(sample.events.actor)) <= {0, 2}
