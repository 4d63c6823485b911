"""The rules for an event that a caller sends."""

import pytest

from endcap.events.event import parse_events


@pytest.mark.parametrize(
    ("fields", "event_type"),
    [
        ({}, "event"),
        ({"event_type": "Product Added"}, "cart"),
        ({"order_id": "o"}, "purchase"),
        ({"quantity": 2}, "purchase"),
        ({"quantity": -2}, "return"),
        ({"event_type": "sale", "quantity": -1}, "return"),
        ({"event_type": "cart", "quantity": -1}, "remove_from_cart"),
        ({"event_type": "view", "quantity": -1, "order_id": "o"}, "view"),
    ],
)
def test_the_type_follows_from_the_spelling_the_order_and_the_quantity(fields, event_type):
    (event,) = parse_events([{"user_id": "ann", "item_id": "a", **fields}])
    assert event.event_type == event_type


def test_events_without_a_time_keep_the_order_in_which_they_were_sent():
    calls = [parse_events([{"user_id": "ann", "item_id": "a"}] * 1000) for _ in range(3)]
    times = [event.time for call in calls for event in call]
    assert times == sorted(set(times))
