import random

import numpy as np
import pytest

from endcap.errors import InputError
from endcap_training.reading import ReadOptions
from endcap_training.validation.splits import hold_out, with_test_file
from harness import write_csv
from shop import START

SPLITS = ["time", "random", "leave-one-out"]


def orders():
    """The lines of an order have times of their own, over so long that any cut falls inside some order."""
    lot = random.Random(0)
    return [
        {"user_id": user, "order_id": f"{user}-{order}", "item_id": item, "timestamp": START + order * 900 + line * 400}
        for user in range(30)
        for order in range(1 + user % 10)
        for line, item in enumerate(lot.sample(range(40), 4))
    ]


def walks(clock="position", actor="user_id"):
    return [{actor: who, "item_id": step, clock: START + who * 4 + step} for who in range(5) for step in range(10)]


@pytest.mark.parametrize("name", SPLITS)
def test_orders_stay_whole_and_no_event_is_lost(log, name):
    holdout = hold_out(dataset := log(orders()), name)
    assert len(holdout.test) > 0
    assert len(holdout.train.events) + len(holdout.test) == len(dataset.events)
    assert set(holdout.train.events.order).isdisjoint(holdout.test.order)
    assert set(holdout.test.actor) <= set(holdout.train.events.actor)


@pytest.mark.parametrize("name", SPLITS)
def test_the_order_of_the_rows_changes_nothing(log, name):
    one, other = (hold_out(log(rows), name, seed=3).test for rows in (orders(), orders()[::-1]))
    assert np.array_equal([one.actor, one.item, one.time], [other.actor, other.item, other.time])


def test_a_time_split_cuts_everyone_at_one_moment(log):
    holdout = hold_out(log(walks("timestamp")), "time", 0.2)
    assert holdout.train.events.time.max() < holdout.test.time.min()
    assert 10 <= len(holdout.test) <= 12


def test_with_positions_it_takes_the_end_of_each_history(log):
    holdout = hold_out(log(walks()), "time", 0.3)
    assert holdout.train.item_ids == list("0123456")
    assert np.bincount(holdout.test.actor).tolist() == [3] * 5


def test_a_random_split_takes_a_share_of_each_history_by_its_seed(log):
    one, other = (hold_out(log(walks()), "random", 0.3, seed).test for seed in (0, 1))
    assert np.bincount(one.actor).tolist() == np.bincount(other.actor).tolist() == [3] * 5
    assert one.time.tolist() != other.time.tolist()


def test_leave_one_out_takes_the_last_positive_basket_and_trains_on_nothing_later(log):
    ratings = {"a": [5, 5, 5, 1], "b": [5], "c": [1, 1]}
    rows = [
        {"user_id": user, "item_id": step, "position": step, "rating": rating}
        for user in ratings
        for step, rating in enumerate(ratings[user])
    ]
    holdout = hold_out(log(rows), "leave-one-out")
    assert (holdout.test.actor.tolist(), holdout.test.time.tolist(), holdout.task) == ([0, 0], [2, 3], "next_item")


def test_the_default_suits_the_log(log):
    unordered = [{"user_id": row["user_id"], "item_id": row["item_id"]} for row in walks()]
    logs = [walks("timestamp"), walks("timestamp", "session_id"), unordered]
    assert [hold_out(log(rows)).name for rows in logs] == ["time", "leave-one-out", "random"]
    with pytest.raises(InputError, match="--split random"):
        hold_out(log(unordered), "time")


def test_an_item_of_the_future_is_known_only_if_the_catalogue_lists_it(log):
    holdout = hold_out(log(walks(), [{"item_id": 0, "colour": "blue"}, {"item_id": 9, "colour": "red"}]), "time", 0.2)
    assert holdout.train.item_ids == list("012345679")
    assert holdout.train.attributes["colour"] == ["blue", *[None] * 7, "red"]
    assert holdout.test.item[:2].tolist() == [9, 8]


@pytest.mark.parametrize(("train_rating", "positive"), [({}, [True, True]), ({"rating": 10}, [False, False])])
def test_a_test_file_is_matched_by_id_and_rated_on_the_training_scale(log, tmp_path, train_rating, positive):
    train = log([row | train_rating for row in walks()])
    rows = [{"user_id": "00", "item_id": 3, "rating": 5}, {"user_id": 4, "item_id": "new", "rating": 1}]
    test = with_test_file(train, write_csv(tmp_path / "test.csv", rows), ReadOptions()).test
    assert (test.actor[0], test.item[1]) == (4, 3)
    assert test.actor[1] >= train.actors
    assert test.item[0] >= len(train.item_ids)
    assert (test.weight > 0).tolist() == positive


def test_a_test_file_tells_a_guest_from_a_user_with_the_same_id(log, tmp_path):
    train = log([*walks(), *walks(actor="session_id")])
    rows = [{"user_id": 1, "item_id": 0}, {"session_id": 1, "item_id": 0}, {"order_id": 1, "item_id": 0}]
    test = with_test_file(train, write_csv(tmp_path / "test.csv", rows), ReadOptions()).test
    assert test.actor[:2].tolist() == [1, 6]
    assert test.actor[2] >= train.actors
