from datetime import UTC, datetime

import pytest

from endcap.errors import InputError

MOMENT = datetime(2021, 1, 29, 19, 1, tzinfo=UTC).timestamp()
MIDNIGHT = datetime(2021, 1, 29, tzinfo=UTC).timestamp()


def log(*times):
    return "user_id,item_id,When\n" + "".join(f'{user},A,"{time}"\n' for user, time in enumerate(times))


@pytest.fixture
def times(read):
    return lambda *spelled, **options: read(
        log(*spelled), columns={"timestamp": "When"}, **options
    ).events.time.tolist()


def test_the_usual_spellings(times):
    spellings = [
        *("2021-01-29T19:01:00Z", "2021-01-29 19:01", "2021-01-29T21:01:00+02:00", "2021-01-29T21:01+02"),
        *("2021-01-29 21:01:00 +0200", "2021-01-29 19:01:00.000 UTC", " 2021-01-29 19:01:00 ", "2021/01/29 19:01"),
        *("1611946860", "1611946860000", "1611946860000000", "1611946860000000000", "1.61194686E+09"),
        *("20210129190100", "29-01-2021 19:01", "29.01.21 19:01:00", "29 Jan 2021 19:01", "29-JAN-21 07:01 PM"),
        *("January 29th, 2021 at 7:01 p.m.", "Fri, 29 Jan 2021 14:01:00 -0500", "2021-01-29 07:01 PM"),
    ]
    assert times(*spellings) == pytest.approx([MOMENT] * len(spellings), abs=1e-3, rel=0)


@pytest.mark.parametrize(
    ("spelled", "seconds"),
    [
        ("20210129", MIDNIGHT),
        ("44225.792361111", MOMENT),
        ("44225,792361111", MOMENT),
        ("1/29/21 12:00 AM", MIDNIGHT),
        ("3", 3),
    ],
)
def test_spellings_that_the_whole_column_settles(spelled, seconds, times):
    assert times(spelled) == [seconds]


def test_one_clear_date_settles_the_others(times):
    assert times("01/02/2021", "29/01/2021") == [MIDNIGHT + 3 * 86400, MIDNIGHT]
    assert times("02/01/2021", "01/29/2021") == [MIDNIGHT + 3 * 86400, MIDNIGHT]


@pytest.mark.parametrize("spelled", [["01/02/2021"], ["01-02-21"], ["29/01/2021", "01/29/2021"]])
def test_unclear_dates_name_the_column_and_the_option(spelled, times):
    with pytest.raises(InputError, match=r"column When .*--date-format day-first"):
        times(*spelled)


@pytest.mark.parametrize(
    ("spelled", "date_format"),
    [("01/02/2021", "day-first"), ("02/01/2021", "month-first"), ("21|032", "%y|%j"), ("2021-01-02", "%Y-%d-%m")],
)
def test_the_option_settles_them(spelled, date_format, times):
    assert times(spelled, date_format=date_format) == [MIDNIGHT + 3 * 86400]


def test_a_bad_pattern_is_refused(times):
    with pytest.raises(InputError, match="--date-format"):
        times("2021-01-29", date_format="%Q")


def test_impossible_times_reject_their_rows(times):
    bad = [
        "",
        "soon",
        "31/02/2021",
        "29/01/2021 25:00",
        "inf",
        "nan",
        "1e300",
        "9999-12-31",
        "0001-01-01",
        "0000-00-00 00:00:00",
    ]
    assert times("2021-01-29", *bad, max_rejected=1) == [MIDNIGHT]


@pytest.mark.parametrize(
    "saved", ["Date,Time\n1,A,29/01/2021,7:01 PM\n", "eventdate,timeframe\n1,A,2021-01-29,68460000\n"]
)
def test_a_time_in_two_columns(saved, read):
    assert read("user_id,item_id," + saved).events.time.tolist() == [MOMENT]


def test_times_in_the_future_are_reported(read):
    assert "line 3" in read("user_id,item_id,date\n1,A,2021-01-29\n1,B,2921-01-29\n").summary["notes"][0]


def test_positions_order_a_history(read):
    dataset = read("user_id,item_id,position\n1,A,10\n1,B,9\n")
    assert (dataset.ordering, dataset.events.item.tolist()) == ("position", [1, 0])


def test_files_with_and_without_times_do_not_mix(read):
    with pytest.raises(InputError, match=r"events1\.csv has no timestamp column"):
        read("user_id,item_id,timestamp\n1,A,5\n", "user_id,item_id\n1,B\n")
