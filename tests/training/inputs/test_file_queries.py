import os

import pytest

from endcap.errors import InputError

JOIN = "SELECT * FROM orders JOIN lines USING (order_id)"


@pytest.fixture
def export(tmp_path):
    (tmp_path / "orders.csv").write_text("order_id;user_id;state\n1;Zoë;paid\n2;007;paid\n3;7;void\n", "utf-16")
    (tmp_path / "lines.csv").write_text("order_id,sku,quantity\n1,1.10,2\n1,1.1,10\n2,1.1,1\n3,1.1,1\n")
    (tmp_path / "items.csv").write_text("sku,title,price\n1.10,Tent,9.5\n1.1,Stove,100\n")
    return tmp_path


def test_files_are_joined_as_the_reader_would_decode_them(read, export):
    dataset = read(export, sql=f"{JOIN} WHERE state = 'paid';")
    assert (dataset.user_ids, dataset.item_ids) == (["007", "Zoë"], ["1.1", "1.10"])
    assert dataset.attributes["title"] == ["Stove", "Tent"]


def test_numbers_compare_as_numbers(read, export):
    assert len(read(export, sql=f"{JOIN} WHERE quantity >= 2").events) == 2
    assert read(items=export / "items.csv", items_sql="FROM items WHERE price < 20").item_ids == ["1.10"]


def test_a_query_may_name_its_files_itself(read, export):
    query = f"SELECT 170141183460469231731687303715884105727 AS user_id, title AS item_id FROM '{export}/items.csv'"
    assert read(sql=query).user_ids == [str(2**127 - 1)]


def test_all_the_events_files_are_one_table_too(read, tmp_path):
    (tmp_path / "may.csv").write_text("user_id,item_id\n1,a\n")
    (tmp_path / "june.csv").write_text("item_id,user_id\nb,2\nc,bot\n")
    assert read(str(tmp_path / "*.csv"), sql="FROM events WHERE user_id <> 'bot'").item_ids == ["a", "b"]


def test_a_catalogue_from_a_query_is_as_old_as_its_files(saved_at, export):
    os.utime(export / "items.csv", (1e9, 1e9))
    assert saved_at(export, items_sql="FROM items") == 1e9


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("FROM order_lines", "The tables are items, lines, orders, events"),
        ("SELEC 1", "syntax error"),
        ("COPY (SELECT 1) TO 'out.csv'", "must be one SELECT"),
        ("SELECT * FROM orders JOIN lines ON orders.order_id = lines.order_id", "two columns named 'order_id'"),
    ],
)
def test_a_wrong_query_is_explained(read, export, query, message):
    with pytest.raises(InputError, match=message):
        read(export, sql=query)


def test_a_broken_line_is_not_dropped_in_silence(read, export):
    with (export / "lines.csv").open("a") as file:
        file.write("3,1.1,1,extra\n")
    with pytest.raises(InputError, match=r"lines\.csv line 6"):
        read(export, sql=JOIN)
