"""Nothing is quietly wrong, and what a message advises works."""

import re
import shlex

import pytest

from endcap.errors import InputError
from endcap_training.reading import read_dataset
from exports import as_json_lines
from workbooks import workbook


def advised_columns(message):
    pairs = (shlex.split(text)[0].rstrip(".") for text in re.findall(r"--column (\S+=(?!NAME).+)", message))
    return dict(pair.split("=") for pair in pairs)


def test_over_a_fifth_of_unreadable_rows_stop_the_reading(read):
    log = "user_id,sku,Product name\n" + "1,A,Mug\n" * 7 + "1,,Cap\n" * 3
    with pytest.raises(InputError, match=r"3 of 10 rows(.|\n)*no item_id .*line 9") as error:
        read(log)
    (share,) = re.findall(r"--max-rejected (\S+)", str(error.value))
    assert len(read(log, max_rejected=float(share)).events) == 7
    assert len(read(log, columns=advised_columns(str(error.value))).events) == 10
    assert len(read(log.replace(",,", ",B,", 1)).events) == 8


def test_rows_that_are_passed_over_on_purpose_do_not_count(read):
    header = "user_id,item_id,event,event_id,quantity\n"
    others = "1,,page_view,,\n1,,search,,\n1,POSTAGE,buy,,1\n1,A,view,e1,\n" * 3
    assert len(read(header + others).events) == 1
    with pytest.raises(InputError, match="1 of 2 rows"):
        read(header + others + "1,,buy,,1\n")


def test_no_column_is_advised_where_none_would_do(read):
    for log in ("user_id,date,total\n1,2024-03-10,9.95\n", "order_id,user_id,hour\n1,7,9\n2,7,9\n3,8,10\n"):
        with pytest.raises(InputError) as error:
            read(log)
        assert "--column" not in str(error.value)


def test_orders_and_their_lines_are_refused_with_the_query_that_joins_them(write):
    files = [write("order_id,user_id\n1,7\n", "orders.csv"), write("order_id,sku\n1,A\n", "order lines.csv")]
    with pytest.raises(InputError) as error:
        read_dataset(files)
    assert shlex.split(str(error.value))[-2:] == ["--sql", 'SELECT * FROM orders JOIN "order lines" USING (order_id)']


def test_a_likely_column_is_named_for_a_missing_time_type_price_or_stock(read):
    log = "user_id,item_id,Gebucht am,step,Net price,colour\n1,A,29.01.2021,purchase,9.5,red\n"
    items = "item_id,Units on hand\nA,0\n"
    columns = advised_columns("\n".join(read(log, items=items).summary["notes"]).replace("'.", "'"))
    assert columns == {
        "timestamp": "Gebucht am",
        "event_type": "step",
        "price": "Net price",
        "items.available": "Units on hand",
    }
    dataset = read(log, items=items, columns=columns)
    assert (dataset.event_types, dataset.attributes) == (["purchase"], {"price": [9.5], "available": [False]})


def test_a_poor_match_names_the_column_that_would_do(read):
    log = "user_id,item_id\n1,A\n1,B\n"
    items = "item_id,Old code\n1,A\n2,B\n"
    columns = advised_columns("\n".join(read(log, items=items).summary["notes"]))
    assert read(log, items=items, columns=columns).summary["catalogue_match"] == 1


def test_review_headlines_are_no_titles(read):
    review = {"user_id": 1, "asin": "A", "rating": 5, "title": "Love it"}
    others = [review | {"user_id": 2, "title": "Fine"}, review | {"asin": "B"}]
    assert read(as_json_lines([review | {"text": "Some words."}])).attributes == {}
    assert read(as_json_lines([review, *others])).attributes == {}
    assert read(as_json_lines([review, review | {"user_id": 2}])).attributes == {"title": ["Love it"]}


def test_a_workbooks_catalogue_is_found_on_any_sheet(write):
    shops = [["id", "name"], ["S1", "High Street"]]
    log = [["user_id", "item_id", "title"], [1, "A", "mug"]]
    products = [["id", "name", "colour"], ["A", "Mug", "red"]]
    book = write(workbook(shops, log, products), "book.xlsx")
    for dataset in (read_dataset([book]), read_dataset([book], book)):
        assert (dataset.attributes, dataset.listed_ids) == ({"title": ["Mug"], "colour": ["red"]}, {"A"})
    assert read_dataset([write(workbook(shops, log), "other.xlsx")]).listed_ids is None
