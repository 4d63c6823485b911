"""The filter language: `price < 20 AND brand IN ('OPI', 'Essie')`. A filter becomes a mask over the items."""

import re
from collections.abc import Callable
from functools import cache, lru_cache, reduce
from typing import NamedTuple

import numpy as np
from lark import Lark, Token, Transformer, UnexpectedInput, UnexpectedToken, v_args

from endcap.arrays import Bools
from endcap.catalogue.conditions import Columns, Condition, PivotValue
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
PIVOT = re.compile(r"\bpivot\.", re.IGNORECASE)
BOUND = "\0"  # in a filter that is bound to a pivot, between the filter and the pivot's id
WORD = re.compile(r"[^\W\d]\w*")
JOINER = re.compile(r"\b(?:and|or)\b", re.IGNORECASE)

# The values after IN are one token, since the parser spends ten microseconds on each token.
GRAMMAR = rf"""
?start: either
?either: both (_OR both)*
?both: term (_AND term)*
?term: _NOT term                             -> negate
     | "(" either ")"                        -> bracket
     | name ("=" | "==") operand             -> equal
     | name ("!=" | "<>") operand            -> not_equal
     | name COMPARISON operand               -> compare
     | name _IN "(" LITERALS ")"             -> among
     | name _NOT _IN "(" LITERALS ")"        -> not_among
     | name _IN pivot                        -> equal
     | name _NOT _IN pivot                   -> not_equal
     | operand _IN name                      -> member
     | operand _NOT _IN name                 -> not_member
     | name _CONTAINS operand                -> contains
     | name _NOT _CONTAINS operand           -> not_contains
     | name _IS _NULL                        -> absent
     | name _IS _NOT _NULL                   -> present
?operand: literal | pivot
pivot: _PIVOT name ("*" FACTOR)?
literal: LITERAL
name: NAME | QUOTED_NAME

_OR.2: /or\b/i
_AND.2: /and\b/i
_NOT.2: /not\b/i
_IN.2: /in\b/i
_CONTAINS.2: /contains\b/i
_PIVOT.2: /{PIVOT.pattern}/i
FACTOR: /{NUMBER}/i
_IS.2: /is\b/i
_NULL.2: /null\b/i
LITERAL.2: /{LITERAL.pattern}/i
LITERALS: /{LITERAL.pattern}(?:\s*,\s*{LITERAL.pattern})*/i
COMPARISON: /<=|>=|<(?!>)|>/
NAME: /{WORD.pattern}/
QUOTED_NAME: /{QUOTED_NAME}/
%ignore /\s+/
"""

Operand = str | PivotValue


class Filter(NamedTuple):
    evaluate: Callable[[Callable[[Condition], Bools]], Bools]  # from a function that gives each condition's mask
    conditions: tuple[Condition, ...]
    depth: int = 0
    pivot_id: str | None = None

    def attributes(self) -> frozenset[str]:
        """All that it reads, of the pivot too."""
        of_pivot = (condition.pivot.attribute for condition in self.conditions if condition.pivot)
        return frozenset([*(condition.attribute for condition in self.conditions), *of_pivot])

    def matches(self, columns: Columns, size: int, pivot: int = -1) -> Bools:
        """The mask over `size` items. A mistake, or too much work, raises `InputError` before any is done."""
        if self.pivot_id is None and any(condition.pivot for condition in self.conditions):
            raise InputError("The filter refers to `pivot.`, but this list has no viewed item. Give an item_id.")
        bound = {condition: condition.with_pivot(columns, pivot) for condition in self.conditions}
        work = sum(bound[condition].work(columns) for condition in self.conditions)
        allowed = MAX_PASSES * max(size, 100_000)
        if work > allowed:
            raise InputError(
                f"The filter would take {work / allowed:.1f} times as long as one may on this catalogue. "
                "Use fewer comparisons, one IN for the values of one attribute, and CONTAINS on short texts only."
            )
        return self.evaluate(lambda condition: bound[condition].matches(columns, size))


@lru_cache(1024)
def uses_pivot(text: str) -> bool:
    return bool(PIVOT.search(QUOTED.sub(" ", text)))


def bind_pivot(text: str, item_id: str) -> str:
    """The filter for one viewed item. It stays text, so that lists with equal filters share their masks."""
    if not uses_pivot(text):
        return text
    return f"{text}{BOUND}{item_id}"


