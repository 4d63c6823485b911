from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from endcap.catalogue.columns import open_column, write_column
from endcap.catalogue.filters import parse_filter
from endcap.errors import InputError

TABLE = {
    "price": [5.0, 20.0, None, 19.99],
    "brand": ["OPI", "L'Oréal", None, "007"],
    "tags": [["a", "b"], ["b"], None, ["c"]],
    "in stock": [True, False, None, True],
    "origin": ["2020-01-01", "2021-06-01", "2022-01-01", None],
}


@pytest.fixture(scope="module", params=["released", "changed"])
def columns(request, tmp_path_factory):
    """The same values, from a release's files and from live changes."""
    folder, opened = tmp_path_factory.mktemp("columns"), {}
    for name, values in TABLE.items():
        kind = write_column(folder / name, values if request.param == "released" else values[::-1])
        opened[name] = open_column(kind, len(values), folder / name)
        for item, value in enumerate(values if request.param == "changed" else ()):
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
        ("price = 5 OR price = 20 AND brand = 'none'", [0]),
        ("(price = 5 OR price = 20) AND NOT brand = 'OPI'", [1]),
        ("(" * 20 + "price = 5" + ")" * 20, [0]),
    ],
)
def test_a_filter_matches(columns, text, items):
    assert np.flatnonzero(parse_filter(text).matches(columns)).tolist() == items


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("price <", "ends too soon"),
        ("price < 20; DROP TABLE items", "character 11"),
        ("__import__('os').getpid()", "character 11"),
        ("brand = OPI", "character 9"),
        ("price < 'cheap'", "holds numbers"),
        ("(" * 21 + "price = 5" + ")" * 21, "20 levels"),
        ("NOT " * 900 + "price = 5", "20 levels"),
        ("(" * 3999, "ends too soon"),
        ("price = 5 OR " * 400, "4,000 characters"),
    ],
    ids=lambda value: value[:20],
)
def test_a_mistake_is_named(columns, text, message):
    with pytest.raises(InputError, match=message):
        parse_filter(text).matches(columns)


WORDS = [
    *TABLE,
    "AND",
    "OR",
    "NOT",
    "IN",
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
        assert parse_filter(text).matches(columns).shape == (4,)
