import numpy as np
import pytest
import torch
from torch.testing import assert_close

from endcap_models.acf import ACF, ewarp
from logs import log_of, model_of, tastes

GENRES = {"genres": [[f"shelf {item // 20}", f"kind {item % 3}", "all"][: 3 if item % 2 else 1] for item in range(80)]}
HISTORY = torch.tensor([[0, 2, 24, 7]])


@pytest.fixture
def model():
    return model_of("acf", log_of(tastes(), attributes=GENRES), steps=10, recipe="paper", learning_rate=0.01)


def alpha(model, user, history):
    return model.encoder.item_attention(user, history, (history > 0)[:, None])[:, 0]


def test_attention_sums_to_one_and_ignores_padding_and_order(model):
    encoder = model.encoder
    user = model.users[:1]
    weights = alpha(model, user, HISTORY)[0]
    beta = encoder.component_attention(user, HISTORY)[0]
    assert weights[0] == 0
    assert weights.sum().item() == pytest.approx(1)
    assert beta.sum(1).tolist() == pytest.approx([0, 1, 1, 1])
    assert (beta > 0).equal(encoder.components[HISTORY[0]])
    assert_close(encoder(user, HISTORY), encoder(user, torch.tensor([[7, 2, 24]])))


def test_attention_depends_on_the_user_and_the_components(model):
    users = torch.randn(2, 64)
    history = HISTORY.expand(2, -1)
    before = alpha(model, users, history)
    assert not torch.allclose(*before)
    assert not torch.allclose(*model.encoder.component_attention(users, history))
    model.encoder.components[2] = ~model.encoder.components[2]
    assert not torch.allclose(before, alpha(model, users, history))


def test_without_a_history_or_auxiliary_vectors_a_user_is_their_own_vector(model):
    user = model.users[:1]
    assert_close(model.encoder(user, 0 * HISTORY), user)
    torch.nn.init.zeros_(model.encoder.auxiliary)
    assert_close(model.encoder(user, HISTORY), user)


def test_recency_favours_the_end_of_an_ordered_history():
    model = model_of("acf", log_of(tastes()), attention=False)
    assert alpha(model, model.users[:1], HISTORY)[0].tolist() == pytest.approx([0, 2 / 11, 3 / 11, 6 / 11])


@pytest.mark.parametrize("recipe", ["default", *ACF.recipes])
def test_gradients_reach_every_weight(recipe):
    model = model_of("acf", log_of(tastes(), attributes=GENRES), recipe=recipe)
    model.loss(model.batches()[0]).backward()
    assert [name for name, weight in model.named_parameters() if not weight.grad.any()] == []


@pytest.mark.parametrize("predict", ["later", "any"])
def test_no_row_attends_to_its_target_or_the_rest_of_its_order(predict):
    interactions = log_of([[[0, 1], [2, 3], [4, 5]], [[6, 7], [8, 9]]])
    model = model_of("acf", interactions, predict=predict)
    history, visible, rows, events = model.examples(torch.arange(10))
    weights = model.encoder.item_attention(model.users[interactions.user], history, visible)
    orders = ((history[:, None] - 1) // 2).expand_as(weights).flatten(0, 1)[rows]
    attended = weights.flatten(0, 1)[rows] > 0
    wanted = interactions.item[events, None] // 2
    assert attended.any()
    assert (orders < wanted if predict == "later" else orders != wanted)[attended].all()
    assert ((orders < 3) == (wanted < 3))[attended].all()


def test_ewarp_matches_a_worked_example_row_by_row():
    negatives = torch.tensor([[2.5, 1.5, 0], [0.5, 0, -1]])
    ratings = torch.tensor([[3.0, 1, 3]] * 2)
    loss = ewarp(torch.tensor([2.0, 2]), torch.tensor([5.0, 5]), negatives, ratings)
    assert loss.tolist() == pytest.approx([1.584474, 0])


def test_a_disliked_negative_keeps_its_rating():
    model = model_of("acf", log_of([[0, 1], [2]], ratings={(0, 0): 10, (0, 1): 2, (1, 2): 8}), recipe="ewarp")
    assert model.negative_ratings(torch.tensor([0, 0, 1]), torch.tensor([1, 2, 1])).tolist() == [1, 3, 3]
    assert model.interactions.rating.tolist() == [5, 4]


@pytest.mark.parametrize("recipe", ACF.recipes)
def test_each_recipe_finds_the_planted_tastes_without_a_catalogue(recipe):
    interactions = log_of(tastes())
    export = model_of("acf", interactions, steps=40, recipe=recipe, learning_rate=0.02, batch_size=16).export()
    best = (export.network(export.users, interactions.item.view(200, 8) + 1) @ export.items.T).topk(5).indices
    assert (best // 20 == torch.arange(200)[:, None] % 4).float().mean() > 0.9


def test_noise_gets_less_attention_and_attending_beats_averaging():
    random = np.random.default_rng(0)
    histories = np.array(
        [
            [*own[:2], *(80 + random.choice(400, 10, replace=False)), own[2]]
            for own in tastes(users=1500, groups=20, shelf=4, length=3)
        ]
    )
    interactions = log_of(histories[:1000].tolist(), ordering="none", items=480)
    unseen = torch.as_tensor(histories[1000:])
    history = unseen[:, :-1] + 1
    stranger = torch.zeros(500, 16)
    hits = {}
    for attention in (False, True):
        model = model_of(
            "acf", interactions, steps=150, attention=attention, user_dropout=0.99, embedding_size=16, targets=4
        )
        scores = (model.encoder(stranger, history) @ model.export().items.T).scatter(1, history - 1, -torch.inf)
        hits[attention] = (scores.topk(2).indices == unseen[:, -1:]).any(1).float().mean()
    weights = alpha(model, stranger, history)
    assert weights[:, :2].mean() > 1.5 * weights[:, 2:].mean()
    assert hits[True] > hits[False] + 0.1
