"""`fit_endcap.py MODEL race|whole`: one of Endcap's models with its default settings, on train.csv.

A race learns from every row, as the peers do, and reports wherever the training loop would validate. The whole is the
fit of `endcap train`, which holds events out, stops by itself, and then finishes on every row.
"""

import math
import sys
from pathlib import Path

import torch
from rich.progress import Progress

from checkpoints import Checkpoints, K, Ragged
from endcap_models.export import Export
from endcap_models.registry import MODELS
from endcap_training.neural.early_stopping import ValidationTensors
from endcap_training.neural.tensors import Tensors
from endcap_training.neural.trainer import Trainer
from endcap_training.reading import ReadOptions, read_dataset
from endcap_training.sources.neural import configure, fit_models
from endcap_training.validation.splits import Split

name, mode = sys.argv[1:]
dataset = read_dataset([Path("train.csv")], options=ReadOptions(non_products=()))
split = Split(dataset, seed=0)
tensors = Tensors(split)
log = tensors.full


@torch.no_grad()
def lists(export: Export) -> Ragged:
    users = torch.arange(log.users)
    scores = (
        ValidationTensors(users, log.histories, log.positive, log.positive, log.positive).vectors(export, users)
        @ export.items.T
    )
    scores[log.user, log.item] = -torch.inf
    best = zip(dataset.user_ids, scores.topk(K).indices.tolist(), strict=True)
    return {user: [dataset.item_ids[item] for item in items] for user, items in best}


def validate(export: Export) -> float:
    """Always a gain, since the judge of the race decides when to stop."""
    checkpoints.report(lambda: lists(export))
    return trainer.steps


checkpoints = Checkpoints()
if mode == "race":
    torch.manual_seed(0)
    trainer = Trainer(MODELS[name](configure(name, {}, tensors), log), math.inf, lambda *_: None)
    trainer.fit_with_early_stopping(validate)
else:
    fitted = fit_models(split, [name], settings={}, progress=Progress(disable=True))
    checkpoints.report(lambda: lists(fitted[name].export))
