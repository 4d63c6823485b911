"""The rule that the latest signal wins, against a plain reading of one event at a time."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from endcap.events.signals import find_overrides, signals_of

TYPES = ["view", "like", "purchase", "cart", "remove_from_cart", "dislike", "rating"]
events = st.tuples(st.integers(0, 2), st.integers(0, 3), st.sampled_from(TYPES), st.sampled_from([1, 3.7, 5]))


def plain_overrides(event, log):
    pair, time, event_type, rating = event
    same = [(time, event_type, rating) for other, time, event_type, rating in log if other == pair]

    def is_removed(time, event_type):
        return event_type == "cart" and any(later >= time and each == "remove_from_cart" for later, each, _ in same)

    def is_against(event_type, rating):
        return event_type == "dislike" or rating < 3.7

    opinions = [
        (time, is_against(event_type, rating))
        for time, event_type, rating in same
        if event_type not in ("view", "remove_from_cart") and not is_removed(time, event_type)
    ]
    rejected = bool(opinions) and max(opinions)[1]
    return rejected, is_removed(time, event_type) or (is_against(event_type, rating) and not rejected)


@given(st.lists(events, min_size=1, max_size=12))
def test_overrides_are_those_of_the_plain_rule_in_any_order(drawn):
    log = [(pair, time, name, rating if name == "rating" else np.nan) for pair, time, name, rating in drawn]
    pairs, times, names, ratings = zip(*log, strict=True)
    type_indices = {name: index for index, name in enumerate(TYPES)}
    signals = signals_of(np.array([type_indices[name] for name in names]), type_indices, np.float32(ratings), 3.7)
    overrides = find_overrides(np.array(pairs), np.array(times, float), signals)
    assert list(zip(*overrides, strict=True)) == [plain_overrides(event, log) for event in log]
