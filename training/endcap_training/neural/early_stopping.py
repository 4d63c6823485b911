"""Scores an `Export` on held-out events, building each query as serving would."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from endcap.arrays import Ints
from endcap_models.common.head_items import Core
from endcap_models.export import Export
from endcap_models.interactions import Lists
from endcap_training.validation.queries import Questions

SCORES_AT_ONCE = 2**23
MOST_QUESTIONS = 5000  # enough to tell two checkpoints apart


@dataclass(frozen=True)
class Quiz:
    """Questions as tensors, quick enough to ask after every epoch. One row a query."""

    owner: Tensor
    history: Lists  # the liked items before it, oldest first
    liked: Lists  # the same, each once
    hidden: Lists  # the items that it may not be answered with
    wanted: Lists

    def within(self, core: Core) -> "Quiz":
        return Quiz(core.user_rows[self.owner], *map(core.inside, (self.history, self.liked, self.hidden, self.wanted)))

    def vectors(self, export: Export, rows: Tensor) -> Tensor:
        inputs = []
        if export.users is not None:
            user = export.users[self.owner[rows]]
            if export.fold is not None:
                lengths = self.liked.lengths[rows]
                total = F.embedding_bag(self.liked.of(rows)[1], export.fold, lengths.cumsum(0) - lengths, mode="sum")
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
        discount = 1 / torch.arange(2, min(k, items) + 2, device=self.owner.device).log2()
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
        return total / len(self.owner)


def quiz_of(questions: Questions, device: torch.device) -> Quiz:
    """A sample of the questions, the made-up visits apart."""
    numbers = np.flatnonzero(~questions.is_visit)[:MOST_QUESTIONS]
    rows, events = questions.histories(numbers)

    def lists(rows: Ints, items: Ints) -> Lists:
        lengths = np.bincount(rows, minlength=len(numbers))
        return Lists(*(torch.tensor(part, dtype=torch.long, device=device) for part in (items, lengths)))

    liked, hidden, items = events["weight"] > 0, questions.hides[events["kind"]], events["item"].copy()
    pairs, wanted = np.unique((rows << 32 | items)[liked]), questions.rows < len(numbers)
    return Quiz(
        torch.tensor(questions.owners[numbers], dtype=torch.long, device=device),
        lists(rows[liked], items[liked]),
        lists(pairs >> 32, pairs & 0xFFFFFFFF),
        lists(rows[hidden], items[hidden]),
        lists(questions.rows[wanted], questions.items[wanted]),
    )
