"""Whose each event is: a user's, or a guest's who is known only by a session or an order."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from endcap.arrays import Bools, Floats, Ints, pair_key, split_pair
from endcap_training.reading.categorical import Categorical
from endcap_training.reading.sorting import sort_order


class Actors(NamedTuple):
    """Users are numbered first, then the guests' sessions, then the guests' orders."""

    of_rows: Ints
    total: int
    session_ids: Sequence[str]  # of the guests


def find_users(
    user: Categorical, visitor: Categorical, session: Categorical, order: Categorical, time: Floats, rows: Bools
) -> Categorical:
    """Give these rows the user that their order, their session or their device shows.

    An order is one person's whichever of its lines says so, but a session only once they have signed in. A visitor who
    doesn't sign in is a user under the visitor's id.
    """
    if user.codes.min(initial=0) >= 0:
        return user
    codes = user.codes
    for group, group_time in ((order, np.zeros(len(time))), (session, time), (visitor, time)):
        if user.values and group.values:
            codes = _claim(codes, np.where(rows, group.codes, -1), group_time)
    return Categorical(codes, user.values).filled_from(visitor)


def number_actors(user: Categorical, session: Categorical, order: Categorical) -> Actors:
    total = len(user.values)
    if user.codes.min(initial=0) >= 0:
        return Actors(user.codes, total, ())
    actor = user.codes.copy()
    names = []
    for group in (session, order):
        is_guest = (actor < 0) & group.filled
        guests = group.take(is_guest)
        actor[is_guest] = total + guests.codes
        total += len(guests.values)
        names.append(guests.values)
    return Actors(actor, total, names[0])


def find_sign_ins(user: Categorical, session: Categorical, guests: Sequence[str]) -> list[tuple[str, str]]:
    """The guests' sessions in which a user was signed in earlier, each with that user, for an erasure to reach."""
    if not guests:
        return []
    rows = user.filled & session.where(set(guests).__contains__)
    sessions, users = split_pair(np.unique(pair_key(session.codes[rows], user.codes[rows])))
    return [(session.values[s], user.values[u]) for s, u in zip(sessions.tolist(), users.tolist(), strict=True)]


def _claim(user: Ints, group: Ints, time: Floats) -> Ints:
    """Give each row without a user the one of the next row in its group that has one."""
    user = user.copy()
    rows = np.flatnonzero(np.isin(group, group[(user < 0) & (group >= 0)]))
    rows = rows[sort_order(group[rows], time[rows], user[rows])]
    signed_in = np.flatnonzero(user[rows] >= 0)
    if len(signed_in):
        anonymous = np.flatnonzero(user[rows[: signed_in[-1]]] < 0)
        before = rows[anonymous]
        after = rows[signed_in[np.searchsorted(signed_in, anonymous)]]
        same = group[before] == group[after]
        user[before[same]] = user[after[same]]
    return user


def number_orders(actor: Ints, order: Categorical) -> tuple[Ints, Sequence[str]]:
    """Each row's order or -1, and each order's id. Ids that start again for each customer are still told apart."""
    if not order.values:
        return np.broadcast_to(np.int32(-1), len(actor)), []
    rows = np.flatnonzero(order.filled)
    actor_of_order = np.empty(len(order.values), actor.dtype)
    actor_of_order[order.codes[rows]] = actor[rows]
    numbers = np.array(order.codes)
    if np.array_equal(actor_of_order[numbers[rows]], actor[rows]):
        return numbers, order.values
    pairs, numbers[rows] = np.unique(pair_key(numbers[rows], actor[rows]), return_inverse=True)
    return numbers, [order.values[code] for code in split_pair(pairs)[0].tolist()]
