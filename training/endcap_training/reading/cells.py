"""SQL for the cells of a table, by the paths that `--column` and layouts name."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from endcap.layouts.layout import ANYTHING, COMPARISON, SPREADSHEET_GUARD, TEMPLATE_CELL, Layout, Packed, Rule, plain
from endcap.layouts.paths import Step, leaves, look_up, parse_path
from endcap_training.reading.columns import index_names
from endcap_training.reading.recognition import column_names, with_other_names
from endcap_training.reading.sql import PADDING, key_literal, literal, literals
from endcap_training.reading.tables import Table

MAX_NESTED_PATHS = 500
PARENT = "^"
NUMBERED = "#"
OTHER_NEGATIVE = r"^(?:−(.+)|\((.+)\)|(.+)-)$"  # how spreadsheets may write a negative number


class Location(NamedTuple):
    columns: tuple[int, ...]  # several if they are numbered
    steps: tuple[Step, ...]  # the first stands for the column itself

    @property
    def is_flat(self) -> bool:
        return len(self.columns) == len(self.steps) == 1 and not self.steps[0].where


class Cells:
    """Builds a query over a table. Its methods return SQL expressions for the rows of `query()`.

    Shared values are defined as columns, in layers of subqueries, so that each is worked out once.
    """

    def __init__(self, table: Table, layout: Layout, missing: Sequence[str]) -> None:
        self.table = table
        self.layout = layout
        self.names = column_names(layout, table.header)
        self.used: set[int] = set()  # the columns that an expression has read
        self.changes_rows = False  # whether rows are repeated or reordered, so that they need `source_row`
        self._missing = missing
        self._indices = with_other_names(layout, index_names(self.names))
        self._base = table.query
        self._groups = ""  # SQL for each member's group, where parents list them
        self._definitions: dict[str, str] = {}  # SQL -> the name of its column
        self._layers: dict[str, int] = {}  # that name -> its layer
        self._elements: dict[Location, str] = {}  # the lists that give a row for each element
        self._empty = {self.locate(path): text for path, text in layout.empty.items()}

    def locate(self, path: str) -> Location | None:
        path = path.removeprefix(PARENT)
        if path in self.names:
            return Location((self.names.index(path),), (Step(""),))
        if numbered := self.numbered(path):
            return Location(tuple(numbered.values()), (Step(""),))
        if plain(path) in self._indices:
            return Location((self._indices[plain(path)],), (Step(""),))
        steps = parse_path(path)
        for length in range(len(steps), 0, -1):
            index = self._indices.get(plain("".join(step.key for step in steps[:length])))
            if index is not None:
                return Location((index,), (Step("", steps[length - 1].where), *steps[length:]))
        return None

    def numbered(self, path: str) -> dict[str, int]:
        """Each number that a path's `#` stands for -> its column."""
        if NUMBERED not in path:
            return {}
        pattern = re.compile(r"(\d+)".join(map(plain, path.split(NUMBERED, 1))))
        matches = ((pattern.fullmatch(name), index) for name, index in self._indices.items())
        found = {match[1]: index for match, index in matches if match}
        return {number: found[number] for number in sorted(found, key=int)}

    def has(self, path: str) -> bool:
        return all(map(self.locate, self._parts(path)))

    def sample(self, path: str) -> list[str]:
        """The values at a path in the table's first rows."""
        location = self.locate(path)
        if location is None:
            return []
        cells = [row[index] for row in self.table.sample for index in location.columns if index < len(row)]
        if len(location.steps) > 1:
            inner = ".".join(step.key for step in location.steps[1:])
            cells = [str(value) for cell in cells for value in look_up(cell, inner)]
        return [cell.strip() for cell in cells if cell and cell.strip() and cell not in self._missing]

    def nested_paths(self) -> list[str]:
        """The paths into objects that the first rows have."""
        paths = (
            ".".join([name, *keys])
            for row in self.table.sample
            for name, cell in zip(self.names, row, strict=False)
            for keys, _ in leaves(cell)
            if keys
        )
        return list(dict.fromkeys(paths))[:MAX_NESTED_PATHS]

    def is_list(self, path: str) -> bool:
        values = self.sample(path)
        return bool(values) and all(value.startswith("[") and value.endswith("]") for value in values)

    def expand(self, path: str, separator: str | None = None) -> None:
        """Give a row to each element of the lists along a path. It must come before any other expression is made.

        Other paths then read from the same element, and other lists of the same length go along with it. With a
        `separator`, the column's text is such a list.
        """
        location = self.locate(path)
        if location is None or (location.is_flat and not separator and not self.is_list(path)):
            return
        value = self._column(location)
        if separator and location.is_flat:
            parts = f"list_filter(string_split({value}::VARCHAR, {literal(separator)}), lambda part: trim(part) <> '')"
            value = f"to_json({parts})"
        for depth, step in enumerate(location.steps):
            if depth:
                value = _member(value, step.key)
            value = self.unnest(value, step)
            self._elements[Location(location.columns, location.steps[: depth + 1])] = value

    def unnest(self, value: str, step: Step | None = None) -> str:
        """Repeat each row for each element of a value, which need not be a list, and return the element."""
        self._number_rows()
        element = f"e{len(self._elements)}"
        whole = f"SELECT *, {value}::VARCHAR AS whole FROM ({self._base})"
        listed = f"SELECT *, {_as_list('whole', step)} AS list FROM ({whole})"
        self._base = f"""
            SELECT * EXCLUDE (whole, list, subscript) REPLACE (
                if(len(list) > 1, subscript, list_index) AS list_index,
                if(len(list) > 1, len(list), list_length) AS list_length)
            FROM (SELECT *, unnest(list) AS {element}, generate_subscripts(list, 1) AS subscript FROM ({listed}))"""
        return element

    def raw(self, path: str, *, keep_list: bool = False) -> str:
        """A cell as the file has it. Of a list it gives one element, unless `keep_list`."""
        location = self.locate(path)
        if location is None:
            return "NULL::VARCHAR"
        self.used.update(location.columns)
        if location in self._elements:
            return self._elements[location]
        if location.is_flat and (keep_list or not self._elements or not self.is_list(path)):
            return self._column(location)
        return self._whole(location) if keep_list else self._element(location)

    def text(self, path: str, *, keep_list: bool = False) -> str:
        """A cell or a template without padding, and null if it is empty."""
        if path not in self.names and TEMPLATE_CELL.search(path):
            parts = TEMPLATE_CELL.split(path)
            return " || ".join(self.text(part) if index % 2 else literal(part) for index, part in enumerate(parts))
        if path not in self.names and path.startswith(PARENT):
            return self._of_parent(self.text(path.removeprefix(PARENT), keep_list=keep_list))
        text = self.define(f"trim({self.raw(path, keep_list=keep_list)}::VARCHAR, {PADDING})")
        unguarded = f"if(prefix({text}, ''''), regexp_replace({text}, {literal(SPREADSHEET_GUARD)}, '\\1'), {text})"
        empty = self._empty.get(self.locate(path), "")
        return self.define(f"if({text} IN ('', {literal(empty)}), NULL, {unguarded})")

    def first(self, paths: Sequence[str], missing: Sequence[str] = ()) -> str:
        """The first of these cells that is neither empty nor a mark of a missing value."""
        marks = literals(["", *self._missing, *missing])
        texts = [self.define(self.text(path)) for path in paths if self.has(path)]
        choices = [f"if({text} IN ({marks}), NULL, {text})" for text in texts]
        return self.define(f"coalesce({', '.join([*choices, 'NULL::VARCHAR'])})")

    def holds(self, rules: Sequence[Rule]) -> str:
        alternatives = ["false"]
        for rule in rules:
            tests = [self._passes(path, values) for path, values in rule.when.items()]
            tests += [f"NOT {self._passes(path, values)}" for path, values in rule.unless.items()]
            alternatives.append(" AND ".join(["true", *tests]))
        return self.define(" OR ".join(alternatives))

    def group(self) -> str:
        own = self.first(self.layout.group, self.layout.missing_ids)
        members = self.layout.members
        if members is None or not self.has(members.column):
            return own
        if not self._groups:
            self._groups = self._members_query(members)
            self._number_rows()
        return self.define(f"coalesce((SELECT parent FROM groups WHERE member = {own}), {own})")

    def _members_query(self, members: Packed) -> str:
        parents = Cells(self.table, self.layout, self._missing)
        listed = f"regexp_extract_all({parents.text(members.column)}, {literal(members.pattern)}, 1)"
        columns = f"unnest({listed}) AS member, {parents.first(self.layout.group)} AS parent"
        pairs = f"SELECT {columns} FROM ({parents.query()})"
        self.used |= parents.used
        return f"SELECT member, min(parent) AS parent FROM ({pairs}) GROUP BY member"

    def define(self, value: str) -> str:
        """Make an expression a column, and return its name."""
        if value in self._layers:
            return value
        if value not in self._definitions:
            name = f"v{len(self._definitions)}"
            needed = (self._layers.get(other, 0) for other in re.findall(r"\bv\d+\b", value))
            self._layers[name] = 1 + max(needed, default=0)
            self._definitions[value] = name
        return self._definitions[value]

    def query(self) -> str:
        layers = defaultdict(list)
        for value, name in self._definitions.items():
            layers[self._layers[name]].append(f"{value} AS {name}")
        query = self._base
        for layer in sorted(layers):
            query = f"SELECT *, {', '.join(layers[layer])} FROM ({query})"
        return f"WITH groups AS ({self._groups}) {query}" if self._groups else query

    def _parts(self, path: str) -> list[str]:
        return [path] if path in self.names else TEMPLATE_CELL.findall(path) or [path]

    def _number_rows(self) -> None:
        if not self.changes_rows:
            self.changes_rows = True
            numbers = "row_number() OVER () - 1 AS source_row, 1 AS list_index, 1 AS list_length"
            self._base = f"SELECT *, {numbers} FROM ({self._base})"

    def _column(self, location: Location) -> str:
        self.used.update(location.columns)
        if len(location.columns) == 1:
            return f"c{location.columns[0]}"
        return f"to_json([{', '.join(f'c{index}::VARCHAR' for index in location.columns)}])::VARCHAR"

    def _whole(self, location: Location) -> str:
        if len(location.steps) == 1:
            return self.define(f"{self._column(location)}::VARCHAR")
        container = self._element(Location(location.columns, location.steps[:-1]))
        return self.define(_member(container, location.steps[-1].key))

    def _element(self, location: Location) -> str:
        if location in self._elements:
            return self._elements[location]
        elements = self.define(_as_list(self._whole(location), location.steps[-1]))
        index = f"if(len({elements}) = list_length, list_index, 1)" if self._elements else "1"
        return self.define(f"{elements}[{index}]")

    def _of_parent(self, cell: str) -> str:
        """Where a group's parents disagree, none of them counts."""
        if not self.layout.group:
            return cell
        self._number_rows()
        group = self.group()
        value = self.define(f"if({self.holds(self.layout.parent)}, {cell}, NULL)") if self.layout.parent else cell
        lowest = self.define(f"min({value}) OVER (PARTITION BY {group})")
        highest = self.define(f"max({value}) OVER (PARTITION BY {group})")
        return self.define(f"if({group} IS NOT NULL AND {lowest} = {highest}, {lowest}, {cell})")

    def _passes(self, path: str, values: Sequence[str]) -> str:
        if not self.has(path):
            return "false"
        text = self.first([path])
        signed = f"regexp_replace({text}, {literal(OTHER_NEGATIVE)}, '-\\1\\2\\3')"
        number = self.define(f"try_cast(replace({signed}, ',', '.') AS DOUBLE)")
        tests = ["false"]
        for value in values:
            if value in ("", ANYTHING):
                tests.append(f"{text} IS {'NOT' if value else ''} NULL")
            elif comparison := COMPARISON.fullmatch(value):
                tests.append(f"{number} {comparison[1]} {comparison[2]}")
            elif value.isascii() and value.isdecimal():
                tests.append(f"{number} = {value}")
            else:
                tests.append(f"lower({text}) = {literal(value.lower())}")
        return f"coalesce({' OR '.join(tests)}, false)"


def _member(container: str, key: str) -> str:
    return f"(if(json_valid({container}), {container}, NULL) ->> {key_literal(key)})"


def _as_list(text: str, step: Step | None) -> str:
    """The elements of a JSON list or of one that Python printed. Anything else, and an empty list, gives one."""
    elements = f"""CASE WHEN NOT prefix({text}, '[') OR {text} IS NULL THEN [{text}]
        WHEN regexp_full_match({text}, '\\[\\s*\\]') THEN [NULL]
        WHEN json_valid({text}) THEN {text} ->> '$[*]'
        ELSE coalesce(try_cast({text} AS VARCHAR[]), [{text}]) END"""
    if step is None or step.where is None:
        return elements
    key, wanted = step.where
    selected = f"list_filter({elements}, lambda each: {_member('each', key)} = {literal(wanted)})"
    return f"list_resize({selected}, greatest(len({selected}), 1))"
