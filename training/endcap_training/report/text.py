"""How a release compares with the baselines, in plain words."""

from collections.abc import Iterator

from endcap.manifest import AUTO, Gain, Manifest
from endcap.pipeline.tasks import BASELINES, TASKS, TRAINED_TASKS

SEEN = {
    "hide": "Lists leave out what a user has already seen (seen=hide).",
    "allow": "Lists may repeat what a user has already had (seen=allow), as suits shops that people come back to.",
}


def score_table(manifest: Manifest) -> Iterator[str]:
    """Each model's validation score for each task, as the lines of a table."""
    scored = {name: entry.scores for name, entry in manifest.sources.items() if entry.scores}
    if scored:
        yield f"{'NDCG@10 on held-out events':28}" + "".join(f"{TASKS[task].path:>12}" for task in TRAINED_TASKS)
    for name, scores in scored.items():
        cells = (f"{scores[task]:12.4f}" if task in scores else " " * 12 for task in TRAINED_TASKS)
        yield f"  {name:26}" + "".join(cells)


def summary(manifest: Manifest) -> Iterator[str]:
    for task in TRAINED_TASKS:
        if task not in manifest.fallback_chains:  # the release is older than the task
            continue
        model = manifest.fallback_chains[task][0]
        if model == AUTO:
            model += f" ({', '.join(manifest.rankers[task].sources)})"
        comparisons = [_compare(gain, BASELINES[name]) for name, gain in manifest.gains.get(task, {}).items()]
        ending = f": {', and '.join(comparisons)}." if comparisons else "."
        yield f"{TASKS[task].path} answers from {model}{ending}"
    if not manifest.gains:
        yield "Nothing was compared with bestsellers: no model was fitted, or there are too few events to hold any out."
    yield SEEN[manifest.seen]


def _compare(gain: Gain, baseline: str) -> str:
    low = gain.mean - gain.margin
    high = gain.mean + gain.margin
    if not gain.baseline:
        return f"{'better than' if low > 0 else 'not clearly better than'} {baseline}, which found nothing"
    interval = f"95% interval {low / gain.baseline:+.0%} to {high / gain.baseline:+.0%}"
    if low <= 0 <= high:
        return f"not clearly different from {baseline} ({interval})"
    return f"{abs(gain.mean) / gain.baseline:.0%} {'better' if low > 0 else 'worse'} than {baseline} ({interval})"
