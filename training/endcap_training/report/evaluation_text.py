"""An evaluation as plain text."""

from collections.abc import Iterator

from endcap_training.jobs.evaluate import BASELINES, Evaluation
from endcap_training.reading.rows import counted
from endcap_training.validation.metrics import Estimate

TABLES = (
    {"ndcg": "NDCG", "recall": "Recall", "precision": "Precision"},
    {"map": "MAP", "hit_rate": "Hit rate", "mrr": "MRR"},
    {"average_popularity": "Popularity", "personalization": "Personalization", "coverage": "Coverage", "crru": "CRRU"},
)
SPLITS = {
    "time": "the latest are held out",
    "random": "some of each user's are held out at random",
    "leave-one-out": "one step of each user's is held out",
    "file": "the test file has the rest",
}
LEFT_OUT = {
    "newcomers": "of people with no earlier events",
    "already_seen": "already seen",
    "unavailable": "unavailable",
}
MEMORY = {"gpu": "the GPU's peak memory", "process": "the process's peak memory in place of a GPU's"}


def lines(evaluation: Evaluation) -> Iterator[str]:
    models, task = evaluation.models, evaluation.route.replace("_", "-")
    trained, held = evaluation.train_events, evaluation.test_events
    yield f"Trained on {trained:,} of {counted(trained + held, 'event')}; {SPLITS[evaluation.split]}."
    yield (
        f"Scored /{task} for {counted(evaluation.users, 'user')}: the top {evaluation.k} of "
        f"{counted(evaluation.items, 'item')}, with seen={evaluation.seen}. ± gives a 95% interval."
    )
    if left_out := [f"{count:,} {LEFT_OUT[reason]}" for reason, count in evaluation.left_out.items() if count]:
        yield f"Held-out items that don't count: {'; '.join(left_out)}."
    if evaluation.unknown_share >= 0.001:
        yield f"{evaluation.unknown_share:.1%} of the right answers are items that training never heard of."
    for table in TABLES:
        yield ""
        yield _row("", list(table.values()))
        for name, result in models.items():
            yield _row(name, [_cell(result.metrics.get(metric), metric == "average_popularity") for metric in table])
    yield ""
    if any(result.epoch_seconds for result in models.values()):
        yield f"CRRU uses {MEMORY[evaluation.memory_of]}: {evaluation.megabytes:,.0f} MB."
    if evaluation.seen == "hide":
        yield "Buy-again has nothing to offer while seen items are hidden; --seen allow scores it."
    if candidates := [name for name in models if name not in BASELINES]:
        best = max(candidates, key=lambda name: models[name].metrics["ndcg"].mean)
        for baseline, gain in models[best].ndcg_gain.items():
            rival = f"{BASELINES[baseline]} ({baseline})"
            yield f"{best} {_verdict(gain)} {rival}: NDCG {gain.mean:+.4f}{_margin(gain, 4)}."


def _row(name: str, cells: list[str]) -> str:
    return "".join([f"{name:12}", *(f"{cell:19}" for cell in cells)]).rstrip()


def _cell(estimate: Estimate | None, is_count: bool) -> str:
    places = 1 if is_count else 4
    return "" if estimate is None else f"{estimate.mean:.{places}f}{_margin(estimate, places)}"


def _margin(estimate: Estimate, places: int) -> str:
    return "" if estimate.margin is None else f" ± {estimate.margin:.{places}f}"


def _verdict(gain: Estimate) -> str:
    if gain.margin is None or abs(gain.mean) <= gain.margin:
        return "can't be told apart from"
    return "beats" if gain.mean > 0 else "loses to"
