import hashlib
import random
import re

import pytest

from endcap.errors import InputError
from endcap_training.data.dataset import order_keys


def column(dataset, name):
    """A column of the events, by item id."""
    items = [dataset.item_ids[item] for item in dataset.events.item]
    return dict(zip(items, getattr(dataset.events, name).tolist(), strict=True))


def test_guests_keep_their_session_or_order_until_they_sign_in(read):
    dataset = read(
        "user_id,session_id,order_id,item_id,timestamp\n"
        "NA,s1,,before,1\nann,s1,,signed_in,2\n,s1,,after,3\n,s2,,other,1\n,,o1,bought,1\n"
        "bob,,o2,first_line,1\n,,o2,second_line,2\n"
    )
    assert (dataset.user_ids, dataset.actors) == (["ann", "bob"], 5)
    actors = {"before": 0, "signed_in": 0, "first_line": 1, "second_line": 1, "after": 2, "other": 3, "bought": 4}
    assert column(dataset, "actor") == actors


def test_the_marks_of_a_missing_id_can_be_changed(read):
    assert read("user_id,item_id\nNA,null\n", missing=[]).user_ids == ["NA"]


def test_order_numbers_that_restart_for_each_customer_are_separate_baskets(read):
    dataset = read("user_id,order_id,item_id\n1,1,A\n1,1,B\n2,1,C\n")
    baskets = column(dataset, "order")
    assert baskets["A"] == baskets["B"] != baskets["C"]
    assert dataset.order_keys.tolist() == order_keys(["1", "1"]).tolist()


@pytest.mark.parametrize(
    ("files", "user_ids"),
    [
        (["17850.0 12.0"], ["12", "17850"]),
        (["17850.0", "17850 12"], ["12", "17850"]),
        (["7.0 7"], ["7", "7.0"]),
        (["1.0 1.5"], ["1.0", "1.5"]),
    ],
)
def test_ids_written_as_floats(files, user_ids, read):
    logs = ["user_id,item_id\n" + "".join(f"{user},A\n" for user in users.split()) for users in files]
    assert read(*logs).user_ids == user_ids


def test_ids_that_a_spreadsheet_rounded_are_reported(read):
    assert "9.78E+12" in read("user_id,isbn\n1,9.78E+12\n").summary["notes"][-1]


def test_event_types(read):
    dataset = read("user_id,item_id,event\n1,A,Buy\n1,B,view\n1,C,impression\n1,D,Add To Cart\n1,E,zoom\n1,F,\n")
    assert column(dataset, "weight") == {"A": 3, "B": 1, "C": 0, "D": 2, "E": 1, "F": 1}
    assert dataset.event_types[column(dataset, "event_type")["A"]] == "purchase"
    assert dataset.summary["notes"][0].startswith("Unknown event types count as views: zoom.")
    assert read("user_id,item_id,event\n1,E,Zoom In\n", event_names={"zoom in": "like"}).event_types == ["like"]


def test_an_event_id_counts_once_and_plain_repeats_are_kept(read):
    dataset = read("user_id,item_id,timestamp,event_id\n1,A,2,e1\n1,A,1,e1\n1,B,3,\n1,B,3,\n")
    assert dataset.events.time.tolist() == [1, 3, 3]
    assert dataset.events.key.tolist() == [int.from_bytes(hashlib.md5(b"e1").digest()[:8]), 0, 0]
    assert (dataset.summary["rejected"], dataset.summary["repeats"]) == (1, 1)


@pytest.mark.parametrize(
    ("ratings", "options", "liked_from", "positive"),
    [
        ([1, 3, 4, 5, ""], {}, 4, [4, 5, ""]),
        ([0.5, 3.5, 4, 5], {}, 4, [4, 5]),
        ([0, 1, 6, 7, 10], {}, 7, [0, 7, 10]),
        ([0, 1, 6, 7, 10], {"zero_is_unrated": False}, 7, [7, 10]),
        ([0, 1], {}, 1, [1]),
        ([-1, 1], {}, 1, [1]),
        ([0.2, 0.8, 1.0], {}, 0.7, [0.8, 1.0]),
        ([1, 3, 5], {"liked_from": 3}, 3, [3, 5]),
        ([1, 4, 55, *[5] * 2000], {}, 4, [4, 5]),
    ],
)
def test_the_rating_scale_comes_from_the_data(ratings, options, liked_from, positive, read):
    dataset = read("user_id,item_id,rating\n" + "".join(f"1,r{rating},{rating}\n" for rating in ratings), **options)
    assert dataset.liked_from == liked_from
    assert {item for item, weight in column(dataset, "weight").items() if weight} == {f"r{r}" for r in positive}


def ratings_log(ratings):
    return "user_id,item_id,rating\n" + "".join(f"1,i{number},{rating}\n" for number, rating in enumerate(ratings))


def test_one_rating_off_the_scale_is_rejected_by_its_line(read):
    summary = read(ratings_log([5, 4, 55, 2, 5, 4, 1])).summary
    assert (summary["liked_from"], summary["liked"], summary["rejected"]) == (4, 4, 1)
    assert re.search(r"off the scale of 5, like 55 .*line 4", summary["notes"][0])
    assert read(ratings_log([90, 55, 100, 2, 75])).summary["liked"] == 3


