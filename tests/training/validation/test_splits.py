from dataclasses import replace

import numpy as np
import pytest
import torch

from endcap_models.export import Export
from endcap_training.data.sequences import repeat_share, sequences_of, usual_seen
from endcap_training.neural.early_stopping import validation_tensors
from endcap_training.neural.tensors import Tensors, components_of
from endcap_training.validation.queries import EvalQueries
from endcap_training.validation.splits import Split, hold_out
from logs import dataset_of, dated, tastes


def steps_of(sequences):
    return [set(sequences.events.item[sequences.basket == step].tolist()) for step in range(sequences.basket[-1] + 1)]


def rows_of(lists):
    return [row.tolist() for row in lists.values.split(lists.lengths.tolist())]


def quiz(dataset, first_step, task, seen="hide"):
    sequences = sequences_of(dataset, 0)
    return validation_tensors(
        EvalQueries(dataset, sequences, sequences.basket >= first_step, task, seen, 99, 0), torch.device("cpu")
    )


def test_an_order_is_one_step_even_if_its_lines_have_different_times():
    dataset = dataset_of([[[0, 1], 2, [3], 4]])
    events = replace(dataset.events, order=np.array([0, 0, -1, 0, -1]))
    assert steps_of(sequences_of(replace(dataset, events=events), 0)) == [{0, 1, 3}, {2}, {4}]


def test_events_of_one_time_are_one_step_in_no_order():
    sequences = sequences_of(dated(dataset_of([list(range(31))]), np.arange(31) // 30), 0)
    assert steps_of(sequences) == [set(range(30)), {30}]
    assert sequences.events.item.tolist() != list(range(31))


@pytest.mark.parametrize(("days", "past_midnight"), [(1, 0), (50, 0), (50, 5)])
def test_a_log_with_one_date_for_each_history_is_validated_as_one_with_no_order(days, past_midnight):
    undated = dataset_of(tastes(), "none")
    dates = undated.events.actor % days
    dates[7 : 8 * past_midnight : 8] += 1
    split, wanted = Split(dated(undated, dates), 0), Split(undated, 0)
    assert split.questions["next_item"] is split.questions["recommend"]
    assert split.questions["recommend"].items.tolist() == wanted.questions["recommend"].items.tolist()


def test_a_cut_in_time_leaves_some_sequences_to_learn_from():
    split = Split(dated(dataset_of(tastes()), np.arange(1600) % 8 // 7), 0)
    assert np.bincount(split.train.events.actor).tolist().count(8) == 100
    assert len(split.questions["next_item"]) >= 100


@pytest.mark.parametrize("order", ["timestamp", "position", "none"])
def test_whole_orders_are_held_out_and_their_actors_keep_the_rest(order):
    sequences = sequences_of(dataset_of([[[0, 1], [2, 3], [4, 5]]] * 300 + [[[0, 1]]] * 50, order), 0)
    held = hold_out(sequences, order, 0)
    orders = steps_of(sequences[held])
    assert 100 <= len(orders) == len(set(sequences.events.actor[held])) <= 300
    assert sequences.events.actor[held].max() < 300
    assert set(map(frozenset, orders)) == set(map(frozenset, [{0, 1}, {2, 3}, {4, 5}][0 if order == "none" else 2 :]))


def test_a_small_log_holds_nothing_out():
    assert not hold_out(sequences_of(dataset_of(tastes(users=40)), 0), "position", 0).any()


def test_a_bot_and_a_huge_order_are_cut_to_their_last_events():
    sequences = sequences_of(dataset_of([*tastes(), [0] * 9_800 + [1] * 200, [list(range(1000))]]), 0)
    assert np.bincount(sequences.events.actor).tolist() == [8] * 200 + [200, 200]
    assert set(sequences.events.item[sequences.events.actor == 200]) == {1}


def test_a_repeat_is_the_same_item_and_type_in_a_later_step():
    dataset = dataset_of([[[0, 0], 1, 0, 2]])
    assert repeat_share(sequences_of(dataset, 0)) == pytest.approx(1 / 4)
    assert usual_seen(sequences_of(dataset, 0)) == "allow"
    viewed = replace(dataset, events=replace(dataset.events, event_type=np.array([0, 0, 0, 1, 0])))
    assert usual_seen(sequences_of(viewed, 0)) == "hide"


def test_editing_held_out_rows_changes_nothing_that_a_model_is_validated_with():
    dataset = dataset_of(tastes(), "timestamp", items=81)
    held = hold_out(sequences_of(dataset, 0), "timestamp", 0)
    edited = replace(dataset, events=replace(dataset.events, item=np.where(held, 80, dataset.events.item)))
    before, after = Tensors(Split(dataset, 0, "allow")), Tensors(Split(edited, 0, "allow"))
    assert not before.full.item.equal(after.full.item)
    torch.testing.assert_close(vars(before.training), vars(after.training), equal_nan=True)
    assert rows_of(before.validation["recommend"].history) == rows_of(after.validation["recommend"].history)


@pytest.mark.parametrize("hide_seen", [True, False])
def test_questions_hold_what_serving_would_know(hide_seen):
    dataset = dataset_of([[9], [1, 2, 1, 3, 1, 4]], ratings={(1, 2): 1})
    recommend, next_item = (
        quiz(dataset, 4, task, "hide" if hide_seen else "allow") for task in ("recommend", "next_item")
    )
    assert (rows_of(recommend.history), rows_of(recommend.positive)) == ([[1, 1]], [[1]])
    assert rows_of(recommend.hidden) == [[1, 2, 1] if hide_seen else []]
    assert rows_of(recommend.wanted) == [[3, 4] if hide_seen else [1, 3, 4]]
    assert sorted(rows_of(next_item.wanted)) == ([[3], [4]] if hide_seen else [[1], [3], [4]])
    assert rows_of(next_item.history)[rows_of(next_item.wanted).index([4])] == [1, 1, 3, 1]


def test_a_timed_log_is_cut_at_one_moment():
    dataset = dataset_of([list(range(10 if user % 2 else 5)) for user in range(400)], "timestamp")
    split = Split(dataset, 0)
    assert split.train.events.time.max() == 6 * 86400
    assert len(split.train.events) == 200 * 5 + 200 * 7


def test_someone_new_since_the_cut_is_asked_about_as_a_stranger_late_in_their_visit():
    dataset = dataset_of([[0, 1], list(range(10)), [3]])
    sequences = sequences_of(dataset, 0)
    questions = EvalQueries(dataset, sequences, sequences.events.actor > 0, "recommend", "hide", 99, 0)
    assert questions.items[questions.rows == 0].tolist() == [8, 9]
    assert questions.actors[~questions.is_simulated_session].tolist() == [1]
    _, events = questions.histories(np.array([0]))
    assert events[["item", "live"]].tolist() == [(item, 1) for item in range(8)]


def test_ndcg_matches_a_worked_example():
    questions = quiz(dataset_of([[0, [1, 3, 5, 6]]]), 1, "recommend")
    export = Export(items=-torch.arange(7.0)[:, None], users=torch.ones(1, 1))
    assert questions.ndcg(export, 3) == pytest.approx(0.703918)


def test_components_leave_out_titles_prose_and_what_tells_no_items_apart():
    attributes = {
        "title": ["a", "a", "b"],
        "text": ["so " * 30, "so", ""],
        "tags": [["all", "x"], ["all", "x"], ["all", "y"]],
    }
    assert components_of(dataset_of([[0, 1, 2]], attributes=attributes)).tolist() == [[True], [True], [False]]
    assert components_of(dataset_of([[0, 1, 2]])).shape == (3, 0)
