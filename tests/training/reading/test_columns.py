import pytest

from endcap.errors import InputError


def test_usual_names(read):
    dataset = read("InvoiceNo,StockCode,Quantity,InvoiceDate,Customer ID,Country\n1,A,2,2021-01-29,9,UK\n")
    assert dataset.columns == {
        "order_id": "InvoiceNo",
        "item_id": "StockCode",
        "quantity": "Quantity",
        "timestamp": "InvoiceDate",
        "user_id": "Customer ID",
    }
    assert dataset.summary["files"]["events"]["unused_columns"] == ["Country"]


def test_an_unknown_name_asks_for_the_option_and_the_answer_is_remembered(read):
    log = 'user_id,"Art\'; Nr",rating\n1,A,5\n'
    with pytest.raises(InputError, match=r"Art'; Nr.*--column item_id=NAME"):
        read(log)
    first = read(log, columns={"item_id": "Art'; Nr", "rating": ""})
    again = read(log, remembered_columns=first.columns)
    assert (again.item_ids, again.liked_from, again.columns) == (["A"], None, first.columns)
    assert read("user_id,sku\n1,B\n", remembered_columns=first.columns).item_ids == ["B"]


def test_a_misspelt_mapping_is_refused_even_if_a_usual_name_would_do(read):
    with pytest.raises(InputError, match="no file has a column 'Ref'"):
        read("user_id,item_id,Reference\n1,A,B\n", columns={"item_id": "Ref"})


def test_the_items_file_can_have_its_own_mapping(read):
    dataset = read("user_id,Ref\n1,A\n", items="Ref,Nr\nx,A\n", columns={"item_id": "Ref", "items.item_id": "Nr"})
    assert (dataset.item_ids, dataset.attributes) == (["A"], {"Ref": ["x"]})


@pytest.mark.parametrize("separator", [",", "\t", " ", "::"])
def test_a_file_without_a_header_needs_its_columns_named(separator, read):
    log = "1,5,4\n2,6,3\n".replace(",", separator)
    with pytest.raises(InputError, match=r"has no header.*--header"):
        read(log)
    dataset = read(log, header=["item_id", "user_id", "rating"])
    assert (dataset.item_ids, dataset.user_ids) == (["1", "2"], ["5", "6"])


def test_two_columns_of_one_name_are_ambiguous(read):
    with pytest.raises(InputError, match="two columns named 'item_id'"):
        read("user_id,item_id,item_id\n1,2,3\n")


def test_rejected_rows_are_counted_with_their_lines(read):
    lines = ["Export", "user_id,item_id,rating", '1,"a\nb",4', "", "1,B", ", ,", "1,,4", ",C,4", "1,D,NaN", "1,E,4,4"]
    summary = read("\n".join([*lines, f"1,{'x' * 257},4", f"1,{'x' * 256},"]), max_rejected=1).summary
    assert (summary["read"], summary["events"], summary["rejected"]) == (8, 2, 6)
    rejections = summary["files"]["events"]["rejections"]
    assert {rejection["reason"]: rejection["examples"][0].split()[-1] for rejection in rejections} == {
        "fewer fields than the header": "5",
        "no item_id": "7",
        "no user_id, session_id or order_id": "8",
        "rating isn't a number, like 'NaN'": "9",
        "more fields than the header": "10",
        "item_id is over 256 characters": "11",
    }


def test_a_broken_json_line_is_counted(read):
    summary = read(
        '{"user_id": 1, "item_id": 2}\n{"user_id": 1, "it\n{"user_id": 1, "item_id": 3}\n', max_rejected=0.5
    ).summary
    assert (summary["events"], summary["rejected"]) == (2, 1)
    assert "row 2" in summary["notes"][0]


def test_when_every_row_is_rejected_the_reasons_are_the_error(read):
    with pytest.raises(InputError, match=r"All 2 rows were rejected(.|\n)*2 rows .*no item_id .*line 2"):
        read("user_id,item_id\n1,\n2,\n")