@pytest.mark.parametrize("counts", [[1, 2, 6, 12, 40, 2500, 1, 2, 6, 3], [*[1] * 300, 2, 2, 3, 7], [13883, 900, 20, 1]])
def test_counts_in_a_rating_column_are_read_as_counts(counts, read):
    summary = read(ratings_log(counts)).summary
    assert (summary["liked"], summary["liked_from"]) == (len(counts), None)
    assert "looks like counts" in summary["notes"][0]
    assert read(ratings_log(counts), liked_from=3).summary["liked"] == sum(count >= 3 for count in counts)


def test_liked_is_counted_after_later_ratings(read):
    assert read("user_id,item_id,rating,timestamp\n1,A,5,1\n1,A,1,2\n1,B,1,1\n1,B,5,2\n").summary["liked"] == 1


def test_an_event_is_its_id_person_item_and_type(read):
    rows = "e,1,A,buy\ne,1,B,buy\ne,2,A,buy\ne,1,A,refund\ne,1,A,purchase\n"
    summary = read("event_id,user_id,item_id,event\n" + rows).summary
    assert (summary["event_types"], summary["rejected"]) == ({"purchase": 3, "return": 1}, 1)


def test_an_event_value_is_a_rating_only_on_ratings(read):
    dataset = read("USER_ID,ITEM_ID,EVENT_TYPE,EVENT_VALUE\n1,A,rating,5\n1,B,rating,2\n1,C,watch,0.3\n1,D,buy,900\n")
    assert column(dataset, "weight") == {"A": 1, "B": 0, "C": 1, "D": 3}


@pytest.mark.parametrize(
    ("quantities", "weights"),
    [
        ([600], [3]),
        ([6, -6], [0, 0]),
        ([6, -2], [3, 0]),
        ([6, -2, -4], [0, 0, 0]),
        ([2, 6, -7], [3, 0, 0]),
        ([-6, 6], [0, 3]),
    ],
)
def test_returns_are_netted_against_earlier_purchases(quantities, weights, read):
    lines = "".join(f"1,A,{time},{quantity}\n" for time, quantity in enumerate(quantities))
    dataset = read("user_id,item_id,timestamp,quantity\n" + lines + "2,A,0,1\n")
    assert dataset.events.weight.tolist() == [*weights, 3]


SHOP = """InvoiceNo,StockCode,Description,Quantity,UnitPrice,CustomerID
1,A,BABY CARRIAGE,1,2.55,7.0
2,A,BABY CARRIAGE,1,2.55,
3,A,BABY CARRIAGE.,1,£1.95,8.0
4,A,damaged,-1,0,
5,A,damaged,-1,0,
6,A,damaged,-1,0,
1,B,COFFEE,1,4,7.0
1,POST,POSTAGE,1,18,7.0
1,C2,Next Day Carriage,1,50,7.0
7,D,Discount,-1,9,7.0
"""


def test_order_lines_give_the_catalogue_and_the_items_file_wins(read):
    attributes = read(SHOP, items="item_id,title,price\nB,Fine coffee,\n").attributes
    assert (attributes["title"][:2], attributes["price"][:2]) == (["BABY CARRIAGE", "Fine coffee"], [2.55, 4])


@pytest.mark.parametrize(
    ("non_products", "expected"), [(None, ["C2", "D", "POST"]), (["B", "LATER"], ["B", "LATER"]), ([], [])]
)
def test_non_products_are_listed_and_can_never_be_recommended(non_products, expected, read):
    dataset = read(SHOP, non_products=non_products)
    assert list(dataset.summary["non_products"]) == expected
    assert column(dataset, "item").keys().isdisjoint(expected)
    available = dataset.attributes.get("available", [True] * len(dataset.item_ids))
    assert [
        item for item, is_available in zip(dataset.item_ids, available, strict=True) if not is_available
    ] == expected


def test_a_film_may_be_called_delivery(read):
    assert read("user_id,item_id\n1,A\n", items="item_id,title\nA,Delivery\n").summary["non_products"] == {}


def test_too_many_event_types_mean_the_wrong_column(read):
    with pytest.raises(InputError, match="--column event_type="):
        read("user_id,item_id,action\n" + "".join(f"1,A,t{number}\n" for number in range(1001)))


def test_row_order_never_matters_even_where_rows_tie(read, content):
    rng = random.Random(0)
    choices = [["", "u1", "u2"], ["s1", "s2", "s3"], ["", "o1", "o2"], "AB", "12", ["", "view", "buy"]]
    choices += [["", "2", "5"], ["", "1", "2", "-1"], ["", "", "", "e1", "e2"], ["Cup", "Mug"], "12"]
    lines = [",".join(map(rng.choice, choices)) + "\n" for _ in range(300)]
    header = "user_id,session_id,order_id,item_id,timestamp,event_type,rating,quantity,event_id,title,price\n"
    whole = content(read(header + "".join(lines)))
    rng.shuffle(lines)
    assert content(read(*(header + "".join(lines[part::3]) for part in range(3)))) == whole
