"""Trains a throwaway release on a holdout, and scores its models beside the baselines."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from rich.progress import Progress

from endcap.arrays import Ints
from endcap.errors import InputError
from endcap.manifest import Seen
from endcap.pipeline.request import Options, TaskName
from endcap.release.release import Release
from endcap.release.repository import LocalRepository
from endcap_training.config import TrainConfig
from endcap_training.data.dataset import Dataset
from endcap_training.data.sequences import sequences_of, usual_seen
from endcap_training.jobs import memory
from endcap_training.jobs.build import build_release
from endcap_training.validation import metrics
from endcap_training.validation.holdout import Holdout
from endcap_training.validation.holdout_queries import HoldoutQueries
from endcap_training.validation.metrics import Estimate

BASELINES = {"popular": "recent bestsellers", "repeat": "buy-again"}


@dataclass(frozen=True)
class Result:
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
    left_out: dict[str, int]
    unknown_share: float  # of the right answers, those that the release has never heard of
    memory_of: str
    megabytes: float
    models: dict[str, Result]


@contextmanager
def trial_release(dataset: Dataset, config: TrainConfig, progress: Progress) -> Iterator[Release]:
    with TemporaryDirectory(prefix="endcap-") as folder:
        repository = LocalRepository(Path(folder))
        with repository.drafting() as draft:
            repository.publish(draft, build_release(draft, dataset, config, progress))
        yield Release(repository.folder(repository.require_current()))


def evaluate(holdout: Holdout, config: TrainConfig, k: int, progress: Progress) -> Evaluation:
    if "ex3" in (config.models or ()):
        raise InputError("ex3 finds alternatives to an item, which held-out events can't score. Leave it out.")
    train = holdout.train
    seen = config.seen or usual_seen(sequences_of(train, config.seed))
    exam = HoldoutQueries(holdout, seen)  # before training, so that a split with nothing to ask fails at once
    with trial_release(train, replace(config, models=config.models or ["auto"], seen=seen), progress) as release:
        memory_of, megabytes = memory.peak_memory()
        names = _contenders(release, config, seen)
        ranking = progress.track(names, description="ranking")
        lists = {name: exam.lists(release, Options(model=name), k) for name in ranking}
        counts = release.catalogue.counts
        epochs = {name: entry.epoch_seconds for name, entry in release.manifest.sources.items() if entry.epoch_seconds}
        ndcg = {name: metrics.accuracy(lists[name], exam.rows, exam.items)["ndcg"] for name in names}
        results = {}
        for name in names:
            scores = measure(exam, lists[name], counts)
            if name in epochs:
                scores["crru"] = _crru(scores, counts, megabytes, epochs[name])
            gains = {base: Estimate.of(ndcg[name] - ndcg[base]) for base in BASELINES if base in names and base != name}
            results[name] = Result(scores, gains, epochs.get(name))
    return Evaluation(
        split=holdout.name,
        route=holdout.task,
        k=k,
        seed=config.seed,
        seen=seen,
        train_events=len(train.events),
        test_events=len(holdout.test),
        items=len(train.item_ids),
        users=len(exam.actors),
        left_out=exam.left_out,
        unknown_share=float((exam.items >= len(train.item_ids)).mean()),
        memory_of=memory_of,
        megabytes=megabytes,
        models=results,
    )


def measure(exam: HoldoutQueries, lists: Ints, counts: Ints) -> dict[str, Estimate]:
    """Every metric but CRRU. `counts` are of the people who liked each item in training."""
    return {name: Estimate.of(values) for name, values in metrics.accuracy(lists, exam.rows, exam.items).items()} | {
        "coverage": metrics.coverage(lists, len(counts)),
        "average_popularity": metrics.average_popularity(lists, counts),
        "personalization": metrics.personalization(lists),
    }


def _contenders(release: Release, config: TrainConfig, seen: Seen) -> list[str]:
    asked = config.models or [name for name in release.manifest.models if name not in BASELINES]
    # With seen items hidden, buy-again has nothing to offer.
    baselines = BASELINES if seen == "allow" else ["popular"]
    return [name for name in dict.fromkeys([*asked, *baselines]) if name == "auto" or name in release.sources]


def _crru(scores: dict[str, Estimate], counts: Ints, megabytes: float, epoch_seconds: float) -> Estimate:
    rates = {name: min(scores[name].mean, 1) for name in ("ndcg", "recall", "hit_rate", "personalization")}
    top_count = float(counts.max())
    popularity = min(scores["average_popularity"].mean, top_count)  # rounding can take a mean past its bound
    return Estimate(
        metrics.crru(
            **rates, popularity=popularity, top_count=top_count, megabytes=megabytes, epoch_seconds=epoch_seconds
        )
    )
