from dataclasses import replace

import numpy as np
import pytest
import torch

from endcap_models.export import Export
from endcap_training.fit import Split
from endcap_training.split import hold_out, people_repeat, repeat_share, timeline_of
from endcap_training.tensors import components_of
from endcap_training.validation import questions_of
from logs import dataset_of, tastes


def steps_of(timeline):
    return [set(timeline.events.item[timeline.step == step].tolist()) for step in range(timeline.step[-1] + 1)]


def rows_of(lists):
    return [row.tolist() for row in lists.values.split(lists.lengths.tolist())]


def test_an_order_is_one_step_even_if_its_lines_have_different_times():
    dataset = dataset_of([[[0, 1], 2, [3], 4]])
    events = replace(dataset.events, basket=np.array([0, 0, -1, 0, -1]))
    assert steps_of(timeline_of(replace(dataset, events=events), 0)) == [{0, 1, 3}, {2}, {4}]


def test_events_of_one_time_are_one_step_in_no_order():
    dataset = dataset_of([list(range(30))])
    timeline = timeline_of(replace(dataset, events=replace(dataset.events, time=np.zeros(30))), 0)
    assert steps_of(timeline) == [set(range(30))]
    assert timeline.events.item.tolist() != list(range(30))


@pytest.mark.parametrize("order", ["timestamp", "position", "none"])
def test_whole_orders_are_held_out_and_their_owners_keep_the_rest(order):
    timeline = timeline_of(dataset_of([[[0, 1], [2, 3], [4, 5]]] * 300 + [[[0, 1]]] * 50, order), 0)
    held = hold_out(timeline, order == "timestamp", 0)
    orders = steps_of(timeline[held])
    assert 100 <= len(orders) == len(set(timeline.events.owner[held])) <= 150
    assert timeline.events.owner[held].max() < 300
    assert set(map(frozenset, orders)) == set(map(frozenset, [{0, 1}, {2, 3}, {4, 5}][0 if order == "none" else 2 :]))


def test_a_small_log_holds_nothing_out():
    assert not hold_out(timeline_of(dataset_of(tastes(users=40)), 0), False, 0).any()


def test_a_bot_and_a_huge_order_are_cut_to_their_last_events():
    timeline = timeline_of(dataset_of([*tastes(), [0] * 9_800 + [1] * 200, [list(range(1000))]]), 0)
    assert np.bincount(timeline.events.owner).tolist() == [8] * 200 + [200, 200]
    assert set(timeline.events.item[timeline.events.owner == 200]) == {1}


def test_a_repeat_is_the_same_item_and_type_in_a_later_step():
    dataset = dataset_of([[[0, 0], 1, 0, 2]])
    assert repeat_share(timeline_of(dataset, 0)) == pytest.approx(1 / 4)
    assert people_repeat(dataset)
    assert not people_repeat(replace(dataset, events=replace(dataset.events, kind=np.array([0, 0, 0, 1, 0]))))


def test_editing_held_out_rows_changes_nothing_that_a_model_is_validated_with():
    dataset = dataset_of(tastes(), "timestamp", items=81)
    held = hold_out(timeline_of(dataset, 0), True, 0)
    edited = replace(dataset, events=replace(dataset.events, item=np.where(held, 80, dataset.events.item)))
    before, after = Split(dataset, 0), Split(edited, 0)
    assert not before.everything.item.equal(after.everything.item)
    torch.testing.assert_close(vars(before.training), vars(after.training), equal_nan=True)
    assert rows_of(before.questions["recommend"].history) == rows_of(after.questions["recommend"].history)


@pytest.mark.parametrize("hide_seen", [True, False])
def test_questions_hold_what_serving_would_know(hide_seen):
    timeline = timeline_of(dataset_of([[9], [1, 2, 1, 3, 1, 4]], ratings={(1, 2): 1}), 0)
    questions = questions_of(timeline, timeline.step >= 4, hide_seen, torch.device("cpu"))
    recommend, next_item = questions["recommend"], questions["next_item"]
    assert (rows_of(recommend.history), rows_of(recommend.liked)) == ([[1, 1]], [[1]])
    assert rows_of(recommend.hidden) == [[1, 2, 1] if hide_seen else []]
    assert rows_of(recommend.wanted) == [[3, 4] if hide_seen else [1, 3, 4]]
    assert rows_of(next_item.wanted) == ([[3], [4]] if hide_seen else [[3], [1], [4]])
    assert rows_of(next_item.history)[-1] == [1, 1, 3, 1]


def test_ndcg_matches_a_worked_example():
    timeline = timeline_of(dataset_of([[0, [1, 3, 5, 6]]]), 0)
    questions = questions_of(timeline, timeline.step == 1, True, torch.device("cpu"))["recommend"]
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
