"""Fits the neural models on one dataset, and scores them all on the same held-out events."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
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
from endcap_models.model import Config, Move
from endcap_models.registry import MODELS
from endcap_training.loop import FINISH, Trainer
from endcap_training.split import Split
from endcap_training.tensors import components_of, interactions_of
from endcap_training.validation import quiz_of

STOPPING_DEPTH = 50  # NDCG this deep is steadier than NDCG@10
FINISH_FOR_UNSEEN = 7  # times the share of the events that were held out: where that is large, the finish is longer
WORTH_A_MOVE = 1.003
SPARE_TRIALS = 3  # another trial starts only if there is time for so many of the first
UNVALIDATED_EPOCHS, UNVALIDATED_STEPS = 30, 100  # a log too small to validate gets whichever is more


@dataclass(frozen=True)
class Fitted:
    export: Export  # on the CPU, in float32
    settings: dict[str, Any]
    scores: dict[str, float]  # NDCG@10 for each route; empty if the log is too small to validate
    curve: list[dict[str, float]]  # epoch, seconds and loss as training went on, and the score where there was one
    seconds: float
    validated: Export | None  # as it was before it learnt from the held-out events


class Tensors:
    """A split in the forms that the networks need."""

    def __init__(self, split: Split) -> None:
        self.split, self.device = split, torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self.quizzes = {route: quiz_of(questions, self.device) for route, questions in split.questions.items()}

    @cached_property
    def components(self) -> Bools:
        return components_of(self.split.dataset)

    @cached_property
    def training(self) -> Interactions:
        return interactions_of(self.split.older, self.split.dataset, self.components, self.device)

    @cached_property
    def everything(self) -> Interactions:
        return interactions_of(self.split.timeline, self.split.dataset, self.components, self.device)

    def within(self, core: Core) -> "Tensors":
        part = copy(self)
        part.training, part.everything = core.within(self.training), core.within(self.everything)
        part.quizzes = {route: quiz.within(core) for route, quiz in self.quizzes.items()}
        return part

    def scores(self, export: Export) -> dict[str, float]:
        return {route: quiz.ndcg(export, 10) for route, quiz in self.quizzes.items()}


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
    tensors = Tensors(split)
    configs = {name: configure(name, settings.get(name, {}), tensors) for name in MODELS if name in names}
    limits = {name: (config.core_items, config.core_events) for name, config in configs.items()}
    cores = {limit: Core.of(tensors.training, *limit) for limit in set(limits.values())}
    parts = {limit: tensors.within(core) if core else tensors for limit, core in cores.items()}
    del tensors  # a large log's take gigabytes
    fitted: dict[str, Fitted] = {}
    for name, config in configs.items():
        now = time.monotonic()
        torch.manual_seed(split.seed)
        due = now + (deadline - now) / (len(configs) - len(fitted))
        given = settings.get(name, {})
        moves = [move for move in MODELS[name].moves if search and given.keys().isdisjoint({move.setting, "recipe"})]
        core, part = cores[limits[name]], parts[limits[name]]
        if core:
            result = fit(name, configure(name, given, part), part, due, progress, moves)
            validated = result.validated and of_core(result.validated, core)
            fitted[name] = replace(result, export=of_core(result.export, core), validated=validated)
        else:
            fitted[name] = fit(name, config, part, due, progress, moves)
    return fitted


def configure(name: str, settings: Mapping[str, Any], tensors: Tensors) -> Config:
    try:
        return MODELS[name].configure(tensors.everything, settings)
    except ValidationError as error:
        raise wrong_settings(name, error) from error


def fit(
    name: str, config: Config, tensors: Tensors, deadline: float, progress: Progress, moves: Sequence[Move] = ()
) -> Fitted:
    start, task = time.monotonic(), progress.add_task(name, total=1)

    def trainer_of(config: Config, log: Interactions) -> Trainer:
        model = MODELS[name](config, log).to(tensors.device)
        return Trainer(
            model, deadline, lambda done, note: progress.update(task, completed=done, description=f"{name}: {note}")
        )

    def explored(config: Config) -> Trainer:
        trainer = trainer_of(config, tensors.training)
        trainer.explore(lambda export: tensors.quizzes[MODELS[name].route].ndcg(export, STOPPING_DEPTH))
        return trainer

    validated = config.early_stopping and tensors.quizzes
    trainer = climbed(explored, config, moves, deadline) if validated else trainer_of(config, tensors.everything)
    scores, before_finish, epoch, config = {}, None, trainer.epoch_steps, trainer.model.config
    if validated:
        scores, before_finish = tensors.scores(trainer.export()), on_cpu(deepcopy(trainer.export()))
        unseen = 1 - len(tensors.training.item) / len(tensors.everything.item)
        finish = min(max(FINISH, FINISH_FOR_UNSEEN * unseen), 1)
        trainer.run(max(round(finish * trainer.steps), epoch), decay=True, log=tensors.everything)
    elif config.early_stopping:
        trainer.run(min(config.epochs * epoch, max(UNVALIDATED_EPOCHS * epoch, UNVALIDATED_STEPS)), decay=True)
    else:
        trainer.run(config.epochs * epoch, decay=False)
    progress.update(task, completed=1, description=name)
    export = on_cpu(trainer.export())
    return Fitted(
        export, config.model_dump(mode="json"), scores, trainer.curve, time.monotonic() - start, before_finish
    )


def climbed(explored: Callable[[Config], Trainer], config: Config, moves: Sequence[Move], deadline: float) -> Trainer:
    """Make each move for as long as it gains, and there is time."""

    def score(trainer: Trainer) -> float:
        return max(point["score"] for point in trainer.curve)

    best, moved = explored(config), set()
    seconds = time.monotonic() - best.start
    for setting, factor, most in moves:
        for _ in range(0 if setting in moved else most):
            if time.monotonic() + SPARE_TRIALS * seconds > deadline:
                return best
            value = round(getattr(best.model.config, setting) * factor, 3)
            trial = explored(best.model.config.model_copy(update={setting: value}))
            if score(trial) < score(best) * WORTH_A_MOVE:
                break
            best = trial
            moved.add(setting)
    return best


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
