"""What a layout declares. The built-in ones are in `known.toml`, and users write theirs in the same form.

A *path* names a cell: a column, or a key inside it, as `endcap.layouts.paths` describes. Three marks extend it:

- `^Title` is that cell of the row's parent (see `Layout.group`) or, if that is empty, the row's own.
- `Item # SKU` is the list of the columns `Item 1 SKU`, `Item 2 SKU` and so on.
- `{Title} - {Size}` is a template, which is empty if any of its cells is.
"""

import re
import tomllib
from functools import cache
from importlib.resources import files
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, model_validator

ANYTHING = "*"
COMPARISON = re.compile(r"(<=|>=|<|>) ?(-?\d+(?:\.\d+)?)")
TEMPLATE_CELL = re.compile(r"\{([^{}]+)\}")
MISSING_MARKS = ("NA", "N/A", "n/a", "#N/A", "NULL", "null", "None", "NaN", "nan", "\\N", "<NA>")
# Exports put an apostrophe before what a spreadsheet would take for a formula or a number.
SPREADSHEET_GUARD = r"^'([-+=@]|[\d.-]+$)"


def _as_list(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


def _check_pattern(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"{pattern!r} isn't a regular expression: {error}") from None
    return pattern


Texts = Annotated[tuple[str, ...], BeforeValidator(_as_list)]
Pattern = Annotated[str, AfterValidator(_check_pattern)]


class Rule(BaseModel, frozen=True, extra="forbid"):
    """Holds for a row that passes every test of `when` and none of `unless`.

    A test is a path and the values that pass: a text in any letter case, "" for an empty cell, "*" for a filled one,
    or a comparison such as "<= 0". A test of a column that the file lacks fails.
    """

    when: dict[str, Texts]
    unless: dict[str, Texts] = {}


Rules = Annotated[tuple[Rule, ...], BeforeValidator(_as_list)]  # one has to hold


class Packed(BaseModel, frozen=True, extra="forbid"):
    """Values that a cell of text lists in a form of its own."""

    column: str
    pattern: Pattern  # its first group is one value


class PackedEvents(Packed, frozen=True):
    event_type: str
    once: bool = False  # every row of a user lists them again


class Layout(BaseModel, frozen=True, extra="forbid"):
    role: Literal["events", "items"] = "events"

    # A file has this layout if it has one column out of each entry of `recognise`, and none of `not_with`.
    recognise: tuple[Texts, ...] = ()
    not_with: Texts = ()
    other_names: dict[str, str] = {}  # a column's name in other versions -> the name used here
    name_suffix: Pattern | None = None  # every name in the header ends with it, and it is dropped
    refusal: str | None = None  # why such a file can't be used, and what to export instead

    # A file without a header is recognised by its name and its number of columns.
    file_name: Pattern | None = None
    header: tuple[str, ...] = ()
    separator: str = ","

    # Our name -> paths, of which the first that isn't empty gives the value.
    columns: dict[str, Texts] = {}
    usual_names: bool = True  # whether other columns are looked for under their usual names
    missing_ids: Texts = ()  # what the platform writes in place of an id
    empty: dict[str, str] = {}  # a path -> what the platform writes there when there is no value
    skip: dict[str, Rules] = {}  # rows that are passed over on purpose, by reason
    note_without: dict[str, str] = {}  # a column -> what to tell those whose file lacks it

    # Rows with one `group` are an order or a product. Its parent is the row that `parent` holds for, or else any.
    # In a catalogue, the group is also the `group_id`.
    group: Texts = ()
    parent: Rules = ()
    members: Packed | None = None  # the other values of `group` that belong to this row's group

    event_names: dict[str, str] = {}  # the file's name -> an event type
    cancelled: Rules = ()
    refunded: Rules = ()
    packed: tuple[PackedEvents, ...] = ()

    unavailable: Rules = ()
    labels: dict[str, dict[str, Rules]] = {}  # an attribute -> its values, each with the rules for it
    lists: dict[str, str] = {}  # a column -> what separates its values
    html: Texts = ()  # attributes that hold HTML, besides descriptions
    named_attributes: dict[str, str] = {}  # the columns of names -> the columns of their values
    packed_attributes: Packed | None = None  # its pattern has two groups: a name and a value
    flags: dict[str, Texts] = {}  # a list attribute -> its values, each a column of 0 or 1
    ignored: Texts = ()  # globs of the columns that aren't attributes

    @model_validator(mode="before")
    @classmethod
    def _inherit(cls, fields: Any) -> Any:
        """With `based_on`, a built-in layout supplies the keys, and the entries of tables, that aren't given."""
        if not isinstance(fields, dict) or "based_on" not in fields:
            return fields
        base = known_layouts().get(str(fields["based_on"]))
        if base is None:
            raise ValueError(f"based_on must be one of {', '.join(known_layouts())}")
        merged = base.model_dump(exclude_unset=True)
        for key, value in fields.items():
            is_table = isinstance(value, dict) and isinstance(merged.get(key), dict)
            merged[key] = merged[key] | value if is_table else value
        del merged["based_on"]
        return merged


@cache
def known_layouts() -> dict[str, Layout]:
    """By name, in the order in which they are tried."""
    declared = tomllib.loads(files(__package__).joinpath("known.toml").read_text(encoding="utf-8"))
    return {name: Layout.model_validate(fields) for name, fields in declared.items()}


def plain(name: str) -> str:
    """`Customer ID`, `customer_id` and `CustomerID` are one name."""
    return re.sub(r"[\W_]", "", name.casefold())
