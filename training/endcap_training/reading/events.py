"""From the rows of the events files to sorted, numbered events."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from endcap.arrays import Floats, Ints
from endcap_training.data.dataset import Events, Value
from endcap_training.reading import meaning, times
from endcap_training.reading.actors import find_actors, find_baskets, find_sign_ins
from endcap_training.reading.categorical import Categorical
from endcap_training.reading.numbers import numbers
from endcap_training.reading.options import ReadOptions
from endcap_training.reading.order_lines import catalogue_in_lines, find_non_products
from endcap_training.reading.rows import PADDING, Rows, counted
from endcap_training.reading.sorting import in_order, is_constant, sort_order
from endcap_training.reading.tables import literal


@dataclass(frozen=True)
class Log:
    events: Events  # whose items index `item_ids`
    user_ids: list[str]
    item_ids: list[str]
    actors: int
    session_ids: Sequence[str]
    sign_ins: Sequence[tuple[str, str]]
    sessions: int
    orders: int
    event_types: list[str]
    ordering: times.Order
    liked_from: float | None
    attributes: dict[str, dict[str, Value]]  # from the order lines
    non_products: list[str]


def conversions(options: ReadOptions) -> dict[str, Callable[[str], dict[str, str]]]:
    """The columns with a value of their own in nearly every row, which are too many to keep as text."""

    def event_key(source: str) -> dict[str, str]:
        text = f"trim({source}::VARCHAR, {PADDING})"
        given = f"{text} NOT IN ({', '.join(map(literal, ['', *options.missing]))})"
        return {"event_key": f"if({given}, ('0x' || md5({text})[:16])::UBIGINT, 0::UBIGINT)"}

    return {"timestamp": lambda source: times.as_loaded(source, options.date_format), "event_id": event_key}


def read_log(rows: Rows, titles: Mapping[str, Value]) -> Log:
    """`titles` are the catalogue's, which help to tell postage from products."""
    item, user, session, order = map(rows.ids, ("item_id", "user_id", "session_id", "order_id"))
    rows.repeated_headers({"item_id": item, "user_id": user, "session_id": session, "order_id": order})
    rows.reject((user.codes < 0) & (session.codes < 0) & (order.codes < 0), "no user_id, session_id or order_id")
    ordering, time = times.read_times(rows)
    quantity = numbers(rows, "quantity")
    kind = meaning.read_types(rows, order, quantity)
    rating = meaning.read_ratings(rows, kind)
    attributes = catalogue_in_lines(rows, item, quantity)
    non_products = find_non_products(rows, item.values, {**attributes.get("title", {}), **titles})
    if listed := set(non_products):
        rows.reject(item.spread([item_id in listed for item_id in item.values], False, bool), "not a product")
    key = rows.array("coalesce(event_key, 0)") if "event_id" in rows else np.zeros(len(rows), np.uint64)
    rows.db.execute(f"DROP TABLE {rows.table}")
    if "event_id" in rows:
        _reject_retries(rows, key, time, [user, session, order, item, kind, rating, quantity])
    rows.require_some()

    if not rows.kept.all():
        item, user, session, order, kind, rating, quantity = (
            column.used(rows.kept) for column in (item, user, session, order, kind, rating, quantity)
        )
        time, key = time[rows.kept], key[rows.kept]
    actor, actors, session_ids = find_actors(user, session, order, time)
    basket = find_baskets(actor, order)
    columns = [actor, time, basket, item.codes, kind.codes, rating.codes, quantity.codes, key]
    actor, time, basket, *codes, key = in_order(columns, sort_order(*columns))
    item, kind, rating, quantity = map(Categorical, codes, (item.values, kind.values, rating.values, quantity.values))

    liked_from = meaning.liked_from(rating) if rows.options.liked_from is None else rows.options.liked_from
    strength = meaning.strengths(kind, rating, liked_from)
    if (undone := meaning.undone_purchases(actor, item.codes, time, kind, quantity)).any():
        strength[undone] = 0
        rows.notes.append(f"Returns undo {counted(undone.sum(), 'purchase')} in full: seen, but not liked.")
    ratings = rating.spread(rating.values, np.nan, np.float32)
    return Log(
        events=Events(
            actor, item.codes, time, _compact(basket), kind.codes, _compact(ratings), strength, _compact(key)
        ),
        user_ids=user.values,
        item_ids=item.values,
        actors=actors,
        session_ids=session_ids,
        sign_ins=find_sign_ins(user, session, session_ids),
        sessions=len(session.values),
        orders=int(basket.max(initial=-1)) + 1,
        event_types=kind.values,
        ordering=ordering,
        liked_from=liked_from,
        attributes=attributes,
        non_products=non_products,
    )


def _compact(column: NDArray[Any]) -> NDArray[Any]:
    is_unused = len(column) and is_constant(column.view(f"u{column.itemsize}"))  # as bits, so that NaN equals NaN
    return np.broadcast_to(column[0], len(column)) if is_unused else column


def _reject_retries(rows: Rows, key: Ints, time: Floats, columns: list[Categorical]) -> None:
    """Of the rows with one `event_id` keep the earliest. Their values break a tie, so that row order can't."""
    keyed = np.flatnonzero(rows.kept & (key != 0))
    keys = np.sort(key[keyed])
    keyed = keyed[np.isin(key[keyed], keys[1:][keys[1:] == keys[:-1]])]
    keyed = keyed[sort_order(key[keyed], time[keyed], *(column.codes[keyed] for column in columns))]
    rows.reject(keyed[1:][key[keyed[1:]] == key[keyed[:-1]]], "another row has the same event_id")
