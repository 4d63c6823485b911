"""When each event happened, in seconds since 1970. A time without a zone is taken as UTC."""

import time
from typing import Literal

import duckdb
import numpy as np

from endcap.arrays import Floats
from endcap.errors import InputError
from endcap_training.reading.numbers import numbers
from endcap_training.reading.rows import PADDING, Rows, counted
from endcap_training.reading.tables import literal

Order = Literal["timestamp", "position", "none"]

DAY = 86_400
EARLIEST, LATEST = -3e10, 1e11  # about the years 1000 and 5000; dates beyond them are placeholders
SERIAL_1970 = 25_569  # 1 January 1970 as a spreadsheet's day number
SERIALS = (32_874, 54_789)  # 1990 to 2050

MONTHS = "['jan', 'feb', 'mar', 'apr', 'may', 'jun', 'jul', 'aug', 'sep', 'oct', 'nov', 'dec']"
CLOCK = r"(\d\d?)[:.](\d\d)(?:[:.](\d\d(?:[.,]\d+)?))? ?(?:([ap])\.?m\.?)? ?(?:z|utc|gmt)?(?:([-+])(\d\d):?(\d\d)?)?"
PART = r"(\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?"
WEEKDAY = "(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? "
SPELLED = rf"^(?:{WEEKDAY})?{PART}[-/., ]+{PART}[-/., ]+(\d{{1,4}})(?:(?:t|,? +(?:at )?){CLOCK})?$"
GROUPS = "['a', 'b', 'c', 'hour', 'minute', 'second', 'half', 'sign', 'zone_hours', 'zone_minutes']"


def as_loaded(source: str, date_format: str | None) -> dict[str, str]:
    """Numbers and ISO text, which nearly all large logs use, are converted while loading. Only the rest is kept."""
    text = f"{source}::VARCHAR"
    instant = f"try_cast({source} AS TIMESTAMPTZ)"
    # DuckDB reads 01/02/20 as the year 1, so only text that starts with a full year goes to it. Its cast to
    # TIMESTAMP ignores zones, but is three times faster. The seconds of 9999-12-31 would pass for milliseconds.
    seconds = f"""CASE
        WHEN typeof({source}) <> 'VARCHAR'
            THEN coalesce(try_cast({source} AS DOUBLE), if({instant} < '5000-01-01', epoch({instant}), NULL))
        WHEN {text} NOT LIKE '____-%' OR {text} >= '5' THEN try_cast({source} AS DOUBLE)
        WHEN {text} LIKE '____-__-_____:__:__' OR suffix({text}, 'Z') THEN epoch(try_cast({source} AS TIMESTAMP))
        ELSE epoch({instant}) END"""
    if date_format and "%" in date_format:
        try:
            duckdb.execute("SELECT try_strptime('', ?)", [date_format])
        except duckdb.Error as error:
            raise InputError(f"--date-format {date_format!r} isn't a strptime pattern: {error}") from None
        seconds = f"coalesce(epoch(try_strptime(trim({text}), {literal(date_format)})), {seconds})"
    return {"seconds": seconds, "spelled": f"CASE WHEN seconds IS NULL THEN {text} END"}


def read_times(rows: Rows) -> tuple[Order, Floats]:
    order: Order = "timestamp" if "timestamp" in rows else "position" if "position" in rows else "none"
    if order == "none" or not len(rows):
        return "none", np.zeros(len(rows))
    for table, columns in zip(rows.tables, rows.provided, strict=True):
        if order not in columns:
            raise InputError(
                f"{table.name} has no {order} column, and other events files have. Name it with "
                f"--column {order}=NAME, or ignore it everywhere with --column {order}=."
            )
    if order == "position":
        position = numbers(rows, "position")
        rows.reject(position.codes < 0, "no position")
        return order, position.spread(position.values, 0, np.float64)

    decimal_comma = r"if(regexp_full_match(spelled, '\d{5,},\d+'), replace(spelled, ',', '.'), NULL)::DOUBLE"
    times = _from_numbers(rows, rows.array(f"coalesce(seconds, {decimal_comma}, 'nan')"))
    if np.isnan(times).any():
        _fill_spelled(rows, times)
    if "time_of_day" in rows:
        times = _with_time_of_day(rows, times)
    if "elapsed_ms" in rows:
        elapsed = numbers(rows, "elapsed_ms", required=False)
        times += elapsed.spread(elapsed.values, 0, np.float64) / 1000
    if len(unreadable := np.flatnonzero(~((times > EARLIEST) & (times < LATEST)) & rows.kept)):
        spelled = rows.text("spelled", missing=rows.options.missing)
        codes = spelled.codes[unreadable]
        rows.reject(unreadable[codes < 0], "the timestamp is missing or impossible")
        example = spelled.values[codes.max()][:40] if codes.max() >= 0 else ""
        rows.reject(unreadable, f"the timestamp can't be read, like {example!r}; --date-format takes a pattern")
    if (future := (times > time.time() + DAY) & rows.kept).any():
        rows.notes.append(f"Kept {counted(future.sum(), 'event')} dated in the future ({rows.first_place(future)}).")
    if "position" in rows:
        rows.notes.append(f"The events go by their time. To go by {rows.columns['position']}, add --column timestamp=.")
    return order, times


