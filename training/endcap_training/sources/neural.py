"""Fits the neural models on one dataset: each until its held-out score stalls, and then on every event."""

import math
import time
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import torch
from pydantic import ValidationError
from rich.progress import Progress

from endcap.errors import wrong_settings
from endcap_models.base import Config, SearchStep
from endcap_models.export import Export
from endcap_models.interactions import Interactions
from endcap_models.registry import MODELS
from endcap_training.neural.tensors import Tensors
from endcap_training.neural.trainer import FINISH, Trainer
from endcap_training.neural.tuning import hill_climb
from endcap_training.validation.splits import Split

STOPPING_DEPTH = 50  # NDCG this deep is steadier than NDCG@10
FINISH_FOR_UNSEEN = 7  # times the share of the events that were held out: where that is large, the finish is longer
UNVALIDATED_EPOCHS, UNVALIDATED_STEPS = 30, 100  # a log too small to validate gets whichever is more


@dataclass(frozen=True)
class Fitted:
    export: Export  # on the CPU, in float32
    settings: dict[str, Any]
    curve: list[dict[str, float]]  # epoch, seconds and loss as training went on, and the score where there was one
    seconds: float
    validated: Export | None  # as it was before it learnt from the held-out events; None if none were


def fit_models(
    split: Split,
    names: Sequence[str],
    *,
    budget: float = math.inf,
    settings: Mapping[str, Mapping[str, Any]],
    progress: Progress,
    search: bool = False,
) -> dict[str, Fitted]:
    """Fit the named models within `budget` seconds in all. Time that one model leaves goes to those after it.

    With `search`, a model that is quick to fit tries other values of the settings that the caller left alone.
    """
    deadline = time.monotonic() + budget
    whole = Tensors(split)
    configs = {name: configure(name, settings.get(name, {}), whole) for name in MODELS if name in names}
    limits = {name: (config.core_items, config.core_events) for name, config in configs.items()}
    parts = {limit: whole.cut_to(*limit) for limit in set(limits.values())}
    del whole  # a large log's take gigabytes
    fitted: dict[str, Fitted] = {}
    for name, limit in limits.items():
        now, given = time.monotonic(), settings.get(name, {})
        waiting = sum(MODELS[each].time_share for each in limits if each not in fitted)
        due = now + (deadline - now) * MODELS[name].time_share / waiting
        search_steps = [
            move for move in MODELS[name].search_steps if search and given.keys().isdisjoint({move.setting, "recipe"})
        ]
        torch.manual_seed(split.seed)
        fitted[name] = fit(name, configure(name, given, parts[limit]), parts[limit], due, progress, search_steps)
    return fitted


def configure(name: str, settings: Mapping[str, Any], tensors: Tensors) -> Config:
    try:
        return MODELS[name].configure(tensors.full, settings)
    except ValidationError as error:
        raise wrong_settings(name, error) from error


def fit(
    name: str,
    config: Config,
    tensors: Tensors,
    deadline: float,
    progress: Progress,
    search_steps: Sequence[SearchStep] = (),
) -> Fitted:
    start, bar = time.monotonic(), progress.add_task(name, total=1)

    def show(done: float, note: str) -> None:
        progress.update(bar, completed=done, description=f"{name}: {note}")

    def trainer_of(config: Config, log: Interactions) -> Trainer:
        return Trainer(MODELS[name](config, log).to(tensors.device), deadline, show)

    def explored(config: Config) -> Trainer:
        trainer = trainer_of(config, tensors.training)
        trainer.fit_with_early_stopping(
            lambda export: tensors.validation[MODELS[name].task].ndcg(export, STOPPING_DEPTH)
        )
        return trainer

    validated = None
    if config.early_stopping and tensors.validation:
        trainer = hill_climb(explored, config, search_steps, deadline)
        validated = deepcopy(trainer.export()).finished(tensors.training_core)
        unseen = 1 - len(tensors.training.item) / len(tensors.full.item)
        finish = min(max(FINISH, FINISH_FOR_UNSEEN * unseen), 1)
        trainer.run(max(round(finish * trainer.steps), trainer.epoch_steps), decay=True, log=tensors.full)
    else:
        trainer = trainer_of(config, tensors.full)
        steps = config.epochs * trainer.epoch_steps
        if config.early_stopping:
            steps = min(steps, max(UNVALIDATED_EPOCHS * trainer.epoch_steps, UNVALIDATED_STEPS))
        trainer.run(steps, decay=config.early_stopping)
    progress.update(bar, completed=1, description=name)
    export, settings = trainer.export().finished(tensors.core), trainer.model.config.model_dump(mode="json")
    return Fitted(export, settings, trainer.curve, time.monotonic() - start, validated)
