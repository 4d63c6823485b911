"""Scores an `Export` on held-out events, building each query as serving would."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from endcap.arrays import Ints
from endcap_models.common.head_items import Head
from endcap_models.export import Export
from endcap_models.interactions import Ragged
from endcap_training.validation.queries import EvalQueries

SCORES_AT_ONCE = 2**23
MAX_QUERIES = 5000  # enough to tell two checkpoints apart


@dataclass(frozen=True)
class ValidationTensors:
    """Questions as tensors, quick enough to ask after every epoch. One row a query."""

    actor: Tensor
    history: Ragged  # the liked items before it, oldest first
    positive: Ragged  # the same, each once
    hidden: Ragged  # the items that it may not be answered with
    wanted: Ragged

    def within(self, core: Head) -> "ValidationTensors":
        return ValidationTensors(
            core.user_rows[self.actor], *map(core.inside, (self.history, self.positive, self.hidden, self.wanted))
        )

    def vectors(self, export: Export, rows: Tensor) -> Tensor:
        inputs = []
        if export.users is not None:
            user = export.users[self.actor[rows]]
            if export.fold is not None:
                lengths = self.positive.lengths[rows]
                total = F.embedding_bag(self.positive.of(rows)[1], export.fold, lengths.cumsum(0) - lengths, mode="sum")
                user = user + total / lengths[:, None].clamp(min=1).sqrt()
            inputs.append(user)
        if export.window:
            lengths = self.history.lengths[rows, None]
            places = lengths + torch.arange(-min(export.window, max(int(lengths.max()), 1)), 0, device=rows.device)
            items = self.history.values[(self.history.starts[rows, None] + places).clamp(min=0)]
            inputs.append((items + 1) * (places >= 0))
        return inputs[0] if export.network is None else export.network(*inputs)

    @torch.no_grad()
    def ndcg(self, export: Export, k: int) -> float:
        """The mean NDCG@k, ranking the whole catalogue."""
        items = len(export.items)
        discount = 1 / torch.arange(2, min(k, items) + 2, device=self.actor.device).log2()
        total = 0.0
        # Histories of like length go together, so that little is padded.
        for rows in self.history.lengths.argsort(stable=True).split(min(max(SCORES_AT_ONCE // items, 16), 256)):
            scores = self.vectors(export, rows) @ export.items.T
            scores[self.hidden.of(rows)] = -torch.inf
            wanted = torch.zeros_like(scores, dtype=torch.bool)
            wanted[self.wanted.of(rows)] = True
            hits = wanted.gather(1, scores.topk(len(discount)).indices)
            ideal = discount.cumsum(0)[self.wanted.lengths[rows].clamp(1, len(discount)) - 1]
            total += float(((hits * discount).sum(1) / ideal).sum())
        return total / len(self.actor)


def validation_tensors(questions: EvalQueries, device: torch.device) -> ValidationTensors:
    """A sample of the questions, the made-up visits apart."""
    numbers = np.flatnonzero(~questions.is_simulated_session)[:MAX_QUERIES]
    rows, events = questions.histories(numbers)

    def lists(rows: Ints, items: Ints) -> Ragged:
        lengths = np.bincount(rows, minlength=len(numbers))
        return Ragged(*(torch.tensor(part, dtype=torch.long, device=device) for part in (items, lengths)))

    positive, hidden, items = events["weight"] > 0, questions.hides[events["kind"]], events["item"].copy()
    pairs, wanted = np.unique((rows << 32 | items)[positive]), questions.rows < len(numbers)
    return ValidationTensors(
        torch.tensor(questions.actors[numbers], dtype=torch.long, device=device),
        lists(rows[positive], items[positive]),
        lists(pairs >> 32, pairs & 0xFFFFFFFF),
        lists(rows[hidden], items[hidden]),
        lists(questions.rows[wanted], questions.items[wanted]),
    )
