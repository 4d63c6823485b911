"""The filter language: `price < 20 AND brand IN ('OPI', 'Essie')`. A filter becomes a mask over the items."""

import math
from collections.abc import Callable
from functools import cache, lru_cache, reduce
from typing import NamedTuple

import numpy as np
from lark import Lark, Token, Transformer, UnexpectedInput, v_args

from endcap.arrays import Bools
from endcap.catalogue.columns import Column, NumberColumn, as_number
from endcap.errors import InputError

MAX_LENGTH = 4000
MAX_DEPTH = 20

GRAMMAR = r"""
?start: either
?either: both (_OR both)*
?both: term (_AND term)*
?term: _NOT term                     -> negate
     | "(" either ")"                -> bracket
     | name ("=" | "==") literal     -> equal
     | name ("!=" | "<>") literal    -> unequal
     | name ORDERING literal         -> compare
     | name _IN literals             -> among
     | name _NOT _IN literals        -> outside
     | literal _IN name              -> member
     | literal _NOT _IN name         -> stranger
     | name _IS _NULL                -> absent
     | name _IS _NOT _NULL           -> present
literals: "(" literal ("," literal)* ")"
literal: NUMBER | STRING | TRUTH
name: NAME | QUOTED_NAME

_OR.2: /or\b/i
_AND.2: /and\b/i
_NOT.2: /not\b/i
_IN.2: /in\b/i
_IS.2: /is\b/i
_NULL.2: /null\b/i
TRUTH.2: /(true|false)\b/i
ORDERING: /<=|>=|<(?!>)|>/
NUMBER: /[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)(e[+-]?[0-9]+)?\b/i
STRING: /'(?:[^']|'')*'/ | /"(?:[^"]|"")*"/
NAME: /[^\W\d]\w*/
QUOTED_NAME: /`(?:[^`]|``)+`/
%ignore /\s+/
"""

Columns = Callable[[str], Column]


class Filter(NamedTuple):
    matches: Callable[[Columns], Bools]
    attributes: frozenset[str]
    depth: int = 0


def _unquoted(token: Token) -> str:
    quote = token[0]
    return token[1:-1].replace(quote * 2, quote) if quote in "'\"`" else str(token)


def _condition(name: str, literals: list[str], test: Callable[[Column], Bools]) -> Filter:
    def matches(columns: Columns) -> Bools:
        column = columns(name)
        if isinstance(column, NumberColumn) and (bad := [text for text in literals if math.isnan(as_number(text))]):
            raise InputError(f"The attribute {name!r} holds {column.dtype}s, so it can't be compared with {bad[0]!r}.")
        return test(column)

    return Filter(matches, frozenset([name]))


def _joined(parts: tuple[Filter, ...], join: np.ufunc) -> Filter:
    return Filter(
        lambda columns: reduce(join, (part.matches(columns) for part in parts)),
        frozenset().union(*(part.attributes for part in parts)),
        max(part.depth for part in parts),
    )


def _inverse(inner: Filter) -> Filter:
    return inner._replace(matches=lambda columns: ~inner.matches(columns))


@v_args(inline=True)
class _Compiler(Transformer[Token, Filter]):
    """It runs inside the parser's loop, so no input can make it recurse."""

    def name(self, token: Token) -> str:
        return _unquoted(token)

    def literal(self, token: Token) -> str:
        return token.lower() if token.type == "TRUTH" else _unquoted(token)

    def literals(self, *literals: str) -> list[str]:
        return list(literals)

    def either(self, *parts: Filter) -> Filter:
        return _joined(parts, np.logical_or)

    def both(self, *parts: Filter) -> Filter:
        return _joined(parts, np.logical_and)

    def bracket(self, inner: Filter) -> Filter:
        if inner.depth == MAX_DEPTH:
            raise InputError(f"A filter may have at most {MAX_DEPTH} levels of brackets and NOT.")
        return inner._replace(depth=inner.depth + 1)

    def negate(self, inner: Filter) -> Filter:
        return self.bracket(_inverse(inner))

    def among(self, name: str, literals: list[str]) -> Filter:
        return _condition(name, literals, lambda column: column.among(literals))

    def outside(self, name: str, literals: list[str]) -> Filter:
        return _inverse(self.among(name, literals))

    def equal(self, name: str, literal: str) -> Filter:
        return self.among(name, [literal])

    def unequal(self, name: str, literal: str) -> Filter:
        return self.outside(name, [literal])

    def member(self, literal: str, name: str) -> Filter:
        return self.equal(name, literal)

    def stranger(self, literal: str, name: str) -> Filter:
        return self.unequal(name, literal)

    def compare(self, name: str, ordering: Token, literal: str) -> Filter:
        return _condition(name, [literal], lambda column: column.compare(str(ordering), literal))

    def present(self, name: str) -> Filter:
        return _condition(name, [], lambda column: column.present())

    def absent(self, name: str) -> Filter:
        return _inverse(self.present(name))


@cache
def _parser() -> Lark:
    return Lark(GRAMMAR, parser="lalr", transformer=_Compiler())


@lru_cache(1024)
def parse_filter(text: str) -> Filter:
    if len(text) > MAX_LENGTH:
        raise InputError(f"A filter may have at most {MAX_LENGTH:,} characters.")
    try:
        return _parser().parse(text)  # type: ignore[return-value]  # lark returns what the transformer made
    except UnexpectedInput as error:
        ended = getattr(getattr(error, "token", None), "type", "") == "$END"
        place = error.pos_in_stream or 0
        fault = "ends too soon" if ended else f"can't be read at character {place + 1}, {text[place : place + 20]!r}"
        raise InputError(f"The filter {fault}. One reads: price < 20 AND brand IN ('OPI', 'Essie').") from None
