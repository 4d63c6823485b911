"""Which of a table's cells is which of our columns.

What the user gave comes first, then what the last release remembers, then the table's layout, then the usual names.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from endcap.errors import InputError
from endcap.events.weights import EVENT_WEIGHTS, event_type_of
from endcap.layouts.layout import Layout, Rule, plain
from endcap.layouts.paths import look_up
from endcap_training.reading.cells import Cells
from endcap_training.reading.columns import EVENTS, ITEMS, Role, index_names
from endcap_training.reading.options import NO_LAYOUT, ReadOptions
from endcap_training.reading.recognition import recognise
from endcap_training.reading.tables import Table

NO_DECLARATIONS = Layout()
STATUS_NAMES = ("status", "order_status", "order_state", "financial_status", "payment_status")
# Order lines of no known layout may still say what became of the order.
USUAL_ORDER_STATES = Layout(
    cancelled=tuple(
        Rule(when={name: ("cancelled", "canceled", "voided", "failed", "wc-cancelled", "wc-failed")})
        for name in STATUS_NAMES
    ),
    refunded=tuple(Rule(when={name: ("refunded", "returned", "wc-refunded")}) for name in STATUS_NAMES),
)
TYPE_NAMES = ("type", "types", "kind", "name", "activity")  # too vague to be the event type without a look inside
REVIEW_NAMES = {"text", "review", "reviewtext", "reviewbody", "body", "helpfulvote", "helpfulvotes", "verifiedpurchase"}
ITEM_CONTAINERS = {"item", "items", "product", "products"}


@dataclass(frozen=True)
class Match:
    cells: Cells
    role: Role
    layout_name: str | None
    paths: dict[str, tuple[str, ...]]  # our column -> the paths that the table has for it
    wishes: dict[str, str]  # the user's own choices among those, and "" for the columns to ignore

    @property
    def table(self) -> Table:
        return self.cells.table

    @property
    def layout(self) -> Layout:
        return self.cells.layout

    @property
    def lacking(self) -> tuple[str, ...]:
        return self.role.lacking([*self.paths, "item_id"] if self.layout.packed else self.paths)

    @property
    def is_usable(self) -> bool:
        return not self.lacking and not self.refusal

    @property
    def refusal(self) -> str | None:
        """Why a file of a known layout can't serve in this role."""
        if self.layout_name is None or "item_id" in self.wishes:
            return None
        what = f"{self.table.name} has the layout {self.layout_name}."
        if self.layout.refusal:
            return f"{what} {self.layout.refusal}"
        if self.layout.role != self.role.name:
            advice = "Give it with --items." if self.layout.role == ITEMS.name else "Only a catalogue follows --items."
            return f"{what} It holds {self.layout.role}. {advice}"
        return None

    def unused(self) -> list[str]:
        """The columns, and the paths inside them, that stand for nothing."""
        taken = {self.cells.locate(path) for paths in self.paths.values() for path in paths}
        nested = self.cells.nested_paths()
        containers = {path.partition(".")[0] for path in nested}
        names = [name for name in self.cells.names if name and name not in containers]
        return [name for name in [*names, *nested] if self.cells.locate(name) not in taken]


def match_columns(table: Table, role: Role, options: ReadOptions) -> Match:
    layout_name = table.layout_name or recognise(table.header, role, options)
    layout = options.all_layouts()[layout_name] if layout_name else NO_DECLARATIONS
    wishes = _wishes(role, layout_name, options)
    if layout.role != role.name and wishes.get("item_id"):  # the user knows better
        layout_name = None
        layout = NO_DECLARATIONS
    cells = Cells(table, layout, options.missing)
    chosen = _present_wishes(cells, [*role.given(options.columns).items(), *wishes.items()])
    paths: dict[str, tuple[str, ...]] = {column: (path,) for column, path in chosen.items() if path}
    overridden = set(chosen)
    if "item_id" in chosen:
        overridden.add("item_name")
    if "price" in chosen:
        overridden.add("sale_price")
    for column, declared in layout.columns.items():
        present = tuple(filter(cells.has, declared))
        if present and column not in overridden:
            paths[column] = present
    match = Match(cells, role, layout_name, paths, chosen)
    if layout.usual_names:
        _add_usual_names(match)
    has_status = "order_id" in paths and "event_type" not in paths and any(map(cells.has, STATUS_NAMES))
    if has_status and not layout_name and options.layout != NO_LAYOUT:
        cells.layout = USUAL_ORDER_STATES
    _check_duplicates(match)
    return match


def layout_scope(layout_name: str | None) -> str:
    """The prefix under which a release remembers the columns that were chosen for files of a layout."""
    return f"{layout_name}:" if layout_name else ""


