import math

import pytest
import torch
from torch.testing import assert_close

from endcap_models.common.graph import Graph
from endcap_models.common.sampling import uniform_negatives
from logs import dataset_of, dense_propagation, fitted, log_of, model_of, tastes, user_vectors

TOY = [[0, 1, 1], [1, 2, 3], [3], []]


@pytest.mark.parametrize("layers", [1, 2, 3])
def test_propagation_and_its_gradient_equal_the_dense_formula(layers):
    interactions = log_of(TOY, items=5)
    nodes = torch.randn(9, 4, requires_grad=True)
    direction = torch.randn(9, 4)
    fast = Graph.build(interactions).propagate(nodes, layers)
    dense = dense_propagation(interactions, nodes, layers)
    assert_close(fast, dense)
    assert_close(*(torch.autograd.grad(result, nodes, direction) for result in (fast, dense)))


@pytest.mark.parametrize("layers", [1, 3])
def test_the_export_folds_a_user_in_as_propagation_does(layers):
    interactions = log_of(TOY, items=5)
    model = model_of("lightgcn", interactions, recipe="reference", layers=layers)
    export = model.export()
    assert_close(
        torch.cat([user_vectors(export, interactions), export.items]),
        dense_propagation(interactions, model.nodes, layers),
    )
    assert export.network is None


def test_a_subgraph_keeps_the_weights_of_the_few_edges_that_it_draws():
    torch.manual_seed(0)
    interactions = log_of(tastes())
    graph = Graph.build(interactions)
    nodes = torch.eye(interactions.users + interactions.items)
    full = graph.propagate_once(nodes)
    sampled = graph.sample(torch.tensor([0, 0]), (3, 2)).propagate_once(nodes)
    drawn = sampled > 0
    assert_close(sampled[drawn], full[drawn])
    assert 1 <= drawn[0].sum() <= 3
    assert drawn[1:].any(1).equal(drawn[0, 1:])
    assert drawn[1:].sum(1).max() <= 2


def test_the_two_tables_are_the_only_parameters():
    model = model_of("lightgcn", log_of(TOY, items=5), recipe="reference")
    assert [weight.shape for weight in model.parameters()] == [(4 + 5, 64)]


def test_the_reference_recipe_draws_users_uniformly_whatever_their_activity():
    model = model_of("lightgcn", log_of([list(range(150)), [0], [1], [2], []]), recipe="reference", batch_size=50)
    assert [len(batch) for batch in model.batches()] == [50] * (153 // 50 + 1)
    users = torch.cat([batch for _ in range(20) for batch in model.batches()])
    assert (users.bincount(minlength=5) / len(users)).tolist() == pytest.approx([0.25] * 4 + [0], abs=0.03)


def test_the_reference_recipe_runs_every_epoch_on_every_event():
    result = fitted("lightgcn", dataset_of(tastes()), recipe="reference", epochs=30)
    assert [point["epoch"] for point in result.curve] == list(range(1, 31))
    assert result.curve[0]["loss"] == pytest.approx(math.log(2), abs=0.02)
    assert result.curve[-1]["loss"] < 0.2
    assert result.validation is None


def test_a_negative_is_never_a_positive_unless_everything_is():
    torch.manual_seed(0)
    interactions = log_of([[item for item in range(50) if item != 17], list(range(50))])
    assert uniform_negatives(interactions, torch.tensor([0] * 100 + [1]))[:100].eq(17).all()


def test_later_and_repeated_events_weigh_more_only_where_there_is_an_order():
    assert log_of([[0, 1, 0, 2]]).recency_weights(1).tolist() == pytest.approx([1 / 4 + 1 / 2, 1 / 3, 1])
    assert log_of([[0, 1, 0, 2]], ordering="none").recency_weights(1).tolist() == [2, 1, 1]
