from contextlib import suppress
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from endcap.catalogue.columns import COMPARISONS, open_column, write_column
from endcap.catalogue.dates import Date
from endcap.catalogue.filters import MAX_COMPARISONS, bind_pivot, parse_filter
from endcap.errors import InputError

TABLE = {
    "price": [5.0, 20.0, None, 19.99],
    "brand": ["OPI", "L'Oréal", None, "007"],
    "tags": [["a", "b"], ["b"], None, ["c"]],
    "in stock": [True, False, None, True],
    "origin": ["2020-01-01", "2021-06-01", "2022-01-01", None],
    "expires": [Date("2025-10-15"), Date("2025-09-30T12:00:00Z"), None, Date("1969-01-02")],
    "best before": ["10/15/2025", "09/01/2026", None, "12/31/2024"],
}


@pytest.fixture(scope="module", params=["released", "changed"])
def columns(request, tmp_path_factory):
    """The same values, from a release's files and from live changes."""
    folder = tmp_path_factory.mktemp("columns")
    opened = {}
    for name, values in TABLE.items():
        dtype = write_column(folder / name, values if request.param == "released" else values[::-1])
        opened[name] = open_column(dtype, len(values), folder / name)
        if request.param == "changed":
            for item, value in enumerate(values):
                opened[name].set(item, value)

    def column(name):
        if name not in opened:
            raise InputError(name)
        return opened[name]

    return column


@pytest.mark.parametrize(
    ("text", "items"),
    [
        ("price < 20", [0, 3]),
        ("price<=2e1", [0, 1, 3]),
        ("NOT price < 20", [1, 2]),
        ("price = '5'", [0]),
        ("price in (5, 20)", [0, 1]),
        ("price IS NULL", [2]),
        ("brand = 'L''Oréal'", [1]),
        ('brand == "OPI"', [0]),
        ("brand = 007", [3]),
        ("brand = 7", []),
        ("brand != 'OPI'", [1, 2, 3]),
        ("brand <> 'OPI' and brand is not null", [1, 3]),
        ("brand NOT IN ('OPI', '007')", [1, 2]),
        ("'b' IN tags", [0, 1]),
        ("'b' NOT IN tags", [2, 3]),
        ("tags IN ('a', 'c')", [0, 3]),
        ("`in stock` = TRUE", [0, 3]),
        ("origin >= '2021'", [1, 2]),
        ("origin > '2021-06-01'", [2]),
        ("origin <= '2021-06-01'", [0, 1]),
        ("origin < '2021-06-01'", [0]),
        ("tags > 'a'", [0, 1, 3]),
        ("brand IN ( 'x, y' ,007,\"OPI\", true )", [0, 3]),
        (f"price IN ({', '.join(map(str, range(6, 200)))})", [1]),
        ("expires > '2025-09-30'", [0, 1]),
        ("expires <= '2025-09-30T14:00+02:00'", [1, 3]),
        ("expires IN ('2025-10-15T00:00:00Z', '1969-01-02')", [0, 3]),
        ("expires >= '2025-10' OR expires < 1970", [0, 3]),
        ("`best before` = '10/15/2025'", [0]),
        ("brand CONTAINS 'ORÉ'", [1]),
        ("brand not contains 'o'", [2, 3]),
        ("brand CONTAINS '7L' OR brand CONTAINS 'alOPI'", []),
        ("tags CONTAINS 'B' AND brand CONTAINS ''", [0, 1]),
        ("price = 5 OR price = 20 AND brand = 'none'", [0]),
        ("(price = 5 OR price = 20) AND NOT brand = 'OPI'", [1]),
        ("(" * 20 + "price = 5" + ")" * 20, [0]),
    ],
)
def test_a_filter_matches(columns, text, items):
    assert np.flatnonzero(parse_filter(text).matches(columns, 4)).tolist() == items


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("price <", "ends too soon"),
        ("price < 20; DROP TABLE items", "character 11"),
        ("__import__('os').getpid()", "character 11"),
        ("brand = OPI", "character 9.*Put text in quotes: 'OPI'"),
        ("brand IN (OPI, Essie)", "Put text in quotes: 'OPI'"),
        ("brand OPI", "character 7.*One reads"),
        ("price < 'cheap'", "holds numbers"),
        ("expires > '09/30/2025'", "holds dates.*Write a date as '2025-09-30'"),
        ("expires = '2025-02-30'", "holds dates"),
        ("`best before` > '2025-09-30'", "doesn't sort by date"),
        ("origin > '09/30/2025'", "write the date in that form"),
        ("price IN (5,)", "character 12"),
        ("price<1 OR " * MAX_COMPARISONS + "price<1", f"at most {MAX_COMPARISONS} comparisons"),
        ("price CONTAINS '9'", "CONTAINS is for text"),
        ("brand = pivot.brand", "no viewed item"),
        (bind_pivot("price > pivot.brand", "a"), "pivot.brand holds texts"),
        (bind_pivot("brand > pivot.tags", "a"), "is a list"),
        (bind_pivot("brand = pivot.brand * 2", "a"), "can't be multiplied"),
        ("(" * 21 + "price = 5" + ")" * 21, "20 levels"),
        ("NOT " * 900 + "price = 5", "20 levels"),
        ("(" * 3999, "ends too soon"),
        ("price = 5 OR " * 400, "4,000 characters"),
    ],
    ids=lambda value: value[:20],
)
def test_a_mistake_is_named(columns, text, message):
    with pytest.raises(InputError, match=message):
        parse_filter(text).matches(columns, 4)


