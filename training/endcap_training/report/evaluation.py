"""The result of `endcap evaluate`, and its wording. The fields are those of `--json`."""

from collections.abc import Iterator
from dataclasses import dataclass

from endcap.manifest import Gain, Seen
from endcap.pipeline.tasks import BASELINES, TASKS, TaskName
from endcap_training.reading.rows import counted
from endcap_training.report.text import comparisons
from endcap_training.validation.metrics import Estimate

# The metrics with their titles, in tables that fit a terminal.
TABLES = (
    {"ndcg": "NDCG", "recall": "Recall", "precision": "Precision"},
    {"map": "MAP", "hit_rate": "Hit rate", "mrr": "MRR"},
    {"average_popularity": "Popularity", "personalization": "Personalization", "coverage": "Coverage", "crru": "CRRU"},
)
SPLITS = {
    "time": "the latest are held out",
    "random": "some of each user's are held out at random",
    "leave-one-out": "one basket of each user's is held out",
    "file": "the test file has the rest",
}
LEFT_OUT = {
    "newcomers": "of people with no earlier events",
    "already_seen": "already seen",
    "unavailable": "unavailable",
}
MEMORY = {"gpu": "the GPU's peak memory", "process": "the process's peak memory in place of a GPU's"}


@dataclass(frozen=True)
class ModelResult:
    metrics: dict[str, Estimate]
    ndcg_gain: dict[str, Estimate]  # over each baseline, user by user
    epoch_seconds: float | None


@dataclass(frozen=True)
class Evaluation:
    split: str
    route: TaskName
    k: int
    seed: int
    seen: Seen
    train_events: int
    test_events: int
    items: int
    users: int  # who were scored, guests included
    left_out: dict[str, int]  # held-out items that are no targets, by reason
    unknown_share: float  # of the targets, those that the release has never heard of
    memory_of: str
    megabytes: float
    models: dict[str, ModelResult]
    shelves: dict[str, dict[str, Gain]]  # for each task and baseline, the NDCG of the lists that would be served


def lines(evaluation: Evaluation) -> Iterator[str]:
    """The whole of it as plain text."""
    yield from introduction(evaluation)
    for table in TABLES:
        yield ""
        yield _row("", list(table.values()))
        for name, result in evaluation.models.items():
            yield _row(name, [cell(result, metric) for metric in table])
    yield ""
    yield from conclusions(evaluation)
    if evaluation.shelves:
        yield ""
        yield from shelf_comparisons(evaluation)


def introduction(evaluation: Evaluation) -> Iterator[str]:
    """What was scored."""
    events = counted(evaluation.train_events + evaluation.test_events, "event")
    yield f"Trained on {evaluation.train_events:,} of {events}; {SPLITS[evaluation.split]}."
    yield (
        f"Scored {TASKS[evaluation.route].path} for {counted(evaluation.users, 'user')}: the top {evaluation.k} of "
        f"{counted(evaluation.items, 'item')}, with seen={evaluation.seen}. ± gives a 95% interval."
    )
    counts = evaluation.left_out
    left_out = [f"{counts[reason]:,} {words}" for reason, words in LEFT_OUT.items() if counts[reason]]
    if left_out:
        yield f"Held-out items that don't count: {'; '.join(left_out)}."
    if evaluation.unknown_share >= 0.001:
        yield f"{evaluation.unknown_share:.1%} of the targets are items that training never heard of."


def conclusions(evaluation: Evaluation) -> Iterator[str]:
    """Notes on the figures, and how the best model compares with each baseline."""
    models = evaluation.models
    if any(result.epoch_seconds for result in models.values()):
        yield f"CRRU uses {MEMORY[evaluation.memory_of]}: {evaluation.megabytes:,.0f} MB."
    if evaluation.seen == "hide":
        yield "Buy-again has nothing to offer while seen items are hidden; --seen allow scores it."
    candidates = [name for name in models if name not in TASKS[evaluation.route].baselines]
    if candidates:
        best = max(candidates, key=lambda name: models[name].metrics["ndcg"].mean)
        for baseline, gain in models[best].ndcg_gain.items():
            rival = f"{BASELINES[baseline]} ({baseline})"
            yield f"{best} {_comparison(gain)} {rival}: NDCG {gain.mean:+.4f}{_margin(gain, 4)}."


def shelf_comparisons(evaluation: Evaluation) -> Iterator[str]:
    for name, task in TASKS.items():
        if gains := evaluation.shelves.get(name):
            gain = next(iter(gains.values()))
            yield f"{task.title} has an NDCG of {gain.baseline + gain.mean:.4f}: {comparisons(gains)}."


def cell(result: ModelResult, metric: str) -> str:
    estimate = result.metrics.get(metric)
    decimals = 1 if metric == "average_popularity" else 4
    return "" if estimate is None else f"{estimate.mean:.{decimals}f}{_margin(estimate, decimals)}"


def _row(name: str, cells: list[str]) -> str:
    return "".join([f"{name:12} ", *(f"{text:18} " for text in cells)]).rstrip()


def _margin(estimate: Estimate, decimals: int) -> str:
    return "" if estimate.margin is None else f" ± {estimate.margin:.{decimals}f}"


def _comparison(gain: Estimate) -> str:
    if gain.margin is None or abs(gain.mean) <= gain.margin:
        return "can't be told apart from"
    return "beats" if gain.mean > 0 else "loses to"
