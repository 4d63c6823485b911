"""Paths into JSON: keys joined by dots, as in `properties.products.sku`.

A list on the way stands for each of its elements, and `params[key=color]` for those with that `key`. Text that holds
JSON is entered like JSON.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import orjson

MAX_DEPTH = 5  # of the paths that `leaves` finds
STEP = re.compile(r"(?:[^.\[]|\[[^\]]*\]?)+")
SELECTOR = re.compile(r"(.+)\[([^=\]]+)=([^\]]*)\]")


class Step(NamedTuple):
    key: str
    where: tuple[str, str] | None = None  # a key of a list's elements, and the value that selects one


def parse_path(path: str) -> list[Step]:
    steps = []
    for text in STEP.findall(path):
        selector = SELECTOR.fullmatch(text)
        steps.append(Step(selector[1], (selector[2], selector[3])) if selector else Step(text))
    return steps


def look_up(document: object, path: str) -> list[object]:
    """The values at a path, in order, without the nulls."""
    values = _elements(document)
    for step in parse_path(path):
        values = [element for value in values if isinstance(value, dict) for element in _elements(value.get(step.key))]
        if step.where:
            key, wanted = step.where
            values = [value for value in values if wanted in map(str, look_up(value, key))]
    return values


def leaves(document: object, depth: int = MAX_DEPTH) -> Iterator[tuple[tuple[str, ...], object]]:
    """Every plain value in a document, with the keys that lead to it."""
    for element in _elements(document):
        if not isinstance(element, dict):
            yield (), element
        elif depth:
            for key, inner in element.items():
                for keys, value in leaves(inner, depth - 1):
                    yield (key, *keys), value


def _elements(value: object) -> list[object]:
    if isinstance(value, str) and value.startswith(("{", "[")):
        with suppress(orjson.JSONDecodeError):
            value = orjson.loads(value)
    elements = value if isinstance(value, list) else [value]
    return [element for element in elements if element is not None]