@pytest.mark.parametrize(
    ("text", "pivot", "items"),
    [
        ("price > pivot.price", 3, [1]),
        ("price <= PIVOT.price * 4 AND price != pivot.price", 0, [1, 3]),
        ("brand = pivot.brand", 1, [1]),
        ("brand = pivot.brand OR price < pivot.price", 2, []),
        ("brand != pivot.brand", -1, [0, 1, 2, 3]),
        ("tags IN pivot.tags", 0, [0, 1]),
        ("pivot.tags NOT IN tags", 1, [2, 3]),
        ("expires < pivot.expires AND `in stock` = pivot.`in stock`", 0, [3]),
        ("brand CONTAINS pivot.brand", 3, [3]),
        ("brand = 'pivot.brand'", 0, []),
    ],
)
def test_a_filter_refers_to_the_pivot(columns, text, pivot, items):
    parsed = parse_filter(bind_pivot(text, "it's"))
    assert parsed.pivot_id == (None if "'" in text else "it's")
    assert np.flatnonzero(parsed.matches(columns, 4, pivot)).tolist() == items


@settings(max_examples=50)
@given(st.lists(st.text("aAрРѠ€ ", max_size=6), min_size=1, max_size=5), st.text("aAрР€ ", max_size=5))
def test_contains_agrees_with_python(tmp_path_factory, texts, part):
    folder = tmp_path_factory.mktemp("column") / "title"
    column = open_column(write_column(folder, texts), len(texts), folder)
    with mock.patch("endcap.catalogue.substrings.BLOCK_BYTES", 4):
        assert column.contain(part).tolist() == [part.lower() in text.lower() for text in texts]


def test_a_filter_is_refused_by_its_work_on_the_catalogue(tmp_path):
    size = 100_000
    column = open_column(
        write_column(tmp_path / "tags", [["all", str(n % 50)] for n in range(size)]), size, tmp_path / "tags"
    )
    assert parse_filter(" OR ".join(["tags > '5'"] * 10)).matches(lambda _: column, size).all()
    with pytest.raises(InputError, match="times as long as one may on this catalogue"):
        parse_filter(" OR ".join(["tags > '5'"] * 100)).matches(lambda _: column, size)


TEXTS = st.lists(st.sampled_from("abcd"), max_size=2, unique=True)


@settings(max_examples=50)
@given(st.lists(TEXTS, min_size=3, max_size=3), st.lists(st.tuples(st.integers(0, 4), TEXTS)), st.sampled_from("abcde"))
def test_a_changed_column_agrees_with_plain_lists(tmp_path_factory, saved, changes, literal):
    folder = tmp_path_factory.mktemp("column") / "tags"
    column = open_column(write_column(folder, saved), 3, folder)
    column.grow(5)
    values = [*saved, [], []]
    for item, texts in changes:
        column.set(item, texts)
        values[item] = texts
    assert [column.get(item) or [] for item in range(5)] == values
    assert column.present().tolist() == list(map(bool, values))
    assert column.among([literal, "a"]).tolist() == [literal in texts or "a" in texts for texts in values]
    for name, compare in COMPARISONS.items():
        expected = [any(compare(text, literal) for text in texts) for texts in values]
        assert column.compare(name, literal).tolist() == expected


WORDS = [
    *TABLE,
    "AND",
    "OR",
    "NOT",
    "IN",
    "CONTAINS",
    "pivot.",
    "*",
    "IS",
    "NULL",
    "true",
    "(",
    ")",
    ",",
    "=",
    "<",
    ">=",
    "!=",
    "'a'",
    "1e999",
    "-.5",
]


@settings(max_examples=1000)
@given(st.lists(st.sampled_from(WORDS) | st.text(max_size=3), max_size=9).map(" ".join))
def test_any_text_is_a_filter_or_a_clear_error(columns, text):
    with suppress(InputError):
        assert parse_filter(text).matches(columns, 4).shape == (4,)
