"""What was read, in counts and in sentences."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np

from endcap.events.weights import EVENT_WEIGHTS
from endcap_training.data.dataset import Dataset
from endcap_training.reading.events import Log
from endcap_training.reading.rows import Rows, counted
from endcap_training.sources.missing_data import missing_data

SPREADSHEET_NUMBER = re.compile(r"\d(?:[.,]\d+)?E\+\d+")
LISTED = 10


def summarise(
    dataset: Dataset, log: Log, catalogue_ids: Sequence[str], non_products: Mapping[str, object], files: Sequence[Rows]
) -> dict[str, Any]:
    """`files` are the events, the items and the related links. The counts at the top level are of the events."""
    events, rows = dataset.events, files[0]
    repeats = events.actor[1:] == events.actor[:-1]
    for column in (events.item, events.time, events.event_type):
        repeats &= column[1:] == column[:-1]
    summary: dict[str, Any] = {
        "read": rows.read,
        "events": len(events),
        "rejected": rows.rejected,
        "users": len(dataset.user_ids),
        "guests": dataset.actors - len(dataset.user_ids),
        "items": len(dataset.item_ids),
        "sessions": log.sessions,
        "orders": log.orders,
        "liked": int(np.count_nonzero(events.weight)),
        "liked_from": dataset.liked_from,
        "repeats": int(np.count_nonzero(repeats)),
        "event_types": dict(zip(dataset.event_types, np.unique_counts(events.event_type).counts.tolist(), strict=True)),
        "order": dataset.ordering,
        "time_span": [_date(events.time.min()), _date(events.time.max())] if dataset.ordering == "timestamp" else None,
        "catalogue_match": _match_rate(log, catalogue_ids),
        "non_products": dict(non_products),
        "attributes": {name: _type_name(column) for name, column in dataset.attributes.items()},
        "related": {relation: len(links) for relation, links in dataset.related.items()},
        "models": missing_data(dataset),
        "columns": dataset.columns,
        "files": {file.role.name: _accounts(file) for file in files if file.tables},
    }
    notes = [note for file in files for note in (*file.rejection_notes(), *file.notes)]
    return summary | {"notes": notes + _notes(summary, dataset)}


def _accounts(rows: Rows) -> dict[str, Any]:
    return {
        "read": rows.read,
        "kept": rows.read - rows.rejected,
        "rejected": rows.rejected,
        "rejections": [{"reason": reason, **asdict(rejection)} for reason, rejection in rows.rejections.items()],
        "unused_columns": rows.unused,
    }


def _date(seconds: float) -> str:
    return (datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=seconds)).isoformat(timespec="seconds")


def _match_rate(log: Log, catalogue_ids: Sequence[str]) -> float | None:
    """The share of the events whose item is in the items file."""
    if not catalogue_ids or not len(log.events):
        return None
    listed = set(catalogue_ids)
    return float(np.array([item_id in listed for item_id in log.item_ids])[log.events.item].mean())


def _type_name(column: Sequence[object]) -> str:
    names: dict[type, str] = {float: "number", bool: "boolean", list: "list"}
    return names.get(type(next((value for value in column if value is not None), "")), "text")


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:LISTED]) + (f" and {len(names) - LISTED:,} more" if len(names) > LISTED else "")


def _notes(summary: Mapping[str, Any], dataset: Dataset) -> list[str]:
    notes = []
    if non_products := summary["non_products"]:
        names = [f"{item_id} ({title})" if title else item_id for item_id, title in non_products.items()]
        notes.append(f"Not products, and never recommended: {_some(names)}. --non-products replaces this list.")
    if unknown := [name for name in dataset.event_types if name not in EVENT_WEIGHTS]:
        notes.append(f"Unknown event types count as views: {_some([name[:40] for name in unknown])}.")
    if not np.isnan(dataset.events.rating).all():
        notes.append(f"Ratings from {dataset.liked_from:g} up count as liked; --liked-from changes that.")
    if (match := summary["catalogue_match"]) is not None and match < 1:
        advice = " Check that both files use the same ids." if match < 0.5 else ""
        notes.append(f"{min(match, 0.999):.1%} of the events are of items in the items file.{advice}")
    if summary["repeats"]:
        notes.append(f"Kept {counted(summary['repeats'], 'row')} with the user, item, type and time of another.")
    if dataset.ordering == "none" and len(dataset.events):
        notes.append("The events have no timestamp or position, so they have no order.")
    for name, ids in (("user", dataset.user_ids), ("item", dataset.item_ids)):
        if mangled := [text for text in ids if "E+" in text and SPREADSHEET_NUMBER.fullmatch(text)]:
            notes.append(
                f"A spreadsheet seems to have rounded {counted(len(mangled), f'{name} id')}, like {mangled[0]}, "
                "so several may have become one. Export that column as text."
            )
    return notes
