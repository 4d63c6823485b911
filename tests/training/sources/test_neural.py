import itertools
import json
import math
import mmap
import time
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from endcap.errors import InputError
from endcap_models.export import Export
from endcap_models.lightgcn import LightGCN, LightGCNConfig
from endcap_models.registry import MODELS
from endcap_training.budget import Budget
from endcap_training.config import TrainConfig
from endcap_training.data import memory
from endcap_training.jobs.build import build_release
from endcap_training.neural import tuning
from endcap_training.neural.early_stopping import ValidationTensors
from endcap_training.neural.fit import NetworkFit
from endcap_training.neural.race import race
from endcap_training.neural.seeding import CPU
from endcap_training.neural.tensors import Tensors
from endcap_training.neural.trainer import EarlyStopping, Trainer
from endcap_training.sources.registry import SOURCES, missing_data
from endcap_training.validation.scoring import source_lists
from endcap_training.validation.splits import Split
from logs import catalogue_of, context_of, dataset_of, fitted, fitted_source, log_of, model_of, tastes, user_vectors

ODD_LOGS = {
    "one event": dataset_of([[0]]),
    "one item": dataset_of([[0, 0]] * 120, "timestamp"),
    "one order each": dataset_of([[[0, 1, 2]], [[1, 3]]], "timestamp", items=6),
    "a user who likes nothing": dataset_of([[0, 1], [1, 2]], ratings={(0, 0): 1, (0, 1): 2}),
}


def models_for(dataset):
    return [name for name in MODELS if not missing_data(dataset)[name]]


@pytest.mark.parametrize("name", MODELS)
def test_beats_bestsellers_on_the_same_events_and_repeats_under_a_seed(name):
    dataset = dataset_of(tastes(), "timestamp")
    first, again, other = (fitted(name, dataset, seed, epochs=8) for seed in (1, 1, 2))
    tensors = Tensors(Split(dataset, 1))
    bestsellers = Export(tensors.train.counts[:, None].float(), torch.ones(dataset.actors, 1))
    for queries in tensors.split.queries.values():
        held_out = ValidationTensors(queries, catalogue_of(dataset), CPU)
        assert held_out.ndcg(first.validation, 10) > 1.5 * held_out.ndcg(bestsellers, 10) > 0
    assert first.final.items.equal(again.final.items)
    assert not first.final.items.equal(other.final.items)
    assert json.loads(json.dumps(first.settings))["epochs"] == 8


@pytest.mark.parametrize("case", ODD_LOGS)
def test_an_odd_log_gives_finite_vectors(case):
    for name in models_for(ODD_LOGS[case]):
        export = fitted(name, ODD_LOGS[case], epochs=3).final
        assert all(
            part.isfinite().all() for part in (export.items, export.users, export.fold_in_vectors) if part is not None
        )