def _wishes(role: Role, layout_name: str | None, options: ReadOptions) -> dict[str, str]:
    """What earlier trainings chose. A name that they merely recognised mustn't overrule a layout."""
    remembered = role.chosen(options.remembered_columns)
    if layout_name:
        remembered = {column: name for column, name in remembered.items() if plain(name) not in role.aliases[column]}
        remembered |= role.chosen(options.remembered_columns, layout_scope(layout_name))
    return remembered


def _present_wishes(cells: Cells, wishes: Sequence[tuple[str, str]]) -> dict[str, str]:
    """The first wish for each column that the table can meet, with no cell taken twice."""
    chosen: dict[str, str] = {}
    taken = []
    for column, path in wishes:
        location = cells.locate(path)
        if column not in chosen and (not path or (cells.has(path) and (location is None or location not in taken))):
            chosen[column] = path
            taken.append(location)
    return chosen


def _add_usual_names(match: Match) -> None:
    """Nested keys are looked at only if a required column isn't at the top, or if they are beside the item's id."""
    unused = match.unused()
    flat = [path for path in unused if path in match.cells.names]
    nested = [path for path in unused if path not in match.cells.names]
    _add_by_name(match, flat, flat, only={"item_id"})
    if "item_id" in match.lacking:
        _add_nested(match, nested, {"item_id"})
        item_ids = [path for path in nested if _last_key(path) == "id" and path.split(".")[-2] in ITEM_CONTAINERS]
        _add_by_name(match, item_ids, ["item_id"] * len(item_ids))
    beside_item = []
    item_path = match.paths.get("item_id", ("",))[0]
    if item_path not in match.cells.names and not match.layout_name:
        item_container = item_path.rpartition(".")[0]
        beside_item = [path for path in nested if path.rpartition(".")[0] == item_container]
        _add_by_name(match, beside_item, list(map(_last_key, beside_item)))
    _add_by_name(match, flat, flat)
    if match.lacking or beside_item:
        _add_nested(match, nested, {*match.role.required[-1], "timestamp"})
    if match.role is EVENTS:
        _add_vague_event_type(match, [*beside_item, *flat])
        _add_time_of_day(match, flat)
        _drop_review_headline(match)


def _add_nested(match: Match, paths: Sequence[str], columns: set[str]) -> None:
    """By the whole path, as in `user.id`, or else by its last key, as in `context.user_id`."""
    _add_by_name(match, paths, paths, only=columns)
    _add_by_name(match, paths, list(map(_last_key, paths)), only=columns)


def _add_by_name(match: Match, paths: Sequence[str], names: Sequence[str], only: set[str] | None = None) -> None:
    for column, index in match.role.match(names, settled={*match.paths, *match.wishes}).items():
        if (only is None or column in only) and (paths[index],) not in match.paths.values():
            match.paths[column] = (paths[index],)


def _last_key(path: str) -> str:
    return path.rpartition(".")[2]


def holds_event_types(values: Sequence[str]) -> bool:
    names = [str(name) for value in values for name in look_up(value, "")]  # a cell may list several
    return 2 * sum(event_type_of(name) in EVENT_WEIGHTS for name in names) > len(names)


def _add_vague_event_type(match: Match, paths: Sequence[str]) -> None:
    for path in paths:
        if plain(_last_key(path)) in TYPE_NAMES and holds_event_types(match.cells.sample(path)):
            _add_by_name(match, [path], ["event_type"])


def _add_time_of_day(match: Match, paths: Sequence[str]) -> None:
    """Tills write the day and the clock time in two columns."""
    day = plain(match.paths.get("timestamp", ("",))[0])
    clock = index_names(paths).get(day.removesuffix("date") + "time")
    if day.endswith("date") and clock is not None:
        _add_by_name(match, [paths[clock]], ["time_of_day"])


def _drop_review_headline(match: Match) -> None:
    """Beside a review's text, a `title` is that review's."""
    is_vague = plain(match.paths.get("title", ("",))[0]) in ("title", "description")
    has_reviews = "rating" in match.paths and not REVIEW_NAMES.isdisjoint(map(plain, match.cells.names))
    if is_vague and has_reviews and "title" not in match.wishes:
        del match.paths["title"]


def _check_duplicates(match: Match) -> None:
    names = match.cells.names
    locations = (match.cells.locate(path) for paths in match.paths.values() for path in paths)
    needed = [names[index] for location in locations if location for index in location.columns]
    if match.role is ITEMS and not match.lacking:
        needed += filter(None, names)
    for name in needed:
        if names.count(name) > 1:
            raise InputError(f"{match.table.name} has two columns named {name!r}. Rename one.")
