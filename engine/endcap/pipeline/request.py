"""What the engine is asked, and what it answers."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from endcap.events.event import Event
from endcap.manifest import Seen
from endcap.pipeline.tasks import TaskName as TaskName


class Layout(NamedTuple):
    """The most groups in a reply of `/explain`, items in a group, and groups that an item is in."""

    groups: int = 5
    size: int = 5
    overlap: int = 1


class Options(NamedTuple):
    """Queries with equal rules are ranked together."""

    task: TaskName = "recommend"
    model: str | None = None
    filters: tuple[str, ...] = ()
    seen: Seen | None = None  # None leaves it to the release
    hide: tuple[str, ...] = ()  # the event types that hide an item; all, if empty
    hide_days: float | None = None
    repeatable: str | None = None  # a filter for the items that no event hides
    boosts: tuple[tuple[str, float], ...] = ()  # a filter and a factor
    pins: tuple[tuple[str, int], ...] = ()  # a filter and a position, from 1
    diversity: float = 0
    variants: Literal["one", "all"] = "one"
    shares: tuple[tuple[str, float], ...] = ()  # how much of each part of a model's score to keep
    among: bool = False  # reorder each query's `candidates`, instead of choosing from the catalogue
    fields: tuple[str, ...] = ()
    reasons: bool = False
    layout: Layout | None = None  # answer with groups of the items


class Query(NamedTuple):
    options: Options = Options()
    k: int = 10
    user_id: str | None = None
    session_id: str | None = None
    item_ids: Sequence[str] = ()  # taken as the newest events
    exclude: Sequence[str] = ()
    shown: Sequence[str] = ()  # on earlier pages
    release: str | None = None  # instead of the current one
    candidates: Sequence[str] = ()  # distinct


class LiveHistory(NamedTuple):
    """What the store says of a query's user and session."""

    events: Sequence[Event] = ()
    erased: bool = False  # since the release was made, so what the release knows of the user must not be used


ScoredItem = tuple[int, float, str]  # an item, its score and its source; a plain tuple is a fifth of the cost


class Result(NamedTuple):
    items: list[dict[str, Any]]
    model: str
    release: str
    degraded: bool
