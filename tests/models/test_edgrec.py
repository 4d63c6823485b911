import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from endcap_models.common import disentangle
from endcap_models.common.sampling import pool_negatives
from endcap_models.edgrec import EDGRec
from logs import dense_propagation, log_of, model_of, tastes, user_vectors

TOY = [[0, 1], [1, 2, 3], [3], [0, 3]]


def scores_by_definition(model):
    interactions = model.interactions
    branches = model.branches(model.graph)
    users = branches[: interactions.users]
    items = branches[interactions.users :]
    cosines = F.cosine_similarity(users[:, None], items[None], dim=3)
    weights = model.mixer.weights(users.flatten(1))
    return (cosines * weights[:, None, :2]).sum(2) + weights[:, 2:] * model.context().tanh()


def tastes_and_hits():
    """Half of a user's items are from their own shelf, and half from one that everyone shares."""
    own = np.array(tastes(400, length=5))
    shared = 80 + np.array(tastes(400, groups=1, length=5, seed=1))
    return log_of(np.hstack([own, shared]).tolist(), ordering="none")


@pytest.fixture(scope="module")
def trained():
    return model_of("edgrec", tastes_and_hits(), steps=60, popularity=0, floor=0.05)


def test_interest_is_one_layer_deep_and_conformity_two():
    interactions = log_of(TOY)
    model = model_of("edgrec", interactions, recipe="compact")
    (items,) = model.items
    for branch, layers in enumerate((1, 2)):
        wanted = dense_propagation(interactions, torch.cat([model.users[branch], items]), layers)
        assert_close(model.branches(model.graph)[:, branch], wanted)


def test_the_score_folds_into_one_inner_product(trained):
    export = trained.export()
    assert export.items.shape[1] == 129
    folded = export.network(user_vectors(export, trained.interactions)) @ export.items.T
    assert_close(folded, scores_by_definition(trained), atol=1e-5, rtol=0)


def test_the_dice_recipe_scores_with_the_sum_of_two_raw_products():
    interactions = log_of(TOY)
    model = model_of("edgrec", interactions, recipe="dice")
    export = model.export()
    (users, items) = model.branches(model.graph).flatten(1).split([4, 4])
    assert_close(
        export.network(user_vectors(export, interactions)) @ export.items.T / model.config.temperature, users @ items.T
    )


def test_the_mix_sums_to_one_keeps_its_floor_and_varies_by_user(trained):
    weights = trained.mixer.weights(100 * torch.randn(50, 128))
    assert_close(weights.sum(1), torch.ones(50))
    assert weights.min() >= 0.05
    assert trained.mixer.weights(user_vectors(trained.export(), trained.interactions)).std(0).min() > 0


@pytest.mark.parametrize(("prior", "wanted"), [((0.5, 0.3, 0.2), (0.475, 0.305, 0.22)), ((3, 1, 0), (0.725, 0.275, 0))])
def test_a_silent_mixer_gives_the_floored_prior(prior, wanted):
    mixer = model_of("edgrec", log_of(TOY), recipe="compact", prior=prior).mixer
    for weight in mixer.layers[-1].parameters():
        torch.nn.init.zeros_(weight)
    assert mixer.weights(torch.randn(1, 128))[0].tolist() == pytest.approx(wanted)


def test_an_items_length_counts_for_nothing_and_its_context_is_the_same_for_all():
    model = model_of("edgrec", log_of(TOY, items=5), mixing="fixed", popularity=0)
    users, items = model.branches(model.graph).split([4, 5])
    assert_close(model.item_vectors(3 * items, model.context()), model.item_vectors(items, model.context()))
    context = model.mixer(users.flatten(1))[:, -1:] * model.export().items[:, -1]
    assert_close(context, context[:1].expand(4, 5))
    assert (model.context() != 0).tolist() == [True] * 4 + [False]


def test_passing_over_a_hit_shows_interest_and_raises_the_hits_conformity():
    positive, negative = torch.zeros(2, 2, requires_grad=True)
    negative_is_popular = torch.tensor([True, False])
    (conformity,) = torch.autograd.grad(disentangle.conformity_loss(positive, negative, negative_is_popular), negative)
    (interest,) = torch.autograd.grad(disentangle.interest_loss(positive, negative, negative_is_popular), negative)
    assert conformity.tolist() == [-0.5, 0.5]
    assert interest.tolist() == [0.5, 0]


