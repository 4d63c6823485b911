"""Numbers as people write them: `1234.5`, `1,234.5`, `1.234,5`, `1 234,5` and `£2.55`."""

import math
import re
import unicodedata

import numpy as np

from endcap.errors import InputError
from endcap_training.reading.categorical import Categorical
from endcap_training.reading.rows import Rows

MARKS = {"point": ".", "comma": ","}
# For each decimal mark, a number that may group its thousands with the other mark, a space or an apostrophe.
FORMS = {
    mark: re.compile(
        rf"[-+]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{other} '’]\d{{3}})+)(?:\{mark}\d*)?|\{mark}\d+)(?:[eE][-+]?\d+)?"
    )
    for mark, other in (".,", ",.")
}
TO_PLAIN = {mark: str.maketrans(mark, ".", f"{other} '’") for mark, other in (".,", ",.")}
CURRENCY = r"(?:[A-Z]{0,2}[$€£¥₹₩₽₺₪₫]|[A-Z]{3}|kr\.?|zł|Kč)"
MONEY = re.compile(rf"^(-?){CURRENCY} ?| ?{CURRENCY}$")


def readings(text: str) -> dict[str, float]:
    """What the text means under each decimal mark that fits it."""
    if text.isdecimal() and len(text) < 300:
        return dict.fromkeys(FORMS, float(text))
    text = unicodedata.normalize("NFKC", text).replace("−", "-")
    values = {mark: float(text.translate(TO_PLAIN[mark])) for mark, form in FORMS.items() if form.fullmatch(text)}
    return {mark: value for mark, value in values.items() if math.isfinite(value)}


def without_currency(text: str) -> str:
    return MONEY.sub(r"\1", text)


def parse_numbers(rows: Rows, column: str, text: Categorical) -> list[float]:
    """Each distinct value as a number, or NaN. Only `1,234` and `1.234` need the rest of the column to settle them."""
    values = [without_currency(value) for value in text.values] if column == "price" else text.values
    candidates = [readings(value) for value in values]
    if rows.options.decimal:
        return [by_mark.get(MARKS[rows.options.decimal], math.nan) for by_mark in candidates]
    marks = {mark for by_mark in candidates if len(by_mark) == 1 for mark in by_mark}
    semicolons = any(table.separator == ";" for table in rows.tables)
    numbers = []
    for code, by_mark in enumerate(candidates):
        if len(set(by_mark.values())) < 2:
            numbers.append(next(iter(by_mark.values()), math.nan))
        elif len(marks) == 1:
            numbers.append(by_mark[min(marks)])
        elif not marks and not semicolons and "." in values[code]:
            numbers.append(by_mark["."])
        else:
            raise InputError(
                f"{rows.first_place(text.codes == code)}: {text.values[code]!r} in {rows.columns[column]} could be "
                f"{by_mark['.']:g} or {by_mark[',']:g}. Settle it with --decimal point or --decimal comma."
            )
    return numbers


def read_numbers(rows: Rows, column: str, *, required: bool = True) -> Categorical:
    """A column of numbers. Where they are `required` to make sense, other text rejects its row."""
    # NaN marks a missing id, but among numbers it is the trace of a calculation that went wrong.
    text = rows.text(column, missing=[mark for mark in rows.options.missing if mark.lower() != "nan"])
    if not text.values:
        return text
    parsed = np.array(parse_numbers(rows, column, text))
    unreadable = np.isnan(parsed)
    if required and unreadable.any():
        example = text.values[unreadable.argmax()][:40]
        rows.reject(text.per_row(unreadable, False, bool), f"{column} isn't a number, like {example!r}")
    values = np.unique(parsed[~unreadable])
    codes = np.where(unreadable, -1, np.searchsorted(values, parsed))
    return Categorical(text.per_row(codes, -1, np.int32), values.tolist())
