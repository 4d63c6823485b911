"""Whether a new release may replace the current one."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import count

import numpy as np

from endcap.arrays import Floats
from endcap.errors import EndcapError
from endcap.events.changes import Changes
from endcap.events.event import Event
from endcap.manifest import Manifest
from endcap.pipeline.rank import rank
from endcap.pipeline.request import LiveHistory, Query
from endcap.release.release import Release
from endcap.stores.base import Store
from endcap_training.validation.metrics import Estimate, accuracy

MIN_PEOPLE, MAX_PEOPLE = 100, 5000
K = 10

Trial = tuple[Query, LiveHistory, set[str]]  # what was known of someone, and the items that they went on to like


async def fresh_queries(store: Store, after: dict[int, int], release: Release) -> list[Trial]:
    """From the events that came while the training ran, which neither release has seen.

    Events with a `request_id` are no test: the current release put those items in front of the user.
    """
    fresh: dict[str, list[Event]] = defaultdict(list)
    for event in await store.tail(dict(after), 20 * MAX_PEOPLE):
        fresh[event.actor].append(event)
    actors = list(fresh)[:MAX_PEOPLE]
    trials = []
    for actor, history in zip(actors, (await store.read(actors))[1], strict=True):
        first, *_ = events = fresh[actor]
        unprompted = [event for event in events if not (event.details or {}).get("request_id")]
        if positive := {
            event.item_id for event in unprompted if release.trained.weight_of(event.event_type, event.rating)
        }:
            trials.append(
                (Query(k=K, user_id=first.user_id), LiveHistory([e for e in history if e.time < first.time]), positive)
            )
    return trials


def rejection_reason(new: Release, current: Release, trials: Sequence[Trial], changes: Changes) -> str | None:
    """Why the new release should be held back, if it should."""
    if len(trials) >= MIN_PEOPLE:
        ours, theirs = (_ndcg(release, trials, changes) for release in (new, current))
        gain = Estimate.of(ours - theirs)
        if gain.mean + (gain.margin or 0) < 0:
            return (
                f"On the newest events of {len(trials):,} people its NDCG@{K} is {ours.mean():.4f}, "
                f"clearly below the current release's {theirs.mean():.4f}."
            )
    elif current.manifest.gains and not new.manifest.gains:
        return "It wasn't compared with bestsellers: it has no fitted model, or too few events."
    # Where the current one lost to bestsellers too, holding this one back would only keep older data serving.
    elif _loses_to_bestsellers(new.manifest) and not _loses_to_bestsellers(current.manifest):
        return "On its held-out events it does no better than bestsellers."
    return None


def _loses_to_bestsellers(manifest: Manifest) -> bool:
    gains = [each["popular"].mean for each in manifest.gains.values() if "popular" in each]
    return bool(gains) and max(gains) <= 0


def _ndcg(release: Release, trials: Sequence[Trial], changes: Changes) -> Floats:
    release.catalogue.apply(changes.latest.values())
    lists = np.full((len(trials), K), -1)
    numbers: dict[str, int] = defaultdict(count().__next__)  # of items, known to it or not
    for start in range(0, len(trials), 64):
        queries, live_histories, _ = zip(*trials[start : start + 64], strict=True)
        for row, answer in enumerate(rank(release, queries, live_histories), start):
            if isinstance(answer, EndcapError):
                raise answer
            lists[row, : len(answer.items)] = [numbers[entry["item_id"]] for entry in answer.items]
    wanted = np.array([(row, numbers[item_id]) for row, (_, _, positive) in enumerate(trials) for item_id in positive])
    return accuracy(lists, wanted[:, 0], wanted[:, 1])["ndcg"]
