"""Which groups a pivot gets, under which headlines, and which candidates go in each."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from endcap.arrays import Bools, Floats, Ints
from endcap.item_sets.matching import b_matching
from endcap.item_sets.values import Attribute, Contrast, words_of
from endcap.pipeline.request import Layout

VERY_SIMILAR = "Very similar"
CLOSE = 10  # only the best candidates can be called that
EVEN = 0.2  # added to the attention, so that an attribute that got none can still fill a group
SLIGHT = 0.1  # a smaller gap, such as 14.84 beside 14.99, is worth less in proportion
REPEAT = 0.85  # and each repeat of a value this much less, so that a group shows several
COSTS = {"price", "cost", "fee"}
SIZES = {"size", "capacity", "volume", "quantity", "count", "pack", "package", "length", "width", "height", "area"}
TIMES = {"year", "date"}


class Group(NamedTuple):
    attribute: int | None  # None for the very similar
    headline: str
    importance: float
    members: list[int]  # places among the candidates, best first


class Scheme(NamedTuple):
    """What a catalogue's items are compared on."""

    attributes: Sequence[Attribute]
    kind: int | None = None  # the attribute that substitutes share, such as the product type
    family: int | None = None  # the next broader one
    weakest: float = 0  # the share of the best candidate's relevance below which one is no alternative


def grouped(
    scheme: Scheme, layout: Layout, relevance: Floats, contrast: Contrast, chance: Floats, attention: Floats
) -> list[Group]:
    """Candidates come best first. `chance` [candidates] and `attention` [candidates, attributes] are Expect's."""
    fits, strangers = _fits(scheme, contrast)
    if scheme.weakest:
        weak = relevance < scheme.weakest * relevance[0]
        fits[weak], strangers[weak] = False, True
    kin = ~strangers
    importance = _importance(scheme, (chance[:, None] * attention)[kin], fits[kin], contrast.gap[kin])

    close = max(CLOSE, layout.size)
    twins = (kin & ~contrast.differs.any(axis=1))[:close].nonzero()[0][: layout.size].tolist()
    usable = sorted(np.flatnonzero(fits.any(axis=0)).tolist(), key=lambda column: -importance[column])
    shown = usable[: max(1, layout.groups - bool(twins))]

    # An item's relevance is shared out among what it differs in, so a group prefers those that differ in little else.
    shares = (attention + EVEN) * fits
    shares *= (np.maximum(relevance, 1e-6) / (shares.sum(axis=1) + 1e-9))[:, None]
    worth, gaps = shares[:, shown], contrast.gap[:, shown]
    worth *= np.minimum(np.abs(gaps) / SLIGHT + (gaps == 0), 1) * REPEAT ** _repeats(contrast.keys[:, shown])
    lower, higher = ((worth * side).sum(axis=0).tolist() for side in (gaps < 0, gaps > 0))
    signs = list(map(_direction, [scheme.attributes[column] for column in shown], lower, higher))
    worth[gaps * signs < 0] = 0
    chosen = b_matching(worth, layout.size, layout.overlap)

    groups = [
        Group(column, _headline(scheme.attributes[column], sign), importance[column], members)
        for column, sign, taken in zip(shown, signs, chosen.T, strict=True)
        if (members := taken.nonzero()[0].tolist())
    ]
    return [*groups, *([Group(None, VERY_SIMILAR, 0, twins)] if twins else [])][: layout.groups]


def _fits(scheme: Scheme, contrast: Contrast) -> tuple[Bools, Bools]:
    """The groups that each candidate may join, and whether it is of another kind than the pivot.

    Mustard is no larger size of ketchup: it can only be compared by its kind, and only if the two are of one family.
    """
    fits = contrast.differs.copy()
    if scheme.kind is None:
        return fits, np.zeros(len(fits), bool)
    strangers = fits[:, scheme.kind] & (contrast.overlap[:, scheme.kind] == 0)
    fits[strangers] = False
    if scheme.family is not None:
        fits[:, scheme.family] = False
        fits[strangers, scheme.kind] = contrast.overlap[strangers, scheme.family] > 0
    fits[:, scheme.kind] &= scheme.attributes[scheme.kind].shown
    return fits, strangers


def _importance(scheme: Scheme, utility: Floats, fits: Bools, gaps: Floats) -> list[float]:
    """As in the paper, an attribute weighs as much as its best pair. Equal values count too: they are why it matters.

    Other kinds and higher prices are last resorts, and weigh nothing.
    """
    best = utility.max(axis=0, initial=0).tolist()
    for column, attribute in enumerate(scheme.attributes):
        is_kind, is_cost = column == scheme.kind, attribute.spread and _is_cost(attribute)
        if (is_kind and not fits[:, column].any()) or (is_cost and gaps[:, column].min(initial=0) >= 0):
            best[column] = 0
    total = sum(best) or 1
    return [weight / total for weight in best]


def _repeats(keys: Ints) -> Ints:
    """[candidates, attributes] how many better candidates have the same value."""
    places, columns = np.arange(len(keys)), np.ascontiguousarray(keys.T)
    counts: Ints = ((columns[:, :, None] == columns[:, None]) & (places < places[:, None])).sum(axis=2).T
    return counts


def _direction(attribute: Attribute, lower: float, higher: float) -> int:
    """-1 for smaller amounts, 1 for larger, 0 for names. Nobody asks for a higher price while there is a lower."""
    if lower and (lower >= higher or _is_cost(attribute)):
        return -1
    return int(higher > 0)


@cache
def _is_cost(attribute: Attribute) -> bool:
    return not COSTS.isdisjoint(words_of(attribute.name))


@cache
def _headline(attribute: Attribute, direction: int) -> str:
    if not direction:
        return f"Compare by {attribute.label}"
    words = {*words_of(attribute.name), *words_of(attribute.label)}
    wording = ("Earlier", "Later") if words & TIMES else ("Smaller", "Larger") if words & SIZES else ("Lower", "Higher")
    return f"{wording[direction > 0]} {attribute.label}"
