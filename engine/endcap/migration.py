"""Turns the manifest of a format 1 release into format 2, in memory. The release's files are never changed.

Format 1 left several numbers to the code that served it. They are written out here, and must not follow later defaults.
"""

from typing import Any

Json = dict[str, Any]

RENAMED = {
    "items_saved": "items_saved_at",
    "order": "ordering",
    "usual_strength": "median_weight",
    "defaults": "fallback_chains",
}


def migrate_format_1(old: Json) -> Json:
    manifest = {RENAMED.get(name, name): value for name, value in old.items()}
    manifest["format"] = 2
    manifest["sources"] = {name: _source(**entry) for name, entry in old["sources"].items()}
    log = old.get("log")
    if log:
        manifest["log"] = {"store_id": log["epoch"], "offsets": log["places"], "archived": log["archived"]}
    return manifest


def _source(kind: str, serving: Json, **unchanged: Any) -> Json:
    return unchanged | {"serving": _serving(kind, serving)}


def _serving(kind: str, old: Json) -> Json:
    match kind:
        case "neural":
            return {"source_type": "embedding", "window": old["window"], "component_slices": old["shares"]}
        case "neighbours":
            tasks = {task: {"decay": each["fade"], "power": each["power"]} for task, each in old["routes"].items()}
            return {"source_type": "item_item", "tasks": tasks}
        case "repeat" if old["timed"]:
            return {"source_type": "repeat", "half_life": 90, "unit": "days"}
        case "repeat":
            return {"source_type": "repeat", "half_life": 20, "unit": "baskets"}
        case "content":
            return {"source_type": "content", "window": 100, "decay": 0.97}
        case "trending":
            return {"source_type": "trending", "half_life": 3 * 24 * 3600, **old}
        case "related":
            return {"source_type": "precomputed"}
        case "ranker":
            return {"source_type": "ranker", "tasks": {task: _ranker(each) for task, each in old.items()}}
    return {"source_type": kind}


def _ranker(old: Json) -> Json:
    features = ["z_score", "has_score", "item_features", "history_length", "is_known_user"]
    if old["repeats"]:
        features += ["distinct_share", "had_before", "times_had", "highest_weight", "baskets_since", "repeat_rate"]
        if old["timed"]:
            features += ["days_since", "overdue"]
    return {"sources": old["sources"], "retrievers": old["proposers"], "features": features}
