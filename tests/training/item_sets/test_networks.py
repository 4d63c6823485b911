import math

import numpy as np
import pytest
import torch

from endcap.item_sets.values import encode_characters
from endcap_models.ex3.config import EX3Config
from endcap_models.ex3.expect import MASKED_ATTENTION, Expect, ValueEncoder
from endcap_models.ex3.extract import affinity, extract_loss
from endcap_training.item_sets import nearest, pairs
from endcap_training.item_sets.attributes import build_table
from endcap_training.item_sets.trainer import EX3Trainer

WIDTH = 8


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_both_hinges_match_hand_values():
    pivot = torch.tensor([[1.0, 0]])
    near = torch.tensor([[[math.log(3), 0], [0, 2]]])
    far = torch.tensor([[[1.0, 1], [1, 1]]])
    distance = (1 - 0.75 * math.log(3)) ** 2 + 0.5**2  # the attention is 3/4 and 1/4
    assert affinity(pivot, near).item() == pytest.approx(1 - distance)
    assert extract_loss(pivot, near, far).item() == pytest.approx(distance + 1)
    assert extract_loss(pivot, pivot[:, None], 3 * far).item() == 0


def test_candidates_are_the_nearest_by_l2_and_never_the_pivot():
    vectors = np.random.default_rng(0).standard_normal((200, WIDTH), np.float32) * 3
    distances = np.square(vectors[:, None] - vectors).sum(axis=2)
    assert (pairs.to_lists(nearest.nearest(vectors, 30), 30)[0] == distances.argsort(axis=1)[:, 1:31]).all()


def test_a_large_catalogue_finds_nearly_the_same_neighbours(monkeypatch):
    random = np.random.default_rng(0)
    vectors = (random.standard_normal((50, WIDTH)).repeat(100, 0) + random.normal(0, 0.3, (5000, WIDTH))).astype("f4")
    exact = nearest.nearest(vectors, 10)
    monkeypatch.setattr(nearest, "MAX_EXACT_ITEMS", 1000)
    assert (exact * nearest.nearest(vectors, 10)).nnz > 0.95 * exact.nnz


def inputs(candidates=6, attributes=3):
    vectors = torch.randn(1 + candidates, WIDTH)
    codes = torch.randn(1 + candidates, attributes, WIDTH)
    present = torch.arange(attributes) < torch.arange(candidates)[:, None]  # the first has nothing
    return vectors, codes, torch.rand(candidates, attributes, 4), present


def test_attention_sums_to_one_over_what_is_present_and_is_the_same_each_time():
    network = Expect(torch.rand(3), 4, WIDTH).eval()
    given = inputs()
    probability, attention = network(*given)
    assert not attention[~given[-1]].any()
    assert torch.allclose((probability[:, None] * attention).sum(1)[1:], probability[1:])
    assert probability.isfinite().all()
    assert torch.equal(network(*given)[1], attention)


def test_the_order_of_attributes_is_irrelevant():
    network = Expect(torch.rand(3), 4, WIDTH).eval()
    (vectors, *by_attribute) = inputs()
    order = [2, 0, 1]
    probability, attention = network(vectors, *by_attribute)
    for table in (network.frequency, network.attributes, network.features):
        table.data = table.data[order]
    again, reordered = network(vectors, *(each[:, order] for each in by_attribute))
    assert torch.allclose(again, probability, atol=1e-6)
    assert torch.allclose(reordered, attention[:, order], atol=1e-6)


def test_any_string_has_a_code_that_padding_does_not_change():
    encoder = ValueEncoder(WIDTH)
    texts = ["", "é", "大きい", "x" * 500]
    together = encoder(torch.tensor(encode_characters(texts)))
    alone = torch.cat([encoder(torch.tensor(encode_characters([text]))) for text in texts])
    assert torch.allclose(together, alone, atol=1e-6)
    assert len(together.unique(dim=0)) == len(texts)


def test_the_mask_fires_as_often_as_its_attribute_is_present():
    network = Expect(torch.tensor([0, 0.2, 0.9]), 4, WIDTH).train()
    zeros = torch.zeros(20_000, 3, WIDTH)
    attention = network.attention(zeros[:, 0], zeros, torch.ones(20_000, 3, dtype=torch.bool))
    masked = torch.isclose(attention / attention[:, :1], torch.tensor(MASKED_ATTENTION))
    assert masked.float().mean(0).tolist() == pytest.approx([0, 0.2, 0.9], abs=0.02)


def test_without_frequencies_it_is_plain_scaled_attention():
    query = torch.randn(5, WIDTH)
    keys = torch.randn(5, 3, WIDTH)
    attention = Expect(torch.zeros(3), 4, WIDTH).train().attention(query, keys, torch.ones(5, 3, dtype=torch.bool))
    assert torch.allclose(attention, (torch.einsum("bw,baw->ba", query, keys) / WIDTH**0.5).softmax(-1), atol=1e-6)


def test_the_deciding_attribute_gets_the_attention_though_extract_never_saw_it():
    random = np.random.default_rng(0)
    size = 300
    columns = {
        name: [f"{name} {value}" for value in random.integers(4, size=size)] for name in ("colour", "fitting", "shape")
    }
    columns["fitting"][:60] = [None] * 60  # rarer than those that decide nothing
    table = build_table(columns, size, EX3Config())
    config = EX3Config(epochs=1)
    trainer = EX3Trainer(config, random, math.inf)
    fittings = np.array(columns["fitting"])
    examples = random.integers(60, size, (6000, 2))
    labels = fittings[examples[:, 0]] == fittings[examples[:, 1]]
    substitutes = pairs.matrix(*examples[:5000][labels[:5000]].T, 1, (size, size))
    vectors = trainer.fit_extract(np.eye(4, dtype="f4")[table.text_indices[:, 0] % 4], substitutes)
    values, network = trainer.fit_expect(table, vectors, examples[:5000], labels[:5000])
    held = examples[5000:]
    truth = labels[5000:]

    def classified():
        codes = values(torch.tensor(encode_characters(table.texts)))[table.text_indices[held]]
        diff = table.compare(*held.T)
        differences = network.differences(codes[:, 0], codes[:, 1], torch.tensor(diff.features()))
        return network.classify(torch.tensor(vectors[held]).flatten(1), differences, torch.tensor(diff.present))

    def auc(scores):
        return (scores[truth, None] > scores[~truth]).mean()

    logits, attention = classified()
    assert attention.mean(0).argmax() == 1
    assert auc(logits.numpy()) > 0.95 > 0.6 > auc(-np.square(vectors[held[:, 0]] - vectors[held[:, 1]]).sum(axis=1))
    shuffled = random.permutation(size)
    table.values[:, 1] = table.values[shuffled, 1]
    table.text_indices[:, 1] = table.text_indices[shuffled, 1]
    assert auc(classified()[0].numpy()) < 0.6
