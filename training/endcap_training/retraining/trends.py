"""What the archived events add to the trending counts of the releases that haven't learnt from them."""

from collections import Counter
from collections.abc import Sequence

from endcap.events.weights import IMPRESSION
from endcap.histories import DAY
from endcap.manifest import Manifest, TrendingServing
from endcap.release.interactions import live_weight
from endcap_training.retraining.archive import Archive, distinct_events, last_batch_learnt

MAX_ROWS = 5000  # pairs of an item and a type, for each release; the others are too low to trend

# As a worker counts them: a person, or a network's public guests, once a day for an item and type.
DECAYED_COUNTS = f"""
SELECT item_id, event_type, rating, sum(2 ** ((least(time, $now) - $now) / $half_life)) AS count FROM (
    SELECT item_id, event_type, arg_min_null(rating, timestamp) AS rating, min(timestamp) AS time
    FROM unlearnt WHERE timestamp > $since
    GROUP BY coalesce(if(user_id IS NULL, public::VARCHAR, NULL), actor), item_id, event_type, floor(timestamp / {DAY})
) WHERE event_type != '{IMPRESSION}' GROUP BY ALL ORDER BY count DESC LIMIT {MAX_ROWS}"""


def unlearnt_counts(archive: Archive, releases: Sequence[Manifest], now: float) -> dict[str, Counter[str]]:
    """For each release's id, each item's weighted count, decayed to `now`."""
    counts: dict[str, Counter[str]] = {}
    with archive.opened() as db:
        for manifest in releases:
            serving = manifest.sources["trending"].serving
            if not isinstance(serving, TrendingServing):
                continue
            distinct_events(db, last_batch_learnt(manifest)).create_view("unlearnt")
            values = {"now": now, "since": serving.since, "half_life": serving.half_life}
            counts[manifest.id] = Counter()
            for item_id, event_type, rating, count in db.execute(DECAYED_COUNTS, values).fetchall():
                counts[manifest.id][item_id] += count * live_weight(manifest, event_type, rating)
    return counts
