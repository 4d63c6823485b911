"""What every registered model must do, through the release and the engine that serve it."""

import numpy as np
import pytest
import torch
from rich.progress import Progress

import shop
from endcap.events.event import Event
from endcap.pipeline.rank import rank
from endcap.pipeline.request import LiveHistory, Options, Query
from endcap.release.release import Release
from endcap.release.repository import LocalRepository
from endcap_models.registry import MODELS
from endcap_training.reading import read_dataset
from endcap_training.sources.neural import fit_models
from endcap_training.validation.splits import Split
from harness import write_csv

pytestmark = pytest.mark.parametrize("name", MODELS)
CUSTOMERS = [(aisle, number) for aisle in shop.AISLES for number in range(shop.CUSTOMERS)]


@pytest.fixture(scope="module")
def release(shop_release):
    return Release(LocalRepository(shop_release).folder(LocalRepository(shop_release).current()))


def lists(release, name, users, k, live_histories=None, **rules):
    queries = [Query(Options(model=name, **rules), k, user) for user in users]
    return [answer.items for answer in rank(release, queries, live_histories or [LiveHistory()] * len(users))]


def ids(entries):
    return [entry["item_id"] for entry in entries]


def live(*item_ids):
    return LiveHistory(
        [Event(n, 2e9 + n, f"{n:x}", item, "event", None, "", None, None) for n, item in enumerate(item_ids)]
    )


def hit_rate(release, name):
    shown = lists(release, name, [f"{aisle}{number}" for aisle, number in CUSTOMERS], 10)
    return np.mean(
        [shop.next_step(*customer) in ids(entries) for customer, entries in zip(CUSTOMERS, shown, strict=True)]
    )


def test_finds_the_withheld_item_far_more_often_than_bestsellers_do(release, name):
    assert hit_rate(release, name) >= 0.9
    assert hit_rate(release, "popular") <= 0.2


def test_hides_what_was_seen_unless_told_not_to(release, name):
    seen = set(shop.walk("coffee", 3))
    assert not seen & set(ids(lists(release, name, ["coffee3"], 500)[0]))
    assert seen <= set(ids(lists(release, name, ["coffee3"], 500, seen="allow")[0]))


def test_leaves_strangers_to_bestsellers(release, name):
    for entries in lists(
        release, name, ["stranger", "stranger", None], 5, [LiveHistory(), live("no such item"), LiveHistory()]
    ):
        assert {(entry["item_id"], entry["source"]) for entry in entries} == {(hit, "popular") for hit in shop.HITS}


def test_serves_a_new_user_from_live_events(release, name):
    (entries,) = lists(release, name, ["stranger"], 1, [live("garden-4", "unheard of", "garden-5", "garden-6")])
    assert {(entry["item_id"].split("-")[0], entry["source"]) for entry in entries} == {("garden", name)}


def test_live_events_move_a_known_user(release, name):
    before, after = lists(release, name, ["coffee3"] * 2, 500, [LiveHistory(), live(*shop.walk("music", 0))])
    assert ids(after).index(shop.next_step("music", 0)) < ids(before).index(shop.next_step("music", 0)) / 2


def test_a_list_depends_on_neither_its_batch_nor_its_length(release, name):
    (alone,) = lists(release, name, ["stranger"], 5, [live("music-1")])
    _, together = lists(release, name, ["garden9", "stranger"], 50, [LiveHistory(), live("music-1")])
    assert ids(alone) == ids(together)[:5]


def test_training_again_and_exporting_changes_no_score(release, name, tmp_path):
    """The same seed, fitted afresh and scored in torch, against the arrays and graphs of the release."""
    dataset = read_dataset([write_csv(tmp_path / "e.csv", shop.events())], write_csv(tmp_path / "i.csv", shop.items()))
    export = fit_models(Split(dataset, 0), [name], settings={}, progress=Progress(disable=True), search=True)[
        name
    ].export
    users = [0, 77, 200]
    history = torch.as_tensor(np.array([dataset.events.item[dataset.events.actor == user] for user in users])).long()
    inputs = []
    if export.users is not None:
        folded = 0 if export.fold is None else export.fold[history].sum(1) / history.shape[1] ** 0.5
        inputs.append(export.users[users] + folded)
    if export.window:
        inputs.append(history[:, -export.window :] + 1)
    wanted = (export.network(*inputs) if export.network else inputs[0]) @ export.items.T
    served = lists(release, name, [dataset.user_ids[user] for user in users], 500, seen="allow")
    for row, entries in zip(wanted, served, strict=True):
        scores = {entry["item_id"]: entry["score"] for entry in entries}
        assert [scores[item_id] for item_id in dataset.item_ids] == pytest.approx(row.tolist(), abs=1e-3)
