"""Whose each event is: a user's, or a guest's who is known only by a session or an order."""

from collections.abc import Sequence

import numpy as np

from endcap.arrays import Floats, Ints
from endcap_training.reading.categorical import Categorical
from endcap_training.reading.sorting import sort_order


def find_actors(
    user: Categorical, session: Categorical, order: Categorical, time: Floats
) -> tuple[Ints, int, Sequence[str]]:
    """Each row's actor, the number of actors, and the guests' sessions. Users come first, then those, then orders."""
    actor, actors = user.codes, len(user.values)
    if actor.min(initial=0) >= 0:
        return actor, actors, ()
    # An order is one person's whichever of its lines says so, but a session only once they have signed in.
    actor = _claim(actor, order.codes, np.zeros(len(time)))
    actor = _claim(actor, session.codes, time)
    names = []
    for group in (session, order):
        unowned = (actor < 0) & (group.codes >= 0)
        guests = group.used(unowned)
        actor[unowned] = actors + guests.codes
        actors += len(guests.values)
        names.append(guests.values)
    return actor, actors, names[0]


def find_sign_ins(user: Categorical, session: Categorical, guests: Sequence[str]) -> list[tuple[str, str]]:
    """The guests' sessions in which a user was signed in earlier, each with that user, for an erasure to reach."""
    if not guests:
        return []
    wanted = set(guests)
    rows = (user.codes >= 0) & session.spread([name in wanted for name in session.values], False, bool)
    pairs = np.unique(session.codes[rows].astype(np.int64) << 32 | user.codes[rows])
    return [(session.values[pair >> 32], user.values[pair & 0xFFFFFFFF]) for pair in pairs.tolist()]


def _claim(user: Ints, group: Ints, time: Floats) -> Ints:
    """Give each row without a user the one of the next row in its group that has one."""
    user = user.copy()
    rows = np.flatnonzero(np.isin(group, group[(user < 0) & (group >= 0)]))
    rows = rows[sort_order(group[rows], time[rows], user[rows])]
    signed_in = np.flatnonzero(user[rows] >= 0)
    if len(signed_in):
        anonymous = np.flatnonzero(user[rows[: signed_in[-1]]] < 0)
        before, after = rows[anonymous], rows[signed_in[np.searchsorted(signed_in, anonymous)]]
        same = group[before] == group[after]
        user[before[same]] = user[after[same]]
    return user


def find_baskets(actor: Ints, order: Categorical) -> Ints:
    """Each row's order, or -1. Where order numbers start again for each customer, they are still told apart."""
    if not order.values:
        return np.full(len(actor), -1, np.int32)
    rows = np.flatnonzero(order.codes >= 0)
    buyer = np.empty(len(order.values), actor.dtype)
    buyer[order.codes[rows]] = actor[rows]
    baskets = np.array(order.codes)
    if not np.array_equal(buyer[baskets[rows]], actor[rows]):
        baskets[rows] = np.unique(baskets[rows].astype(np.int64) << 32 | actor[rows], return_inverse=True)[1]
    return baskets
