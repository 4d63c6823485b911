"""Small numbered logs, and models fitted to them, for the tests of the models and of training."""

import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

from endcap.catalogue.catalogue import Catalogue
from endcap.catalogue.files import write_catalogue
from endcap.release.release import Release
from endcap.release.repository import LocalRepository
from endcap_models.registry import MODELS
from endcap_training.data.dataset import Dataset, Events
from endcap_training.neural.fit import fit_network
from endcap_training.neural.tensors import Tensors
from endcap_training.neural.trainer import Trainer
from endcap_training.sources.base import FitContext
from endcap_training.sources.registry import SOURCES
from endcap_training.validation.splits import Split


def dataset_of(histories, ordering="position", items=None, ratings=None, attributes=None):
    """A history is a list of steps: an item, or a list of items for an order. `ratings` is keyed by user and item."""
    steps = [(user, day, step) for user, history in enumerate(histories) for day, step in enumerate(history)]
    rows = sorted(
        (user, 0 if ordering == "none" else day, number if isinstance(step, list) else -1, item)
        for number, (user, day, step) in enumerate(steps)
        for item in (step if isinstance(step, list) else [step])
    )
    actor, day, order, item = np.array(rows, np.int32).T
    rating = np.array([(ratings or {}).get(pair, np.nan) for pair in zip(actor, item, strict=True)], np.float32)
    zeros = np.zeros(len(rows), np.int16)
    events = Events(actor, item, day * 86400.0, order, zeros, rating, np.where(rating < 4, 0.0, 1.0), zeros)
    user_ids, item_ids = ([f"{n:06}" for n in range(size)] for size in (len(histories), items or item.max() + 1))
    return Dataset(events, user_ids, item_ids, len(histories), ["event"], ordering, attributes=attributes or {})


def dated(dataset, days):
    """With each event so many days after the start of 2011."""
    return replace(dataset, ordering="timestamp", events=replace(dataset.events, time=1293840000 + 86400.0 * days))


def tastes(users=200, groups=4, shelf=20, length=8, seed=0):
    """User `u` keeps to the shelf of group `u % groups`, and favours its first items."""
    random, odds = np.random.default_rng(seed), 1 / np.arange(3, shelf + 3)
    return [
        (user % groups * shelf + random.choice(shelf, length, replace=False, p=odds / odds.sum())).tolist()
        for user in range(users)
    ]


def log_of(histories, **options):
    return Tensors(Split(dataset_of(histories, **options), seed=0)).full


def model_of(name, log, steps=0, **settings):
    torch.manual_seed(0)
    model = MODELS[name](MODELS[name].configure(log, settings), log)
    if steps:
        Trainer(model, np.inf, lambda done, note: None).run(steps, decay=True)
    return model.eval()


def catalogue_of(dataset):
    """Its files are mapped, and so outlive their folder."""
    with TemporaryDirectory() as folder:
        counts = np.ones(len(dataset.item_ids), int)
        return Catalogue(Path(folder), write_catalogue(Path(folder), dataset.item_ids, dataset.attributes, counts))


def context_of(dataset, seed=0, seen=None, **fields):
    return FitContext(Split(dataset, seed, seen), catalogue_of(dataset), **fields)


def fitted_source(name, context, seconds=np.inf, **settings):
    return SOURCES[name].fit(context, SOURCES[name].configure(settings), seconds)


def fitted(name, dataset, seed=0, budget=np.inf, **settings):
    """A network, still in torch."""
    config = SOURCES[name].configure(settings)
    tensors = Tensors(Split(dataset, seed)).restrict(config.core_items, config.core_events)
    return fit_network(
        name, SOURCES[name].task, settings, tensors, catalogue_of(dataset), deadline=time.monotonic() + budget
    )


def current_release(data_dir):
    repository = LocalRepository(data_dir)
    return Release(repository.folder(repository.current()))


def dense_propagation(log, nodes, layers):
    adjacency = torch.zeros(len(nodes), len(nodes))
    adjacency[log.user, log.users + log.item] = adjacency[log.users + log.item, log.user] = 1
    scale = adjacency.sum(1).clamp(min=1) ** -0.5
    normalised = scale[:, None] * adjacency * scale
    return sum(normalised.matrix_power(layer) @ nodes for layer in range(layers + 1)) / (layers + 1)


def user_vectors(export, log):
    """The formula in `Export`'s docstring."""
    positive = torch.zeros(log.users, log.items)
    positive[log.user, log.item] = 1
    return export.users + positive @ export.fold_in_vectors / positive.sum(1, keepdim=True).clamp(min=1).sqrt()


def noisy(users=1200, items=400, seed=0):
    """Histories that no model can predict well, as real ones are.

    An item is chosen by its popularity and the user's taste in 8 dimensions or, a third of the time, is one of the
    three that tend to follow the last. A tenth of the events are of any item at all.
    """
    random = np.random.default_rng(seed)
    affinities = random.normal(size=(users, 8)) @ random.normal(size=(8, items)) * 0.8 + random.normal(size=items)
    successors = random.integers(items, size=(items, 3))
    histories = []
    for affinity in affinities:
        by_taste = np.argsort(-affinity - random.gumbel(size=items))
        history = [by_taste[0]]
        for favourite in by_taste[1 : random.integers(8, 30)]:
            options = [favourite, random.choice(successors[history[-1]]), random.integers(items)]
            history.append(random.choice(options, p=[0.57, 0.33, 0.1]))
        histories.append(list(dict.fromkeys(map(int, history))))
    return histories
