"""Fits one neural model: until its score on the held-out events stalls, and then on every event."""

import math
from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from endcap.catalogue.catalogue import Catalogue
from endcap.errors import wrong_settings
from endcap_models.base import Config
from endcap_models.export import Export
from endcap_models.interactions import Interactions
from endcap_models.registry import MODELS
from endcap_training.neural.early_stopping import ValidationTensors
from endcap_training.neural.seeding import seeded
from endcap_training.neural.tensors import Tensors
from endcap_training.neural.trainer import REFIT_SHARE, Trainer
from endcap_training.neural.tuning import hill_climb

REFIT_PER_HELD_OUT_SHARE = 7  # where much of the log was held out, the refit is longer
# A log that is too small to validate on is trained for whichever is more.
UNVALIDATED_EPOCHS = 30
UNVALIDATED_STEPS = 100


@dataclass(frozen=True)
class FittedNetwork:
    final: Export  # on the CPU, in float32
    validation: Export | None  # as it was before it learnt from the held-out events; None if none were
    settings: dict[str, Any]
    curve: list[dict[str, float]]


def fit_network(
    name: str,
    task: str,
    settings: Mapping[str, Any],
    tensors: Tensors,
    catalogue: Catalogue,
    *,
    deadline: float = math.inf,
    show: Callable[[float, str], None] = lambda done, note: None,
    search: bool = False,
) -> FittedNetwork:
    """The score on the queries of `task` decides when to stop.

    With `search`, a model that is quick to fit tries other values of what `settings` leaves open.
    """
    model_class = MODELS[name]
    try:
        config = model_class.configure(tensors.full, settings)
    except ValidationError as error:
        raise wrong_settings(name, error) from error
    queries = tensors.split.queries

    def new_trainer(config: Config, interactions: Interactions) -> Trainer:
        return Trainer(model_class(config, interactions).to(tensors.device), deadline, show)

    def fit_with_early_stopping(config: Config) -> Trainer:
        trainer = new_trainer(config, tensors.train)
        trainer.fit_with_early_stopping(held_out.ndcg)
        return trainer

    validation = None
    with seeded(tensors.split.seed, tensors.device):
        if config.early_stopping and queries:
            held_out = ValidationTensors(queries[task], catalogue, tensors.device, tensors.train_head)
            may_search = search and "recipe" not in settings
            steps = [step for step in model_class.search_steps if may_search and step.setting not in settings]
            trainer = hill_climb(fit_with_early_stopping, config, steps, deadline)
            validation = deepcopy(trainer.export()).for_serving(tensors.train_head)
            trainer.refit(tensors.full, _refit_steps(trainer, tensors))
        else:
            trainer = new_trainer(config, tensors.full)
            trainer.run(_unvalidated_steps(trainer), decay=config.early_stopping)
    final = trainer.export().for_serving(tensors.full_head)
    return FittedNetwork(final, validation, trainer.model.config.model_dump(mode="json"), trainer.curve)


def _refit_steps(trainer: Trainer, tensors: Tensors) -> int:
    held_out_share = 1 - len(tensors.train.item) / len(tensors.full.item)
    share = min(max(REFIT_SHARE, REFIT_PER_HELD_OUT_SHARE * held_out_share), 1)
    return max(round(share * trainer.steps), trainer.epoch_steps)


def _unvalidated_steps(trainer: Trainer) -> int:
    config = trainer.model.config
    steps = config.epochs * trainer.epoch_steps
    if config.early_stopping:
        return min(steps, max(UNVALIDATED_EPOCHS * trainer.epoch_steps, UNVALIDATED_STEPS))
    return steps
