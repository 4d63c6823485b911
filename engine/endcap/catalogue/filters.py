"""The filter language: `price < 20 AND brand IN ('OPI', 'Essie')`. A filter becomes a mask over the items."""

import re
from collections.abc import Callable
from functools import cache, lru_cache, reduce
from typing import NamedTuple

import numpy as np
from lark import Lark, Token, Transformer, UnexpectedInput, v_args

from endcap.arrays import Bools
from endcap.catalogue.columns import Column
from endcap.errors import InputError

MAX_LENGTH = 4000
MAX_DEPTH = 20
# No filter may keep a worker busy for long. At 100,000 items, each of these two limits is about 10 ms.
MAX_COMPARISONS = 300
MAX_PASSES = 400  # over the catalogue, as in comparing every item's price with a number
LITERALS_PER_COMPARISON = 10  # so many values after IN take as long to read as a comparison does

NUMBER = r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:e[+-]?[0-9]+)?\b"
STRING = r"""'(?:[^']|'')*'|"(?:[^"]|"")*\""""
QUOTED_NAME = r"`(?:[^`]|``)+`"
LITERAL = re.compile(rf"(?:{NUMBER}|{STRING}|true\b|false\b)", re.IGNORECASE)
QUOTED = re.compile(f"{STRING}|{QUOTED_NAME}")
JOINER = re.compile(r"\b(?:and|or)\b", re.IGNORECASE)

# The values after IN are one token, since the parser spends ten microseconds on each token.
GRAMMAR = rf"""
?start: either
?either: both (_OR both)*
?both: term (_AND term)*
?term: _NOT term                             -> negate
     | "(" either ")"                        -> bracket
     | name ("=" | "==") literal             -> equal
     | name ("!=" | "<>") literal            -> not_equal
     | name COMPARISON literal               -> compare
     | name _IN "(" LITERALS ")"             -> among
     | name _NOT _IN "(" LITERALS ")"        -> not_among
     | literal _IN name                      -> member
     | literal _NOT _IN name                 -> not_member
     | name _IS _NULL                        -> absent
     | name _IS _NOT _NULL                   -> present
literal: LITERAL
name: NAME | QUOTED_NAME

_OR.2: /or\b/i
_AND.2: /and\b/i
_NOT.2: /not\b/i
_IN.2: /in\b/i
_IS.2: /is\b/i
_NULL.2: /null\b/i
LITERAL.2: /{LITERAL.pattern}/i
LITERALS: /{LITERAL.pattern}(?:\s*,\s*{LITERAL.pattern})*/i
COMPARISON: /<=|>=|<(?!>)|>/
NAME: /[^\W\d]\w*/
QUOTED_NAME: /{QUOTED_NAME}/
%ignore /\s+/
"""

Columns = Callable[[str], Column]


class Condition(NamedTuple):
    attribute: str
    comparison: str  # "in", "present" or a key of `COMPARISONS`
    literals: tuple[str, ...] = ()

    def matches(self, columns: Columns) -> Bools:
        column = columns(self.attribute)
        if self.comparison == "in":
            return column.among(self.literals)
        if self.comparison == "present":
            return column.present()
        return column.compare(self.comparison, self.literals[0])


class Filter(NamedTuple):
    evaluate: Callable[[Columns], Bools]
    conditions: tuple[Condition, ...]
    depth: int = 0

    def attributes(self) -> frozenset[str]:
        return frozenset(condition.attribute for condition in self.conditions)

    def matches(self, columns: Columns, size: int) -> Bools:
        """The mask over `size` items. A mistake, or too much work, raises `InputError` before any is done."""
        work = 0
        for attribute, comparison, literals in self.conditions:
            column = columns(attribute)
            if mistake := column.mistake(comparison, literals):
                raise InputError(f"The attribute {attribute!r} {mistake}")
            work += column.work(comparison, literals)
        allowed = MAX_PASSES * max(size, 100_000)
        if work > allowed:
            raise InputError(
                f"The filter would take {work / allowed:.1f} times as long as one may on this catalogue. "
                "Use fewer comparisons, or one IN for the values of one attribute."
            )
        return self.evaluate(columns)


def count_comparisons(text: str) -> int:
    """A measure of a filter's work that needs neither parsing nor a catalogue. Ten values after IN count as one."""
    unquoted = QUOTED.sub(" ", text)
    return 1 + len(JOINER.findall(unquoted)) + unquoted.count(",") // LITERALS_PER_COMPARISON


def _unquoted(text: str) -> str:
    quote = text[0]
    return text[1:-1].replace(quote * 2, quote) if quote in "'\"`" else str(text)


def _literal(text: str) -> str:
    return text.lower() if text.isalpha() else _unquoted(text)


def _condition(attribute: str, comparison: str, *literals: str) -> Filter:
    condition = Condition(attribute, comparison, literals)
    return Filter(condition.matches, (condition,))


def _joined(parts: tuple[Filter, ...], join: np.ufunc) -> Filter:
    return Filter(
        lambda columns: reduce(join, (part.evaluate(columns) for part in parts)),
        tuple(condition for part in parts for condition in part.conditions),
        max(part.depth for part in parts),
    )


def _inverse(inner: Filter) -> Filter:
    return inner._replace(evaluate=lambda columns: ~inner.evaluate(columns))


@v_args(inline=True)
class _Compiler(Transformer[Token, Filter]):
    """It runs inside the parser's loop, so no input can make it recurse."""

    def name(self, token: Token) -> str:
        return _unquoted(token)

    def literal(self, token: Token) -> str:
        return _literal(token)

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

    def among(self, name: str, literals: Token) -> Filter:
        return _condition(name, "in", *map(_literal, LITERAL.findall(literals)))

    def not_among(self, name: str, literals: Token) -> Filter:
        return _inverse(self.among(name, literals))

    def equal(self, name: str, literal: str) -> Filter:
        return _condition(name, "in", literal)

    def not_equal(self, name: str, literal: str) -> Filter:
        return _inverse(self.equal(name, literal))

    def member(self, literal: str, name: str) -> Filter:
        return self.equal(name, literal)

    def not_member(self, literal: str, name: str) -> Filter:
        return self.not_equal(name, literal)

    def compare(self, name: str, comparison: Token, literal: str) -> Filter:
        return _condition(name, str(comparison), literal)

    def present(self, name: str) -> Filter:
        return _condition(name, "present")

    def absent(self, name: str) -> Filter:
        return _inverse(self.present(name))


@cache
def _parser() -> Lark:
    return Lark(GRAMMAR, parser="lalr", transformer=_Compiler())


@lru_cache(1024)
def parse_filter(text: str) -> Filter:
    if len(text) > MAX_LENGTH:
        raise InputError(f"A filter may have at most {MAX_LENGTH:,} characters.")
    if count_comparisons(text) > MAX_COMPARISONS:
        raise InputError(
            f"A filter may have at most {MAX_COMPARISONS} comparisons. Use one IN for the values of one attribute."
        )
    try:
        return _parser().parse(text)  # type: ignore[return-value]  # lark returns what the transformer made
    except UnexpectedInput as error:
        ended = getattr(getattr(error, "token", None), "type", "") == "$END"
        position = error.pos_in_stream or 0
        excerpt = text[position : position + 20]
        fault = "ends too soon" if ended else f"can't be read at character {position + 1}, {excerpt!r}"
        raise InputError(f"The filter {fault}. One reads: price < 20 AND brand IN ('OPI', 'Essie').") from None