def test_a_log_too_small_to_validate_is_learnt_without_scores():
    histories = tastes(users=60)
    result = fitted("lightgcn", dataset_of(histories))
    best = (user_vectors(result.final, log_of(histories)) @ result.final.items.T).topk(10).indices
    assert (best // 20 == torch.arange(60)[:, None] % 4).float().mean() > 0.95
    assert result.validation is None


def test_a_model_is_offered_only_what_it_needs():
    unordered = [name for name in MODELS if name != "sasrec"]
    assert models_for(dataset_of([[0, 1]])) == list(MODELS)
    assert models_for(dataset_of([[0, 1]], "none")) == models_for(ODD_LOGS["one order each"]) == unordered
    assert models_for(dataset_of([[0]], ratings={(0, 0): 1})) == []


def test_held_out_events_reach_the_final_model():
    dataset = dataset_of([[*history, 80] for history in tastes()])
    split = Tensors(Split(dataset, 0))
    assert split.train.counts[80] == 100
    lengths = fitted("lightgcn", dataset, epochs=2, popularity=1).final.items.norm(dim=1)
    assert lengths[80] == pytest.approx(200)


def test_stops_when_the_score_stalls_and_keeps_the_best_weights():
    trainer = Trainer(model_of("lightgcn", log_of(tastes())), math.inf, lambda done, note: None)
    scores, exports = iter([0.1, 0.3, 0.2, 0.29, 0.2, 0.9]), []
    stopping = EarlyStopping(trainer, lambda export: exports.append(export.items) or next(scores))
    stopping.train()
    stopping.restore_best()
    assert len(exports) == 5
    assert trainer.export().items.equal(exports[1])


def searched(score, seconds):
    def fit(config):
        trainer = SimpleNamespace(model=SimpleNamespace(config=config), seconds=1)
        return SimpleNamespace(trainer=trainer, best=SimpleNamespace(score=score(config)))

    leader = tuning.hill_climb(fit, fit(LightGCNConfig()), LightGCN.search_steps, time.monotonic() + seconds)
    return leader.trainer.model.config


@pytest.mark.parametrize(("best", "seconds", "found"), [(0.128, 99, 0.128), (0.25, 99, 0.25), (0.128, 0, 0.2)])
def test_a_search_follows_the_score_while_there_is_time(best, seconds, found):
    config = searched(lambda config: 1 - abs(config.temperature - best), seconds)
    assert (config.temperature, config.embedding_size) == (found, 64)


def test_a_search_stays_put_where_nothing_is_found():
    assert searched(lambda config: 0, math.inf) == LightGCNConfig()


def test_a_training_that_pauses_while_another_runs_loses_nothing():
    context = context_of(dataset_of(tastes()))
    fits = [SOURCES["sasrec"].start(context, SOURCES["sasrec"].configure({"epochs": 4}), math.inf) for _ in range(2)]
    paused, alone = fits
    for _ in range(2):
        paused.train(until=0)
        paused.score("recommend")
        torch.rand(1)
    alone.train(math.inf)
    paused.train(math.inf)
    assert paused.finish(math.inf).final.items.equal(alone.finish(math.inf).final.items)


class Runner(NetworkFit):
    """It has these scores, and stalls after so many seconds of a clock of the test's own."""

    seconds = 0

    def __init__(self, clock, task, scores, needs=math.inf):
        self.clock, self.task, self.score, self.needs = clock, task, scores.get, needs

    def can_use(self, seconds):
        return seconds > 0.01 and self.seconds < self.needs

    def train(self, until):
        seconds = min(until - self.clock.now, self.needs - self.seconds)
        self.seconds += seconds
        self.clock.now += seconds


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0, busy=1)
    times = SimpleNamespace(monotonic=lambda: clock.now, process_time=lambda: clock.now / clock.busy)
    for module in ("budget", "sources.neural", "neural.trainer", "neural.fit", "neural.race"):
        monkeypatch.setattr(f"endcap_training.{module}.time", times)
    return clock


def test_the_leader_of_each_task_gets_most_of_the_time(clock):
    behind, leader = (Runner(clock, "recommend", {"recommend": score}) for score in (0.08, 0.1))
    sequential = Runner(clock, "next_item", {"recommend": 0.05, "next_item": 0.01})
    race(dict.fromkeys([behind, leader, sequential], 1), until=300)
    assert [fit.seconds for fit in (behind, leader, sequential)] == pytest.approx([27, 136, 137], abs=1)


@pytest.mark.parametrize(
    ("scores", "needs", "seconds"),
    [
        ((1, 0.995), (30, math.inf), [30, 70]),
        ((1, 0.995), (math.inf, 11), [89, 11]),
        ((1, 0.9), (30, math.inf), [30, 30]),
        ((1, 0.9), (2, math.inf), [2, 10]),
    ],
)
def test_the_time_that_a_network_leaves_goes_to_those_that_are_level_with_it(clock, scores, needs, seconds):
    fits = [Runner(clock, "recommend", {"recommend": score}, each) for score, each in zip(scores, needs, strict=True)]
    race(dict.fromkeys(fits, 1), until=100)
    assert [fit.seconds for fit in fits] == pytest.approx(seconds)


def test_a_busy_machine_keeps_the_first_network(clock):
    clock.busy = 4
    shared = Budget(TrainConfig(budget=110), events=1000, items=100)
    clock.now = 30
    shared.end_preparation()
    assert shared.affordable(list(MODELS)) == ["lightgcn"]
    assert shared.for_networks(1) == 16


@pytest.mark.parametrize(("events", "minutes"), [(1000, 9), (2_000_000, 18), (100_000_000, 60)])
def test_the_default_budget_grows_with_the_log_up_to_an_hour(clock, events, minutes):
    shared = Budget(TrainConfig(), events, items=100)
    assert shared.for_item_sets(alone=True) == minutes * 60


@pytest.mark.parametrize(
    ("seconds", "items", "queries"), [(100, 4000, 5000), (100, 50_000, 2000), (100, 10**6, 2000), (540, 10**6, 16_000)]
)
def test_a_short_budget_asks_fewer_queries_of_a_large_catalogue(seconds, items, queries):
    assert Budget(TrainConfig(budget=seconds), 1000, items).max_queries == queries


