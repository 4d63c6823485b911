import uuid
from datetime import UTC, datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from endcap.errors import InputError

BIG = 2**53 + 1
NOON = datetime(2024, 3, 1, 12, tzinfo=UTC)
TOKYO = ZoneInfo("Asia/Tokyo")
EVENTS = {
    "user_id": [BIG, BIG - 1, None],
    "session_id": [None, None, "s1"],
    "item_id": ["007", "7", "é/b"],
    "timestamp": [NOON.astimezone(TOKYO)] * 3,
}
ITEMS = {"item_id": ["007", "7", "é/b"], "tags": [["red", "a|b"], [], None], "price": [1.234, None, 20.0]}
LIBRARIES = {
    "pandas": lambda columns: pd.DataFrame({name: pd.Series(cells, dtype=object) for name, cells in columns.items()}),
    "pandas on Arrow": lambda columns: pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype),
    "pandas, nullable": lambda columns: pa.table(columns).to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get),
    "polars": pl.DataFrame,
    "polars, lazy": pl.LazyFrame,
    "arrow": pa.table,
    "arrow, streamed": lambda columns: pa.table(columns).to_reader(),
    "dicts": lambda columns: pa.table(columns).to_pylist(),
}


@pytest.mark.parametrize("library", LIBRARIES)
def test_ids_times_lists_and_gaps_are_read_as_they_are(read, library):
    dataset = read(LIBRARIES[library](EVENTS), LIBRARIES[library](ITEMS))
    assert dataset.user_ids == [str(BIG - 1), str(BIG)]
    assert dataset.item_ids == ["007", "7", "é/b"]
    assert dataset.events.time.tolist() == [NOON.timestamp()] * 3
    assert dataset.attributes["tags"] == [["red", "a|b"], None, None]
    assert dataset.attributes["price"] == [1.234, None, 20]


@pytest.mark.parametrize(
    ("ids", "expected"),
    [
        (pd.Categorical([BIG, 7, 7], categories=[1, 7, BIG]), ["7", str(BIG)]),
        (pd.Categorical(["b", "a", "a"]), ["a", "b"]),
        ([1] * 2000 + ["007", 1.0, 10**30], ["007", "1", str(10**30)]),
        (np.array([2**64 - 1, 1], np.uint64), ["1", str(2**64 - 1)]),
        ([17850.0, 7.0], ["17850", "7"]),
        ([uuid.UUID(int=1), Decimal("1.10")], [str(uuid.UUID(int=1)), "1.10"]),
        (pd.arrays.SparseArray([0, 5]), ["0", "5"]),
    ],
)
def test_pandas_ids_of_any_type_stay_exact(read, ids, expected):
    assert read(pd.DataFrame({"user_id": "u", "item_id": ids})).item_ids == expected


def test_polars_own_types_stay_exact(read):
    ids = {
        "user_id": pl.Series([10**30, 1], dtype=pl.Int128),
        "item_id": pl.Series(["b", "a"], dtype=pl.Categorical),
        "event_type": pl.Series(["view", "purchase"], dtype=pl.Enum(["view", "purchase"])),
    }
    dataset = read(pl.DataFrame(ids))
    assert (dataset.user_ids, dataset.item_ids) == (["1", str(10**30)], ["a", "b"])
    assert dataset.event_types == ["purchase", "view"]


def test_nested_cells_keep_long_ids(read):
    rows = [{"user_id": "u", "line": {"sku": 10**30, "gift": True}}]
    for table in (rows, pd.DataFrame(rows)):
        assert read(table, columns={"item_id": "line.sku"}).item_ids == [str(10**30)]


def test_an_index_is_read_where_it_holds_data(read):
    events = pd.DataFrame({"user_id": ["u", "v"], "item_id": ["a", "b"]}, index=pd.DatetimeIndex([NOON, NOON]))
    items = pd.DataFrame({"title": ["Tent", "Stove"]}, index=["a", "b"])
    before = events.copy()
    dataset = read(events, items)
    assert dataset.events.time.tolist() == [NOON.timestamp()] * 2
    assert dataset.attributes == {"title": ["Tent", "Stove"]}
    pd.testing.assert_frame_equal(events, before)

    filtered = items.rename_axis("sku").reset_index().iloc[[1]]
    dataset = read(events.set_index(["user_id", "item_id"]), filtered)
    assert dataset.user_ids == ["u", "v"]
    assert dataset.attributes == {"title": [None, "Stove"]}


def test_tables_and_files_mix(read, tmp_path):
    (tmp_path / "old.csv").write_text("user_id,item_id\n1,a\n")
    dataset = read([tmp_path / "old.csv", pl.DataFrame({"user_id": [1], "item_id": ["b"]})])
    assert (dataset.user_ids, dataset.item_ids) == (["1"], ["a", "b"])


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (pd.DataFrame({"who": [1], "what": [2]}), "the events table has no column"),
        (pd.DataFrame([[1, 2, 3]], columns=["user_id", "item_id", "item_id"]), "two columns named 'item_id'"),
        (np.zeros((2, 2)), "not ndarray"),
        (pd.DataFrame(), "events table"),
    ],
)
def test_a_table_that_cannot_be_read_is_named(read, table, message):
    with pytest.raises(InputError, match=message):
        read(table)
