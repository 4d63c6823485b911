"""Nested objects, lists, JSON in a cell, and one basket a line."""

import json

import duckdb
import pytest

from endcap.errors import InputError
from endcap.layouts.html_text import html_to_text
from endcap.layouts.paths import look_up
from endcap_training.data.database import open_database
from endcap_training.data.local_file import LocalFile
from endcap_training.reading import ReadOptions, read_dataset
from endcap_training.reading.views import create_view
from exports import as_csv, as_json_lines

SESSIONS = [
    {"session": 1, "events": [{"aid": 7, "ts": 10, "type": "clicks"}, {"aid": 8, "ts": 20, "type": "orders"}]},
    {"session": 2, "events": [{"aid": 8, "ts": 30, "type": "carts"}]},
]


def triples(dataset):
    events = dataset.events
    rows = zip(events.item, events.time.tolist(), events.event_type, strict=True)
    return [(dataset.item_ids[item], time, dataset.event_types[event_type]) for item, time, event_type in rows]


@pytest.mark.parametrize("form", ["JSON", "cells", "Parquet", "parallel lists", "Python's lists"])
def test_a_list_gives_a_row_for_each_element(form, write, tmp_path):
    keys = ("aid", "ts", "type")
    parallel = [{"session": s["session"]} | {key: [e[key] for e in s["events"]] for key in keys} for s in SESSIONS]
    contents = {
        "cells": as_csv([session | {"events": json.dumps(session["events"])} for session in SESSIONS]),
        "parallel lists": as_json_lines(parallel),
        "Python's lists": as_csv([session | {"aid": list(map(str, session["aid"]))} for session in parallel]),
    }
    path = write(contents.get(form, as_json_lines(SESSIONS)))
    if form == "Parquet":
        with duckdb.connect() as db:
            db.read_json(str(path)).write_parquet(str(tmp_path / "events.parquet"))
        path = tmp_path / "events.parquet"
    options = ReadOptions(columns={"event_type": "type"} if "Python" in form else {})
    dataset = read_dataset([path], options=options)
    assert triples(dataset) == [("7", 10, "click"), ("8", 20, "purchase"), ("8", 30, "cart")]
    assert dataset.session_ids == ["1", "2"]


DOCUMENT = {
    "who": {"ref": "ann"},
    "params": [{"key": "page", "value": "/"}, {"key": "at", "value": 50}],
    "body": json.dumps({"boxes": [{"things": ["A", "B"]}, {"things": "C"}]}),
}


def test_the_reader_and_the_plain_lookup_follow_paths_alike(read):
    columns = {"user_id": "who.ref", "item_id": "body.boxes.things", "timestamp": "params[key=at].value"}
    assert [look_up(DOCUMENT, path) for path in columns.values()] == [["ann"], ["A", "B", "C"], [50]]
    dataset = read(as_json_lines([DOCUMENT]), columns=columns)
    assert (dataset.user_ids, dataset.item_ids, dataset.events.time.tolist()) == (["ann"], ["A", "B", "C"], [50] * 3)
    assert read(as_json_lines([DOCUMENT]), remembered_columns=dataset.columns).item_ids == ["A", "B", "C"]


def test_a_refusal_names_the_paths_and_a_misspelt_one_is_refused(read):
    with pytest.raises(InputError, match=r"'body\.boxes\.things'"):
        read(as_json_lines([DOCUMENT]))
    with pytest.raises(InputError, match=r"no file has a column 'events\.tss'"):
        read(as_json_lines(SESSIONS), columns={"timestamp": "events.tss"})


@pytest.mark.parametrize("cell", ["A B", "A|B", '"A, B"'])
def test_a_column_of_several_ids_is_a_list(cell, read):
    assert read(f"user_id,item_ids\n1,{cell}\n2,B\n").events.item.tolist() == [0, 1, 1]


def test_an_elements_own_time_comes_before_its_rows(read):
    visit = {"user": {"id": "ann"}, "timestamp": 5, "views": [{"sku": "A", "ts": 10}, {"sku": "B", "ts": 20}]}
    dataset = read(as_json_lines([visit]))
    assert (dataset.user_ids, dataset.events.time.tolist()) == (["ann"], [10, 20])


def test_a_rejected_element_is_named_by_its_line(read):
    cells = [[{"sku": "A"}, {"sku": "B"}, {"sku": "C"}], [{"sku": "D"}, {"other": 1}], [{"sku": "E"}]]
    summary = read(as_csv([{"user_id": 1, "lines": json.dumps(cell)} for cell in cells])).summary
    assert (summary["events"], summary["rejected"]) == (5, 1)
    assert "line 3)" in summary["notes"][0]


@pytest.mark.parametrize(
    "saved",
    [
        "oat milk\nrye,plums\n\nplums,oat milk,rye\n",
        "oat milk;;\r\nrye;plums;\r\n;;\r\nplums;oat milk;rye\r\n",
        "Item(s),Item 1,Item 2,Item 3\n1,oat milk,,\n2,rye,plums,\n3,plums,oat milk,rye\n",
    ],
)
def test_one_basket_a_line(saved, read):
    if not saved.startswith("Item"):
        with pytest.raises(InputError, match="add --baskets"):
            read(saved)
    dataset = read(saved, saved, baskets=True)
    assert (dataset.item_ids, len(dataset.events), dataset.summary["orders"]) == (["oat milk", "plums", "rye"], 12, 6)


def test_a_view_has_the_columns_of_a_file_as_text(write, tmp_path):
    file = LocalFile(write('Export\norder_id;"Cust ""no"""\n007;é\n'.encode("cp1252")), "orders.csv")
    with open_database(tmp_path) as db:
        create_view(db, file, "my orders", ReadOptions(), tmp_path / "copy")
        assert db.sql('SELECT order_id, "Cust ""no""" FROM "my orders"').fetchall() == [("007", "é")]
        with pytest.raises(InputError, match="line 3 has fewer fields"):
            create_view(db, LocalFile(write("a,b\n1,2\n3\n"), "b.csv"), "b", ReadOptions(), tmp_path / "other")


@pytest.mark.parametrize(
    ("html", "text"),
    [
        ("<p>One<br>t<b>w</b>o</p><ul><li>3 &lt; 4</li></ul>", "One two 3 < 4"),
        ("<style>p {}</style><script>run()</script><![if word]>Mug<![what]>", "Mug"),
        ("5 < 6 & R&D", "5 < 6 & R&D"),
    ],
)
def test_html_becomes_text(html, text):
    assert html_to_text(html) == text
