"""Reads the amounts on product labels, such as `1 1/2 lbs`, in units that can be compared."""

import re
from enum import IntFlag
from typing import NamedTuple


class Measure(IntFlag):
    """Labels write "oz" for both weight and volume, so both are counted in ounces. Yet a kilo isn't above a litre."""

    UNSTATED = 0
    WEIGHT = 1
    VOLUME = 2


class Quantity(NamedTuple):
    amount: float
    unit: str
    measure: Measure = Measure.UNSTATED


GRAM = 1 / 28.3495
MILLILITRE = 1 / 29.5735
_UNITS = {
    "oz ounce z": Quantity(1, "oz"),
    "lb pound": Quantity(16, "oz", Measure.WEIGHT),
    "mg": Quantity(GRAM / 1000, "oz", Measure.WEIGHT),
    "g gm gr gram": Quantity(GRAM, "oz", Measure.WEIGHT),
    "kg kilo kilogram": Quantity(1000 * GRAM, "oz", Measure.WEIGHT),
    "floz fluidounce": Quantity(1, "oz", Measure.VOLUME),
    "pt pint": Quantity(16, "oz", Measure.VOLUME),
    "qt quart": Quantity(32, "oz", Measure.VOLUME),
    "ga gal gallon": Quantity(128, "oz", Measure.VOLUME),
    "ml": Quantity(MILLILITRE, "oz", Measure.VOLUME),
    "cl": Quantity(10 * MILLILITRE, "oz", Measure.VOLUME),
    "l lt ltr liter litre": Quantity(1000 * MILLILITRE, "oz", Measure.VOLUME),
    "mm": Quantity(0.1, "cm"),
    "cm": Quantity(1, "cm"),
    "m meter metre": Quantity(100, "cm"),
    "in inch inche": Quantity(2.54, "cm"),
    "ft foot feet": Quantity(30.48, "cm"),
    "yd yard": Quantity(91.44, "cm"),
    "mb": Quantity(1e-3, "gb"),
    "gb": Quantity(1, "gb"),
    "tb": Quantity(1e3, "gb"),
    "ct cnt count pk pack pc piece ea each": Quantity(1, "count"),
    "dz doz dozen": Quantity(12, "count"),
    "ld load use": Quantity(1, "load"),
    "rl roll": Quantity(1, "roll"),
}
UNITS = {name: unit for names, unit in _UNITS.items() for name in names.split()}  # by name, less any final "s"

QUANTITY = re.compile(
    r"(?:(?P<whole>\d{1,9}) (?=\d/))?(?:(?P<numerator>[1357])/(?P<denominator>[2348])(?!\d|[.,]\d)"
    r"|(?P<number>-?(?:\d{1,3}(?:,\d{3})+|\d{0,12}[.,]?\d{1,12})))"
    r"[ -]?(?P<unit>(?:[^\W\d_]|[ .%]){0,20})"
)
ABBREVIATED_PREFIX = re.compile(r"^[a-z]{1,2}\.? (?=\d+ ?[a-z])")  # as in "ca. 5 kg"
# Before three digits, a comma usually groups thousands and a point usually starts a fraction. These are the exceptions.
DECIMAL_COMMA_UNITS = {"kg", "l"}
THOUSANDS_POINT_UNITS = {"g", "ml"}


def parse_quantity(text: str) -> Quantity | None:
    """From normalised text. `1 1/2 lbs` is 24 oz, and a unit that isn't listed compares with itself alone."""
    text = re.sub(r"^half\b", "1/2", text)
    match = QUANTITY.fullmatch(ABBREVIATED_PREFIX.sub("", text))
    if not match:
        return None
    words = match["unit"].replace(".", " ").split()
    if words == ["xs"]:  # 3XS is smaller than 2XS
        return None
    names = ["".join(words[:count]).removesuffix("s") for count in (2, 1)]  # "fl oz", or the "oz" of "oz can"
    name = next((name for name in names if name in UNITS), "".join(words).removesuffix("s"))
    if match["numerator"]:
        amount = int(match["whole"] or 0) + int(match["numerator"]) / int(match["denominator"])
    else:
        amount = _parse_number(match["number"], name)
    unit = UNITS.get(name, Quantity(1, name))
    return unit._replace(amount=amount * unit.amount)


def _parse_number(text: str, unit_name: str) -> float:
    if re.fullmatch(r"-?[1-9]\d{0,2}[.,]\d{3}", text):
        is_thousands = unit_name not in DECIMAL_COMMA_UNITS if "," in text else unit_name in THOUSANDS_POINT_UNITS
    else:
        is_thousands = text.count(",") > 1
    return float(re.sub("[.,]", "" if is_thousands else ".", text))
