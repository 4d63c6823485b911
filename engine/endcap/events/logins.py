"""Whose a session's events are: a guest's event belongs to whoever signs in next."""

from collections.abc import Sequence

from endcap.events.event import Event


def next_logins(visit: Sequence[Event]) -> list[Event | None]:
    """For each of a session's events, oldest first, the first one from there on that has a user."""
    logins: list[Event | None] = []
    login = None
    for event in reversed(visit):
        if event.user_id:
            login = event
        logins.append(login)
    return logins[::-1]


def part_of(user_id: str | None, visit: Sequence[Event]) -> list[Event]:
    """A session's events, less those that belong to another user. For a guest, that is any user."""
    pairs = zip(visit, next_logins(visit), strict=True)
    return [event for event, login in pairs if login is None or login.user_id == user_id]


def joined_to_logins(visit: Sequence[Event], fresh_keys: set[str]) -> list[Event]:
    """A session's guest events as their users', where the event or its login has only just come."""
    return [
        event._replace(user_id=login.user_id)
        for event, login in zip(visit, next_logins(visit), strict=True)
        if login and not event.user_id and (event.key in fresh_keys or login.key in fresh_keys)
    ]
