"""Guards against an items file that would hide what people are buying."""

import heapq

import numpy as np

from endcap.arrays import Ints
from endcap.errors import InputError
from endcap_training.data.dataset import Dataset

MIN_LISTED_SHARE = 0.5
RECENT_SECONDS = 30 * 24 * 3600
RECENT_SHARE = 0.1  # of the events, where they have an order but no clock times
MIN_RECENT_EVENTS = 100  # a few stray ones say nothing about the file


def _recent_items(dataset: Dataset) -> Ints:
    """The item of each recent event; of every event if they have no order."""
    events = dataset.events
    if dataset.ordering == "timestamp":
        start = dataset.end - RECENT_SECONDS
    else:
        start = float(np.quantile(events.time, 1 - RECENT_SHARE))
    if np.count_nonzero(events.time >= start) < MIN_RECENT_EVENTS:
        start = np.sort(events.time)[-MIN_RECENT_EVENTS:][0]
    return events.item[events.time >= start]


def require_listed_events(dataset: Dataset) -> None:
    """Only listed items are shown, so a cut-off file or one with other ids would leave little to recommend."""
    listed_ids = dataset.listed_ids
    if listed_ids is None or not len(dataset.events):
        return
    counts = np.bincount(_recent_items(dataset), minlength=len(dataset.item_ids))
    is_listed = np.array([item_id in listed_ids for item_id in dataset.item_ids])
    matched = int(counts[is_listed].sum())
    total = int(counts.sum())
    if matched >= MIN_LISTED_SHARE * total:
        return
    unlisted = np.flatnonzero(~is_listed & (counts > 0))
    commonest = unlisted[np.argsort(-counts[unlisted], kind="stable")[:3]]
    missing_ids = ", ".join(repr(dataset.item_ids[item]) for item in commonest)
    file_ids = ", ".join(map(repr, heapq.nsmallest(3, listed_ids)))
    if matched:
        cause = "It may be cut short or out of date, or the events may have wrong ids."
    else:
        cause = "Its id column may not be the one that the events use: choose it with --column items.item_id=NAME."
    raise InputError(
        f"The items file lists the items of only {matched:,} of the {total:,} recent events, and other items are "
        f"never shown. It lacks {missing_ids}, and has ids like {file_ids}. {cause} "
        "If the file is right, train with --accept-unlisted."
    )