def count_comparisons(text: str) -> int:
    """A measure of a filter's work that needs neither parsing nor a catalogue. Ten values after IN count as one."""
    unquoted = QUOTED.sub(" ", text).partition(BOUND)[0]
    return 1 + len(JOINER.findall(unquoted)) + unquoted.count(",") // LITERALS_PER_COMPARISON


def _unquoted(text: str) -> str:
    quote = text[0]
    return text[1:-1].replace(quote * 2, quote) if quote in "'\"`" else str(text)


def _literal(text: str) -> str:
    return text.lower() if text.isalpha() else _unquoted(text)


def _condition(attribute: str, comparison: str, *operands: Operand) -> Filter:
    literals = tuple(operand for operand in operands if isinstance(operand, str))
    pivot = next((operand for operand in operands if isinstance(operand, PivotValue)), None)
    condition = Condition(attribute, comparison, literals, pivot)
    return Filter(lambda mask_of: mask_of(condition), (condition,))


def _joined(parts: tuple[Filter, ...], join: np.ufunc) -> Filter:
    return Filter(
        lambda mask_of: reduce(join, (part.evaluate(mask_of) for part in parts)),
        tuple(condition for part in parts for condition in part.conditions),
        max(part.depth for part in parts),
    )


def _inverse(inner: Filter) -> Filter:
    return inner._replace(evaluate=lambda mask_of: ~inner.evaluate(mask_of))


@v_args(inline=True)
class _Compiler(Transformer[Token, Filter]):
    """It runs inside the parser's loop, so no input can make it recurse."""

    def name(self, token: Token) -> str:
        return _unquoted(token)

    def literal(self, token: Token) -> str:
        return _literal(token)

    def pivot(self, name: str, factor: Token | None = None) -> PivotValue:
        return PivotValue(name, None if factor is None else float(factor))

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

    def equal(self, name: str, operand: Operand) -> Filter:
        return _condition(name, "in", operand)

    def not_equal(self, name: str, operand: Operand) -> Filter:
        return _inverse(self.equal(name, operand))

    def member(self, operand: Operand, name: str) -> Filter:
        return self.equal(name, operand)

    def not_member(self, operand: Operand, name: str) -> Filter:
        return self.not_equal(name, operand)

    def compare(self, name: str, comparison: Token, operand: Operand) -> Filter:
        return _condition(name, str(comparison), operand)

    def contains(self, name: str, operand: Operand) -> Filter:
        return _condition(name, "contains", operand)

    def not_contains(self, name: str, operand: Operand) -> Filter:
        return _inverse(self.contains(name, operand))

    def present(self, name: str) -> Filter:
        return _condition(name, "present")

    def absent(self, name: str) -> Filter:
        return _inverse(self.present(name))


@cache
def _parser() -> Lark:
    return Lark(GRAMMAR, parser="lalr", transformer=_Compiler())


def parse_filter(text: str) -> Filter:
    """A bound filter's own text is parsed once, however many pivots it has."""
    own_text, separator, pivot_id = text.partition(BOUND)
    if separator and uses_pivot(own_text):
        return _parse(own_text)._replace(pivot_id=pivot_id)
    return _parse(text)


@lru_cache(1024)
def _parse(text: str) -> Filter:
    if len(text) > MAX_LENGTH:
        raise InputError(f"A filter may have at most {MAX_LENGTH:,} characters.")
    if count_comparisons(text) > MAX_COMPARISONS:
        raise InputError(
            f"A filter may have at most {MAX_COMPARISONS} comparisons. Use one IN for the values of one attribute."
        )
    try:
        return _parser().parse(text)  # type: ignore[return-value]  # lark returns what the transformer made
    except UnexpectedInput as error:
        raise InputError(_explain(text, error)) from None


def _explain(text: str, error: UnexpectedInput) -> str:
    example = "One reads: price < 20 AND brand IN ('OPI', 'Essie')."
    if isinstance(error, UnexpectedToken) and error.token.type == "$END":
        return f"The filter ends too soon. {example}"
    position = error.pos_in_stream or 0
    fault = f"The filter can't be read at character {position + 1}, {text[position : position + 20]!r}."
    word = WORD.match(text, position)
    expected = error.expected if isinstance(error, UnexpectedToken) else set()
    if word and "NAME" not in expected and expected & {"LITERAL", "LITERALS"}:
        return f"{fault} Put text in quotes: '{word[0][:40]}'."
    return f"{fault} {example}"