def _from_numbers(rows: Rows, values: Floats) -> Floats:
    """A number's size gives its unit: no two of these forms overlap between 1973 and 2100."""
    low, high = np.fmin.reduce(values, initial=np.inf), np.fmax.reduce(values, initial=-np.inf)
    if SERIALS[0] <= low <= high < SERIALS[1]:
        rows.notes.append(f"{rows.columns['timestamp']} was read as a spreadsheet's day numbers.")
        return np.round((values - SERIAL_1970) * DAY)
    if 19_000_101 <= low <= high < 21_000_101 and not np.isnan(days := _compact(rows, "%Y%m%d", 8))[values > 0].any():
        return days
    if high >= 1e11:
        if (compact := (values >= 1.9e13) & (values < 2.1e13)).any():
            values = np.where(compact, _compact(rows, "%Y%m%d%H%M%S", 14), values)
        values = values / np.array([1, 1e3, 1e6, 1e9])[np.searchsorted([1e11, 1e14, 1e17], values, side="right")]
    return values


def _compact(rows: Rows, pattern: str, digits: int) -> Floats:
    text = "try_cast(seconds AS BIGINT)::VARCHAR"
    return rows.array(f"coalesce(if(strlen({text}) = {digits}, epoch(try_strptime({text}, '{pattern}')), NULL), 'nan')")


def _clock_seconds(parts: str) -> str:
    """SQL for the seconds since midnight in UTC, from the groups of `CLOCK`. Null if no clock shows that."""
    hour, minute, second, zone_hours, zone_minutes = (
        f"coalesce(try_cast(replace({parts}.{name}, ',', '.') AS DOUBLE), 0)"
        for name in ("hour", "minute", "second", "zone_hours", "zone_minutes")
    )
    return f"""if({hour} < 24 AND {minute} < 60 AND {second} < 61,
        3600 * if({parts}.half = '', {hour}, {hour} % 12 + if({parts}.half = 'p', 12, 0)) + 60 * {minute} + {second}
        - if({parts}.sign = '-', -1, 1) * (3600 * {zone_hours} + 60 * {zone_minutes}), NULL)"""


def _fill_spelled(rows: Rows, times: Floats) -> None:
    """Read dates such as `29-01-2021 07:01`, `1/29/21 7:01 PM` and `Jan 29, 2021` into `times`."""
    db = rows.db
    db.execute(f"""
        CREATE TABLE dates AS
        WITH parsed AS MATERIALIZED (
            SELECT spelling, regexp_extract(lower(trim(spelling, {PADDING})), {literal(SPELLED)}, {GROUPS}) AS parts
            FROM (SELECT DISTINCT spelled AS spelling FROM {rows.table} WHERE spelled IS NOT NULL))
        SELECT spelling, strlen(parts.a) = 4 AND try_cast(parts.a AS INTEGER) IS NOT NULL AS year_first,
               try_cast(parts.a AS INTEGER) AS a, list_position({MONTHS}, parts.a[:3]) AS a_month,
               try_cast(parts.b AS INTEGER) AS b, list_position({MONTHS}, parts.b[:3]) AS b_month,
               try_cast(parts.c AS INTEGER) AS c, {_clock_seconds("parts")} AS clock
        FROM parsed WHERE parts.a <> ''""")
    day, month = ("a", "b") if _is_day_first(rows) else ("b", "a")
    date = f"""try(CASE
        WHEN year_first THEN make_date(a, coalesce(b, b_month), c)
        WHEN a_month IS NOT NULL THEN make_date(year, a_month, b)
        WHEN b_month IS NOT NULL THEN make_date(year, b_month, a)
        ELSE make_date(year, {month}, {day}) END)"""
    found = db.sql(f"""
        WITH instants AS MATERIALIZED (
            SELECT spelling, coalesce(epoch({date}) + clock, 'nan') AS seconds
            FROM (SELECT *, c + CASE WHEN c < 69 THEN 2000 WHEN c < 100 THEN 1900 ELSE 0 END AS year FROM dates))
        SELECT t.rowid AS row, instants.seconds FROM {rows.table} t JOIN instants ON spelled = spelling""").fetchnumpy()
    times[found["row"]] = found["seconds"]


def _is_day_first(rows: Rows) -> bool:
    if rows.options.date_format in ("day-first", "month-first"):
        return rows.options.date_format == "day-first"
    ((day_first, month_first, either),) = rows.db.sql("""
        SELECT min(spelling) FILTER (a > 12 AND b <= 12), min(spelling) FILTER (b > 12 AND a <= 12),
               min(spelling) FILTER (a <> b AND a <= 12 AND b <= 12)
        FROM dates WHERE NOT year_first AND a BETWEEN 1 AND 31 AND b BETWEEN 1 AND 31""").fetchall()
    if day_first and month_first:
        problem = f"has both {day_first!r} and {month_first!r}, so the order of day and month isn't clear"
    elif either and not day_first and not month_first:
        problem = f"has dates like {either!r}, and none of them shows whether the day or the month comes first"
    else:
        return bool(day_first)
    raise InputError(
        f"The column {rows.columns['timestamp']} {problem}. "
        "Settle it with --date-format day-first or --date-format month-first."
    )


def _with_time_of_day(rows: Rows, times: Floats) -> Floats:
    groups = "['hour', 'minute', 'second', 'half', 'sign', 'zone_hours', 'zone_minutes']"
    parts = f"regexp_extract(lower({rows.stored['time_of_day']}), {literal(CLOCK + '$')}, {groups})"
    clock = rows.db.sql(f"""
        SELECT coalesce(if(parts.hour = '', NULL, {_clock_seconds("parts")}), 'nan') AS seconds
        FROM (SELECT {parts} AS parts FROM {rows.table})""").fetchnumpy()["seconds"]
    if (unreadable := np.isnan(clock) & rows.kept).any():
        rows.notes.append(
            f"{unreadable.sum():,} of the events have no clock time in {rows.columns['time_of_day']}, "
            f"and go by their date alone ({rows.first_place(unreadable)})."
        )
    return np.where(np.isnan(clock), times, times // DAY * DAY + clock)