@pytest.mark.parametrize("early_stopping", [True, False])
def test_a_network_keeps_to_its_time(monkeypatch, clock, early_stopping):
    step = Trainer.step

    def step_a_second(*arguments):
        clock.now += 1
        step(*arguments)

    monkeypatch.setattr(Trainer, "step", step_a_second)
    fitted_source("acf", context_of(dataset_of(tastes())), seconds=12, early_stopping=early_stopping)
    assert clock.now == 12


@pytest.mark.parametrize(("name", "settings"), [("lightgcn", {"epochs": 2, "core_items": 48}), ("neighbours", {})])
def test_a_large_validation_source_is_mapped_from_a_file_and_gives_the_same_lists(monkeypatch, name, settings):
    context = context_of(dataset_of(tastes()))
    in_memory = fitted_source(name, context, **settings).validation
    monkeypatch.setattr(memory, "MAX_BYTES_IN_MEMORY", 0)
    mapped = fitted_source(name, context, **settings).validation
    tables = mapped.weights["recommend"] if name == "neighbours" else [mapped.index.vectors, mapped.users.fold_in[0]]
    assert all(isinstance(table.base.base.obj, mmap.mmap) for table in tables)
    memory.release_memory()
    queries = context.split.queries["recommend"]
    numbers = np.arange(len(queries))
    expected = source_lists(in_memory, queries, context.catalogue, 10, numbers)
    np.testing.assert_array_equal(source_lists(mapped, queries, context.catalogue, 10, numbers), expected)


def test_a_budget_that_has_run_out_still_gives_a_scored_model():
    assert fitted("lightgcn", dataset_of(tastes()), budget=0).curve[0]["score"] > 0


def test_stops_on_a_loss_that_is_not_finite(monkeypatch):
    factors, loss = itertools.chain([1, 1], itertools.repeat(math.nan)), LightGCN.loss
    monkeypatch.setattr(LightGCN, "loss", lambda *arguments: loss(*arguments) * next(factors))
    with pytest.raises(InputError, match="learning_rate"):
        fitted("lightgcn", dataset_of(tastes()))


@pytest.mark.parametrize(
    ("name", "settings", "words"),
    [
        ("lightgcn", {"layer": 2}, "layer: Extra"),
        ("lightgcn", {"recipe": "best"}, "'reference'"),
        ("sasrec", {"dropout": 1}, "dropout"),
        ("sasrec", {"heads": 3}, "multiple of heads"),
        ("edgrec", {"fan_out": [4]}, "bpr"),
    ],
)
def test_a_wrong_setting_is_named(name, settings, words):
    with pytest.raises(InputError, match=f"settings of {name}.*{words}"):
        TrainConfig(settings={name: settings})


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"settings": {"auto": {"decay": 1}}}, "auto has no settings"),
        ({"settings": {"acf": 3}}, "a table"),
        ({"settings": {"neighbours": {"decay": 2}}}, "settings of neighbours.*decay"),
        ({"settings": {"ex3": {"epochs": 0}}}, "settings of ex3.*epochs"),
        ({"models": ["bert"]}, "no model 'bert'"),
        ({"budget": 0}, "budget"),
        ({"seed": -1}, "seed"),
        ({"device": "tpu"}, "device"),
        ({"seen": "show"}, "seen"),
    ],
)
def test_a_wrong_config_is_refused_at_once(fields, words):
    with pytest.raises(InputError, match=words):
        TrainConfig(**fields)


@pytest.mark.parametrize(
    ("seconds", "expected"), [(6, []), (10, ["lightgcn"]), (25, ["lightgcn", "sasrec", "autoencoder"]), (40, MODELS)]
)
def test_a_short_budget_pays_for_fewer_networks(clock, seconds, expected):
    shared = Budget(TrainConfig(budget=seconds), events=1000, items=100)
    clock.now = 0.1
    assert set(shared.affordable(list(MODELS))) == set(expected)


@pytest.mark.parametrize(("models", "expected"), [(["auto"], set()), (["auto", "lightgcn"], {"lightgcn"})])
def test_only_a_network_that_was_not_named_is_left_out_for_want_of_time(tmp_path, caplog, models, expected):
    made = build_release(tmp_path, dataset_of(tastes(users=40)), TrainConfig(models, budget=0.01))
    assert made.sources.keys() & MODELS == expected
    assert made.fallback_chains["recommend"] == [*(expected or ["neighbours"]), "popular"]
    assert ("no time for lightgcn, autoencoder" in caplog.text) == (not expected)
