import pytest

from endcap.errors import InputError
from endcap_training.reading.dates import as_dates


def items(name, cells, separator=","):
    return f"item_id{separator}{name}\n" + "".join(f'{n}{separator}"{cell}"\n' for n, cell in enumerate(cells))


@pytest.mark.parametrize(
    ("name", "cells", "values"),
    [
        ("Weight", ["1.5", "", "n/a", "2E3"], [1.5, None, None, 2000]),
        ("Weight", ["1.234", "1.5"], [1.234, 1.5]),
        ("Weight", ["1.234", "1,5", "1 234,5"], [1234, 1.5, 1234.5]),
        ("Weight", ["1,234", "1,234.5"], [1234, 1234.5]),
        ("Size", ["40", "XL"], ["40", "XL"]),
        ("brand", ["Le\u00a0Cafe\u0301"], ["Le Caf\u00e9"]),
        ("zip", ["01234", "56789"], ["01234", "56789"]),
        ("maker", ["9007199254740993"], ["9007199254740993"]),
        ("group_id", ["1", "2"], ["1", "2"]),
        ("tags", ["a| b", "c", ""], [["a", "b"], ["c"], None]),
        ("tags", ['[""a|b""]', "[]"], [["a|b"], None]),
        ("title", ["1984", "A | B"], ["1984", "A | B"]),
        ("image", ["a|b.png"], ["a|b.png"]),
        ("link", ["https://example.com/a|b"], ["https://example.com/a|b"]),
        ("price", ["$1,234.50", "2,5 €", "EUR 3", "ask"], [1234.5, 2.5, 3, None]),
        ("Long description", ["<p>Tea &amp; milk | hot</p>"], ["Tea & milk | hot"]),
        ("expires", ["10/15/2025", "3/4/2025", "n/a", ""], ["2025-10-15", "2025-03-04", None, None]),
        (
            "due",
            ["15.10.2025 08:30", "4 Mar 2025", "9999-12-31", "never"],
            ["2025-10-15T08:30:00Z", "2025-03-04", "9999-12-31", None],
        ),
        ("best before", ["15/10/25"], ["2025-10-15"]),
        ("sizes", ["10-12-14"], ["10-12-14"]),
        ("available", ["TRUE", "0", "out of stock", "12", ""], [True, False, False, True, True]),
    ],
)
def test_each_attribute_has_one_type(name, cells, values, read):
    assert read(items=items(name, cells)).attributes == {name: values}


@pytest.mark.parametrize(("cell", "separator", "decimal"), [("1,234", ",", "point"), ("1.234", ";", "comma")])
def test_an_unclear_number_names_its_line_and_the_option(cell, separator, decimal, read):
    saved = items("price", ["5", cell], separator)
    with pytest.raises(InputError, match=f"line 3: '{cell}' in price .*--decimal"):
        read(items=saved)
    assert read(items=saved, decimal=decimal).attributes == {"price": [5, 1234]}


def test_dates_are_a_type_and_unclear_ones_name_the_option(read):
    saved = items("expires", ["3/4/2025"])
    with pytest.raises(InputError, match=r"column expires .*--date-format"):
        read(items=saved)
    dataset = read(items=saved, date_format="day-first")
    assert (dataset.attributes["expires"], dataset.summary["attributes"]) == (["2025-04-03"], {"expires": "date"})
    assert (as_dates(["10/15/2025"]), as_dates(["3/4/2025"]), as_dates(["soon"])) == (["2025-10-15"], None, None)


def test_only_an_items_file_lists_items(read):
    log = "user_id,item_id,title\n1,A,Mug\n1,B,Cap\n"
    assert (read(log).listed_ids, read(log, items="item_id\nA\nC\n").listed_ids) == (None, {"A", "C"})


def test_values_that_do_not_fit_are_reported(read):
    assert "'ask'" in read(items=items("price", ["5", "ask"])).summary["notes"][0]
    assert "'ca. 5'" in read(items=items("weight", [*range(1, 20), "ca. 5"])).summary["notes"][0]
    with pytest.raises(InputError, match="line 2: 'perhaps'"):
        read(items=items("available", ["perhaps"]))


def test_recognised_columns_are_renamed_and_the_rest_keep_their_spelling(read):
    dataset = read(items='SKU,Name,Description,Image URL,"x""; --"\nA,Mug,Holds tea,a.png,1\n')
    assert dataset.attributes == {"title": ["Mug"], "Description": ["Holds tea"], "image": ["a.png"], 'x"; --': [1]}
    assert (len(dataset.events), dataset.actors, dataset.summary["items"]) == (0, 0, 1)


@pytest.mark.parametrize("rows", ["A,Mug,\nA,Cup,2\n", "A,Cup,2\nA,Mug,\nTotal,,2\n"])
def test_repeated_items_and_totals_are_rejected(rows, read):
    dataset = read(items="item_id,title,price\n" + rows)
    assert dataset.attributes == {"title": ["Cup"], "price": [2]}
    assert dataset.summary["files"]["items"]["rejected"] == rows.count("\n") - 1


def test_a_catalogue_can_start_with_an_empty_log(read):
    dataset = read("user_id,item_id,timestamp\n", items="item_id\nA\n", related="item_id,related_item_id,relation\n")
    assert (len(dataset.events), dataset.item_ids, dataset.related) == (0, ["A"], {})


def test_of_two_ids_the_catalogue_uses_the_one_that_the_events_do(read):
    assert read("user_id,sku\n1,A\n", items="product_id,sku\n7,A\n").item_ids == ["A"]


def test_a_poor_match_with_the_catalogue_is_reported(read):
    summary = read("user_id,item_id\n1,A\n1,x\n2,x\n2,y\n", items="item_id\nA\nB\n").summary
    assert summary["catalogue_match"] == 0.25
    assert any("25.0% of the events" in note and "same ids" in note for note in summary["notes"])


def test_related_items_share_the_numbering(read):
    links = "item_id,related_item_id,relation\nC,A,Also Viewed\nC,A,also_viewed\nB,C,also_bought\nB,Z,rival\n"
    dataset = read("user_id,item_id\n1,B\n", related=links, max_rejected=0.25)
    assert (dataset.item_ids, dataset.events.item.tolist()) == (["A", "B", "C"], [1])
    assert {name: pairs.tolist() for name, pairs in dataset.related.items()} == {
        "also_viewed": [[2, 0]],
        "also_bought": [[1, 2]],
    }
    assert "line 5" in dataset.summary["notes"][0]
