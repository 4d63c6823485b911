"""How a release compares with bestsellers and buy-again, in plain words."""

from collections.abc import Iterator

from endcap.manifest import Gain, Manifest

PATHS = {"recommend": "/recommend", "next_item": "/next-item"}
BASELINES = {"popular": "bestsellers", "repeat": "buy-again"}


def _compared(gain: Gain, baseline: str) -> str:
    low, high = gain.mean - gain.margin, gain.mean + gain.margin
    if not gain.baseline:
        return f"{'better than' if low > 0 else 'not clearly better than'} {baseline}, which found nothing"
    interval = f"95% interval {low / gain.baseline:+.0%} to {high / gain.baseline:+.0%}"
    if low <= 0 <= high:
        return f"not clearly different from {baseline} ({interval})"
    return f"{abs(gain.mean) / gain.baseline:.0%} {'better' if low > 0 else 'worse'} than {baseline} ({interval})"


def verdict(manifest: Manifest) -> Iterator[str]:
    for task, path in PATHS.items():
        model = manifest.defaults[task][0]
        blend = f" ({', '.join(manifest.rankers[task].sources)})" if model == "auto" else ""
        compared = [_compared(gain, BASELINES[name]) for name, gain in manifest.gains.get(task, {}).items()]
        yield f"{path} answers from {model}{blend}" + (f": {', and '.join(compared)}." if compared else ".")
    if not manifest.gains:
        yield "Nothing was compared with bestsellers: no model was fitted, or there are too few events to hold any out."
    yield {
        "hide": "Lists leave out what a user has already seen (seen=hide).",
        "allow": "Lists may repeat what a user has already had (seen=allow), as suits shops that people come back to.",
    }[manifest.seen]
