"""What a row says about interest: its type, its rating, and whether the goods came back."""

import math

import numpy as np

from endcap.arrays import Bools, Floats, Ints
from endcap.errors import InputError
from endcap.events.weights import DEFAULT_EVENT_TYPE, PURCHASE, RETURN, event_type_of, event_weight
from endcap_training.reading.categorical import Categorical
from endcap_training.reading.numbers import numbers
from endcap_training.reading.rows import Rows, counted
from endcap_training.reading.sorting import sort_order

MAX_EVENT_TYPES = 1000
LIKED_SHARE = 0.7  # of the top rating, rounded up: 4 of 5, and 7 of 10


def read_types(rows: Rows, order: Categorical, quantity: Categorical) -> Categorical:
    spelled = rows.text("event_type", missing=rows.options.missing)
    meant = [event_type_of(spelling) for spelling in spelled.values]
    types = sorted({*meant, DEFAULT_EVENT_TYPE, PURCHASE, RETURN})
    if len(types) > MAX_EVENT_TYPES:
        raise InputError(
            f"The column {rows.columns['event_type']} holds {len(types):,} event types, and the limit is "
            f"{MAX_EVENT_TYPES:,}. Name another with --column event_type=NAME, or none with --column event_type=."
        )
    kind = spelled.spread([types.index(name) for name in meant], types.index(DEFAULT_EVENT_TYPE), np.int16)
    if order.values or quantity.values:
        kind[(spelled.codes < 0) & ((order.codes >= 0) | (quantity.codes >= 0))] = types.index(PURCHASE)
        negative = quantity.spread(np.less(quantity.values, 0), False, bool)
        kind[negative & (kind == types.index(PURCHASE))] = types.index(RETURN)
    return Categorical(kind, types).compact()


def read_ratings(rows: Rows, kind: Categorical) -> Categorical:
    if "rating" in rows or "event_value" not in rows or "rating" not in kind.values:
        rating = numbers(rows, "rating")
    else:
        # Amazon Personalize has one column for every type's value: a rating, a price or the share watched.
        value = numbers(rows, "event_value")
        rating = value.only(kind.codes == kind.values.index("rating"))
    given = rating.used(rows.kept).values if rating.values else []
    if 0 not in given:
        return rating
    unrated = rows.options.zero_is_unrated
    if unrated or (unrated is None and given[0] == 0 and given[-1] > 2):
        zero = rating.codes == rating.values.index(0)
        rows.notes.append(
            f"A rating of 0, in {counted((zero & rows.kept).sum(), 'row')}, was read as no rating. "
            "If it is the lowest rating, use --zero-is-a-rating."
        )
        return rating.only(~zero)
    return rating


def liked_from(rating: Categorical) -> float | None:
    """The lowest rating that counts as liked, on the scale that the data uses."""
    if not rating.values:
        return None
    # A few mistyped ratings mustn't stretch the scale.
    totals = np.cumsum(np.bincount(rating.codes + 1)[1:])
    top = rating.values[np.searchsorted(totals, 0.999 * totals[-1])]
    threshold = round(LIKED_SHARE * top, 9)
    if top > 1 or all(value.is_integer() for value in rating.values):
        threshold = math.ceil(threshold)
    return float(min(threshold, top))


def strengths(kind: Categorical, rating: Categorical, threshold: float | None) -> Floats:
    strength = kind.spread([event_weight(name, None, None) for name in kind.values], 0, np.float32)
    if rating.values:
        disliked = [event_weight(DEFAULT_EVENT_TYPE, value, threshold) == 0 for value in rating.values]
        strength[rating.spread(disliked, False, bool)] = 0
    return strength


def undone_purchases(actor: Ints, item: Ints, time: Floats, kind: Categorical, quantity: Categorical) -> Bools:
    """The purchases that came back in full. A return takes its units from the latest purchases before it."""
    undone = np.zeros(len(actor), bool)
    if RETURN not in kind.values or PURCHASE not in kind.values:
        return undone
    returned = kind.codes == kind.values.index(RETURN)
    pair = actor.astype(np.int64) << 32 | item
    rows = np.flatnonzero(np.isin(pair, pair[returned]) & (returned | (kind.codes == kind.values.index(PURCHASE))))
    # Latest first, so that a return is met before the purchases that it may undo.
    rows = rows[sort_order(pair[rows], time[rows], returned[rows].astype(np.int8))[::-1]]
    units = np.abs(Categorical(quantity.codes[rows], quantity.values).spread(quantity.values, 1, np.float64))
    owed, previous = 0.0, -1
    for row, key, is_return, count in zip(
        *(a.tolist() for a in (rows, pair[rows], returned[rows], units)), strict=True
    ):
        if key != previous:
            owed, previous = 0.0, key
        if is_return:
            owed += count
        elif owed:
            undone[row] = owed >= count - 1e-9
            owed = max(owed - count, 0.0)
    return undone
