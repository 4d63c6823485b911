"""Fits the neural models on one dataset, and scores them all on the same held-out events."""

import math
import time
from collections.abc import Mapping, Sequence
from copy import copy, deepcopy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch
from pydantic import ValidationError
from rich.progress import Progress

from endcap.arrays import Bools
from endcap.errors import wrong_settings
from endcap_models.core import Core, StandingIn
from endcap_models.export import Export
from endcap_models.interactions import Interactions
from endcap_models.model import Config
from endcap_models.registry import MODELS
from endcap_training.dataset import Dataset
from endcap_training.loop import FINISH, Trainer
from endcap_training.split import REPEATS_FROM, changes, hold_out, repeat_share, timeline_of
from endcap_training.tensors import components_of, interactions_of
from endcap_training.validation import questions_of

STOPPING_DEPTH = 50  # NDCG this deep is steadier than NDCG@10
UNVALIDATED_EPOCHS, UNVALIDATED_STEPS = 30, 100  # a log too small to validate gets whichever is more


@dataclass(frozen=True)
class Fitted:
    export: Export  # on the CPU, in float32
    settings: dict[str, Any]
    scores: dict[str, float]  # NDCG@10 for each route; empty if the log is too small to validate
    curve: list[dict[str, float]]  # epoch, seconds and loss as training went on, and the score where there was one
    seconds: float
    validated: Export | None  # as it was before it learnt from the held-out events


class Split:
    """A dataset in the forms that fitting needs."""

    def __init__(self, dataset: Dataset, seed: int) -> None:
        self.dataset, self.device = dataset, torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self.timeline = timeline_of(dataset, seed)
        held = hold_out(self.timeline, dataset.order == "timestamp", seed)
        self.older = self.timeline[~held]
        self.questions = questions_of(self.timeline, held, repeat_share(self.timeline) < REPEATS_FROM, self.device)

    @cached_property
    def components(self) -> Bools:
        return components_of(self.dataset)

    @cached_property
    def training(self) -> Interactions:
        return interactions_of(self.older, self.dataset, self.components, self.device)

    @cached_property
    def everything(self) -> Interactions:
        return interactions_of(self.timeline, self.dataset, self.components, self.device)

    def within(self, core: Core) -> "Split":
        part = copy(self)
        part.training, part.everything = core.within(self.training), core.within(self.everything)
        part.questions = {route: questions.within(core) for route, questions in self.questions.items()}
        return part

    def scores(self, export: Export) -> dict[str, float]:
        return {route: questions.ndcg(export, 10) for route, questions in self.questions.items()}


def models_for(dataset: Dataset) -> list[str]:
    """The models that this log can train."""
    timeline = timeline_of(dataset, seed=0)
    liked = timeline[timeline.liked]
    has_sequences = dataset.order != "none" and changes(liked.step).sum() > changes(liked.events.owner).sum()
    return [name for name, model in MODELS.items() if len(liked.events) and (has_sequences or not model.needs_order)]


def fit_models(
    dataset: Dataset,
    names: Sequence[str],
    *,
    seed: int,
    budget: float | None,
    settings: Mapping[str, Mapping[str, Any]],
    progress: Progress,
) -> dict[str, Fitted]:
    """Fit the named models within `budget` seconds in all. Time that one model leaves goes to those after it."""
    deadline = time.monotonic() + (math.inf if budget is None else budget)
    split = Split(dataset, seed)
    configs = {name: configure(name, settings.get(name, {}), split) for name in MODELS if name in names}
    fitted: dict[str, Fitted] = {}
    for name, config in configs.items():
        now = time.monotonic()
        torch.manual_seed(seed)
        due = now + (deadline - now) / (len(configs) - len(fitted))
        if core := Core.of(split.training, config.core_items, config.core_events):
            part = split.within(core)
            result = fit(name, configure(name, settings.get(name, {}), part), part, due, progress)
            validated = result.validated and of_core(result.validated, core)
            fitted[name] = replace(result, export=of_core(result.export, core), validated=validated)
        else:
            fitted[name] = fit(name, config, split, due, progress)
    return fitted


def configure(name: str, settings: Mapping[str, Any], split: Split) -> Config:
    try:
        return MODELS[name].configure(split.everything, settings)
    except ValidationError as error:
        raise wrong_settings(name, error) from error


def fit(name: str, config: Config, split: Split, deadline: float, progress: Progress) -> Fitted:
    start = time.monotonic()
    task = progress.add_task(name, total=1)
    validated = config.early_stopping and split.questions
    model = MODELS[name](config, split.training if validated else split.everything).to(split.device)
    trainer = Trainer(
        model, deadline, lambda done, note: progress.update(task, completed=done, description=f"{name}: {note}")
    )
    scores, before_finish, epoch = {}, None, trainer.epoch_steps
    if validated:
        trainer.explore(lambda export: split.questions[model.route].ndcg(export, STOPPING_DEPTH))
        scores, before_finish = split.scores(trainer.export()), on_cpu(deepcopy(trainer.export()))
        trainer.run(max(round(FINISH * trainer.steps), epoch), decay=True, log=split.everything)
    elif config.early_stopping:
        trainer.run(min(config.epochs * epoch, max(UNVALIDATED_EPOCHS * epoch, UNVALIDATED_STEPS)), decay=True)
    else:
        trainer.run(config.epochs * epoch, decay=False)
    progress.update(task, completed=1, description=name)
    export = on_cpu(trainer.export())
    return Fitted(
        export, config.model_dump(mode="json"), scores, trainer.curve, time.monotonic() - start, before_finish
    )


def of_core(export: Export, core: Core) -> Export:
    core, network = core.cpu(), export.network
    if network and export.window:
        network = StandingIn(network, core.stand_ins(export.items))
    return replace(export, network=network, core=core)


def on_cpu(export: Export) -> Export:
    tensors: dict[str, Any] = {
        name: value.detach().cpu() for name, value in vars(export).items() if torch.is_tensor(value)
    }
    network = export.network and export.network.cpu().eval().requires_grad_(False)
    return replace(export, network=network, **tensors)
