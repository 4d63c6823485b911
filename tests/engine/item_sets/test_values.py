import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from endcap.errors import InputError
from endcap.item_sets.values import READING, contrast, read
from endcap_models.ex3.config import EX3Config
from endcap_training.item_sets.attributes import table_of


def compared(pivot, candidate, measured=True):
    readings = np.frombuffer(b"".join(read(value, measured)[0] for value in (pivot, candidate)), READING)
    found = contrast(readings[:1], readings[1:], np.ones(1))
    return found._make(part.item() for part in found)


@pytest.mark.parametrize(
    "spellings",
    [
        ["32 LD", "32 LOAD", "32 LOADS", "32  loads", "32.0 Ld."],
        ["1 LB", "16 OZ", "16oz", "16 fl. oz", "16 OZ CAN", "１６ ＯＺ"],
        ["1 1/2 lbs", "24 OZ", "1.5 LB", "1,5 lb"],
        ["HALF GAL", "1/2 GA", "64 OZ"],
        ["1 kg", "1,000 g", "ca. 1000 grams"],
        ["1 DOZ", "12 CT", "12-pack"],
        ["5 шт", "5 ШТ"],
        ["Straße", "STRASSE"],
        [["b", "a"], ["A", "B"]],
        [3, 3.0],
    ],
)
def test_spellings_of_one_value_are_equal(spellings):
    for other in spellings[1:]:
        found = compared(spellings[0], other)
        assert (found.differs, found.overlap, found.gap) == (False, 1, 0), other


@pytest.mark.parametrize(("small", "large"), [("13 OZ", "1 LB"), ("500 ml", "1 l"), (1995, 1996), (-2, 0), (0.5, 0.51)])
def test_amounts_have_a_direction(small, large):
    assert compared(small, large).differs
    assert compared(small, large).gap > 0 > compared(large, small).gap


@pytest.mark.parametrize(("pivot", "other"), [("32 LD", "100 OZ"), (None, "red"), ("red", None), ("OPI", "Unknown")])
def test_what_cannot_be_compared_is_not_known_to_differ(pivot, other):
    assert not compared(pivot, other).differs


def test_a_name_that_is_a_number_has_no_direction():
    found = compared(69, 1046, measured=False)
    assert (found.differs, found.gap) == (True, 0)


def test_lists_overlap():
    found = compared(["Action", "Comedy"], ["Comedy", "Drama"])
    assert (found.differs, found.overlap) == (True, pytest.approx(1 / 3))


VALUES = st.one_of(
    st.text(),
    st.from_regex(r"[-\d., /]{1,20}(oz|lb|)", fullmatch=True),
    st.floats(allow_nan=False, allow_infinity=False),
    st.booleans(),
    st.lists(st.text(), max_size=3),
)


@given(VALUES, VALUES)
def test_any_values_can_be_compared(pivot, other):
    assert np.isfinite(compared(pivot, other).gap)
    assert not compared(pivot, pivot).differs


COLUMNS = {
    "title": [f"thing {n % 2}" for n in range(20)],
    "ref": [f"r{n}" for n in range(20)],
    "upc": [float(n % 5) for n in range(20)],
    "blurb": [f"{n % 2} " + "word " * 30 for n in range(20)],
    "currency": ["USD"] * 20,
    "manufacturer": [float(n % 3) for n in range(20)],
    "price": [float(n) for n in range(20)],
    "packageSize": [f"{n} OZ" for n in range(20)],
    "category": [f"c{n % 2}" for n in range(20)],
    "product_type": [f"t{n % 4}" for n in range(20)],
    "roast_type": [f"t{n % 5}" for n in range(20)],
}


def test_ids_prose_and_constants_are_left_out_and_kinds_are_found():
    table = table_of(COLUMNS, 20, EX3Config())
    assert {attribute.label: attribute.spread > 0 for attribute in table.attributes} == {
        "manufacturer": False,
        "price": True,
        "package size": True,
        "category": False,
        "product type": False,
        "roast type": False,
    }
    assert [table.attributes[kind].name for kind in table.kinds] == ["product_type", "category"]


def test_settings_name_the_kinds_and_a_label_brings_an_attribute_back():
    table = table_of(COLUMNS, 20, EX3Config(kinds=["roast_type"], labels={"upc": "code"}, leave_out=["price"]))
    assert [table.attributes[kind].name for kind in table.kinds] == ["roast_type"]
    assert {attribute.label for attribute in table.attributes} & {"code", "price"} == {"code"}


def test_a_misspelt_attribute_is_named():
    with pytest.raises(InputError, match=r"'prise'.*Did you mean 'price'"):
        table_of(COLUMNS, 20, EX3Config(leave_out=["prise"]))