def test_negatives_come_from_the_pools():
    torch.manual_seed(0)
    interactions = log_of([list(range(user, 200)) for user in range(200)] + [[0, 100, 190]])  # item n has about n users
    users = torch.full((500,), 200)
    for positive, high_share in [(0, 1), (100, 0.5), (190, 0)]:
        negatives = pool_negatives(interactions, users, torch.full((500,), positive), margin=40)
        high = interactions.counts[negatives] > interactions.counts[positive] + 40
        low = interactions.counts[negatives] < interactions.counts[positive] / 2
        assert (high | low).all()
        assert high.float().mean() == pytest.approx(high_share, abs=0.07)
        assert not interactions.is_positive(users, negatives).any()


def test_with_both_pools_empty_any_other_item_is_a_negative():
    torch.manual_seed(0)
    zeros = torch.zeros(100, dtype=torch.long)
    assert pool_negatives(log_of([[0], [1], [2]]), zeros, zeros, margin=40).unique().tolist() == [1, 2]


def test_distance_correlation_tells_a_copy_from_noise():
    torch.manual_seed(0)
    points = torch.randn(500, 2)
    assert disentangle.distance_correlation(points, 2 * points + 1) == pytest.approx(1, abs=1e-4)
    assert disentangle.distance_correlation(points, torch.randn(500, 2)) < 0.2


def test_the_contrastive_loss_counts_only_the_marked_negatives():
    negatives = torch.tensor([[False, True], [False, False]])
    loss = disentangle.contrastive_loss(torch.eye(2), torch.eye(2), negatives, torch.tensor([1.0, 3.0]))
    assert loss == pytest.approx(np.log1p(np.exp(-5)) / 4, rel=1e-3)


@pytest.mark.parametrize(("epoch", "ramp", "rate"), [(0, 0, 1), (10, 0.5, 1), (20, 1, 1), (115, 1, 0.5), (200, 1, 0)])
def test_weights_ramp_up_for_20_epochs_and_the_rate_falls_after_30(epoch, ramp, rate):
    model = model_of("edgrec", log_of(TOY), recipe="compact")
    model.epoch = epoch
    weights = model.loss_weights()
    assert (weights.independence, weights.popularity) == pytest.approx((0.005 * ramp, 0.02 * ramp))
    assert model.learning_rate_factor() == pytest.approx(rate)


@pytest.mark.parametrize("recipe", ["default", "compact"])
def test_conformity_follows_popularity_more_than_interest_does(recipe):
    interactions = tastes_and_hits()
    model = model_of("edgrec", interactions, steps=60, recipe=recipe, batch_size=512)
    users, items = model.branches(model.graph).detach().split([interactions.users, interactions.items])
    raw = torch.einsum("ubw,ibw->bui", users, items)
    interest, conformity = (np.corrcoef(interactions.counts, scores)[0, 1:].mean() for scores in raw)
    assert conformity > interest + 0.05


def test_turning_the_components_down_gives_less_popular_items():
    trained = model_of("edgrec", tastes_and_hits(), steps=60)
    export = trained.export()
    queries = export.network(user_vectors(export, trained.interactions)).detach()
    popularity = []
    for name in ("context", "conformity", None):
        popularity.append(trained.interactions.counts[(queries @ export.items.T).topk(5).indices].float().mean())
        if name:
            queries[:, slice(*export.component_slices[name])] = 0
    assert popularity[0] > popularity[1] > popularity[2]


@pytest.mark.parametrize("recipe", EDGRec.recipes)
def test_each_recipe_finds_the_planted_tastes(recipe):
    interactions = log_of(tastes())
    export = model_of(
        "edgrec", interactions, steps=40, recipe=recipe, margin=10, batch_size=256, learning_rate=0.02
    ).export()
    best = (export.network(user_vectors(export, interactions)) @ export.items.T).topk(5).indices
    assert (best // 20 == torch.arange(200)[:, None] % 4).float().mean() > 0.9
