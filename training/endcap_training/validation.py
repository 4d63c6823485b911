"""Scores an `Export` on held-out events, building each query as serving would."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from endcap.arrays import Bools
from endcap_models.core import Core
from endcap_models.export import Export
from endcap_models.interactions import Lists, spans
from endcap_models.model import Route
from endcap_training.split import Timeline, changes

SCORES_AT_ONCE = 2**23


@dataclass(frozen=True)
class Questions:
    """One row a query."""

    owner: Tensor
    history: Lists  # the liked items before it, oldest first
    liked: Lists  # the same, each once
    hidden: Lists  # the items that it may not be answered with
    wanted: Lists

    def within(self, core: Core) -> "Questions":
        return Questions(
            core.user_rows[self.owner], *map(core.inside, (self.history, self.liked, self.hidden, self.wanted))
        )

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


def questions_of(timeline: Timeline, held: Bools, hide_seen: bool, device: torch.device) -> dict[Route, Questions]:
    """`recommend` asks once for all of an owner's held-out items; `next_item` asks before each held-out step.

    Empty if there is nothing to ask.
    """
    events = timeline.events
    item, liked = torch.as_tensor(events.item, dtype=torch.long), torch.as_tensor(timeline.liked)
    base = int(events.item.max(initial=0)) + 1

    def ask(unit: np.ndarray) -> Questions:
        cuts = np.flatnonzero(changes(unit) & held)
        owner = events.owner[cuts]
        begin, cut, end = map(
            torch.as_tensor, (events.owner.searchsorted(owner), cuts, unit.searchsorted(unit[cuts], "right"))
        )

        def keys(starts: Tensor, stops: Tensor, only_liked: bool) -> Tensor:
            which, rows = spans(starts, stops - starts)
            return (which * base + item[rows])[liked[rows] if only_liked else slice(None)]

        history = keys(begin, cut, only_liked=True)
        hidden = keys(begin, cut if hide_seen else begin, only_liked=False)
        wanted = keys(cut, end, only_liked=True).unique()
        wanted = wanted[~torch.isin(wanted, hidden)]
        asked = torch.bincount(wanted // base, minlength=len(cuts)) > 0

        def lists(keys: Tensor) -> Lists:
            lengths = torch.bincount(keys // base, minlength=len(cuts))[asked]
            return Lists((keys[asked[keys // base]] % base).to(device), lengths.to(device))

        owners = torch.as_tensor(owner, dtype=torch.long)[asked].to(device)
        return Questions(owners, lists(history), lists(history.unique()), lists(hidden), lists(wanted))

    questions: dict[Route, Questions] = {
        "recommend": ask(events.owner * np.int64(2) + held),
        "next_item": ask(timeline.step),
    }
    return questions if all(len(asked.owner) for asked in questions.values()) else {}
