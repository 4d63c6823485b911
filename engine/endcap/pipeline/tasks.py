"""The tasks: what a list can be for. Training, evaluation, the report and serving all read this one table."""

from collections.abc import Container
from typing import Literal, NamedTuple

TaskName = Literal["recommend", "next_item", "trending", "explain", "similar", "bought_together"]

# The sources that a task's default is compared with, and what reports call them.
BASELINES = {"popular": "bestsellers", "repeat": "buy-again"}


class Task(NamedTuple):
    path: str
    # A `pivot` must be in the catalogue; a `cart` may hold unknown items. Neither is listed, nor are its variants.
    starts_from: Literal["history", "pivot", "cart"] = "history"

    # The default sources: see `fallback_chain`.
    sources: tuple[str, ...] = ()
    falls_back_to_model: bool = False
    fills_with_bestsellers: bool = True
    required_source: str | None = None  # a release without it refuses the task

    excludes_substitutes: bool = False  # of the items that it starts from
    reads_live_counts: bool = False  # `trending` then counts the events that came after the training

    # The targets of a held-out query: all of an actor's later positives, or those of the next basket.
    # A task without held-out queries has no ranker and no settings of its own, and uses those of `DEFAULT_TASK`.
    targets: Literal["all_later", "next_basket"] | None = None
    baselines: tuple[str, ...] = ()

    def fallback_chain(self, available: Container[str], best_model: str | None) -> list[str]:
        """The source that answers by default, then those that fill what it leaves.

        These are the task's own `sources` that are `available` or, without any, the best personalised model.
        """
        chain = [name for name in self.sources if name in available]
        if not chain and self.falls_back_to_model and best_model:
            chain.append(best_model)
        if self.fills_with_bestsellers:
            chain.append("popular")
        return list(dict.fromkeys(chain))


TASKS: dict[TaskName, Task] = {
    "recommend": Task("/recommend", falls_back_to_model=True, targets="all_later", baselines=tuple(BASELINES)),
    "next_item": Task("/next-item", falls_back_to_model=True, targets="next_basket", baselines=tuple(BASELINES)),
    "trending": Task("/trending", sources=("trending",), fills_with_bestsellers=False, reads_live_counts=True),
    "explain": Task(
        "/explain", "pivot", sources=("ex3", "content"), fills_with_bestsellers=False, required_source="ex3"
    ),
    "similar": Task("/similar", "pivot", sources=("ex3", "content"), falls_back_to_model=True),
    "bought_together": Task("/bought-together", "cart", sources=("together",), excludes_substitutes=True),
}

TRAINED_TASKS = tuple(name for name, task in TASKS.items() if task.targets)
# It needs no order of events, so every log can train it. It stands in for any task that wasn't trained.
DEFAULT_TASK: TaskName = "recommend"
