"""Hiding, boosts, pins, diversity, paging, scenarios and /rank."""

import time

import pytest

import shop
from harness import serving

USER = "/recommend/coffee3"
ONE = {"model": "lightgcn"}  # `auto` orders its candidates against each other, so a deeper list may start otherwise


def test_pages_repeat_nothing_through_an_event_and_a_new_release(client, data_dir, store_url):
    query, pages, cursor = {"filter": "aisle = 'music' AND price < 35"}, [], "start"
    while cursor:
        reply = client.ok("GET", USER, cursor=cursor, **query)
        pages.append([entry["item_id"] for entry in reply["items"]])
        cursor = reply["next_cursor"]
        if len(pages) == 1:
            client.record({"user_id": "coffee3", "item_id": "music-40", "event_type": "purchase"})
        if len(pages) == 2:
            release = shop.retrained(data_dir, store_url, [data_dir / "events.csv"], data_dir / "items.csv")
            client.await_release(release)
    assert list(map(len, pages)) == [10, 10, 10, 5]
    assert {item for page in pages for item in page} == {f"music-{number}" for number in range(35)}


def test_an_expired_cursor_is_a_clear_error(data_dir, store_url):
    with serving(data_dir, "--store", store_url, "--cursor-life", "0.01s") as client:
        cursor = client.ok("GET", USER, cursor="start")["next_cursor"]
        time.sleep(0.05)
        assert "expired" in client.refusal(410, "GET", USER, cursor=cursor)
        client.refusal(410, "GET", USER, cursor="served")


def test_the_caller_chooses_what_hides_an_item(client):
    shoes, coffee, sofa = "camping-1", "coffee-1", "garden-1"
    client.record(
        {"user_id": "u", "item_id": coffee, "event_type": "purchase", "timestamp": time.time() - 40 * 86400},
        {"user_id": "u", "item_id": sofa, "event_type": "purchase"},
        {"user_id": "u", "item_id": shoes, "event_type": "view"},
    )

    def offered(**query):
        return {shoes, coffee, sofa} & set(client.items("/recommend/u", k=500, **query))

    assert offered() == set()
    assert offered(seen="allow") == {shoes, coffee, sofa}
    assert offered(hide="purchase") == {shoes}
    assert offered(hide="purchase", repeatable="aisle = 'coffee'") == {shoes, coffee}
    assert offered(hide="a type that no event has had yet") == {shoes, coffee, sofa}
    assert offered(hide_days=30) == {coffee}
    assert "purchse" in client.refusal(422, "GET", "/recommend/u", hide="purchse")


def test_the_latest_signal_wins_on_every_route(client):
    signals = {
        "coffee-1": [{"event_type": "purchase"}, {"event_type": "dislike"}, {"event_type": "view"}],
        "coffee-2": [{"event_type": "dislike"}, {"event_type": "purchase"}],
        "coffee-3": [{"rating": 5}, {"rating": 1}],
        "coffee-4": [{"rating": 1}, {"rating": 5}],
        "coffee-5": [{"event_type": "cart"}, {"event_type": "remove_from_cart"}],
        "coffee-6": [{"event_type": "cart"}, {"event_type": "remove_from_cart"}, {"event_type": "cart"}],
    }
    trained = shop.walk("coffee", 3)[-1]
    signals[trained] = [{"event_type": "dislike"}]
    client.record(*({"user_id": "coffee3", "item_id": item} | event for item in signals for event in signals[item]))
    rejected = {"coffee-1", "coffee-3", trained}

    def hidden(path, **query):
        return signals.keys() - set(client.items(path, k=500, **query))

    for path, query in [(USER, {}), ("/next-item", {"user_id": "coffee3"}), ("/trending", {"user_id": "coffee3"})]:
        assert hidden(path, seen="allow", **query) == rejected
        assert hidden(path, hide="cart", **query) == rejected | {"coffee-6"}
    assert hidden(USER, model="repeat", pin=f"item_id = '{trained}' => 1") == rejected
    assert hidden(USER, repeatable="aisle = 'coffee'") == rejected
    ranked = client.ok("POST", "/rank", {"user_id": "coffee3", "item_ids": list(signals)})["items"]
    assert {entry["item_id"] for entry in ranked if entry["source"] == "ruled_out"} == rejected


def test_an_overridden_event_steers_no_list(shared_client):
    for signal, taken_back in [("cart", "remove_from_cart"), ("like", "dislike")]:
        user = f"takes back a {signal}"
        shared_client.record({"user_id": user, "item_id": "music-5", "event_type": signal})
        assert shared_client.ok("GET", f"/recommend/{user}")["items"][0]["source"] != "popular"
        shared_client.record({"user_id": user, "item_id": "music-5", "event_type": taken_back})
        assert {entry["source"] for entry in shared_client.ok("GET", f"/recommend/{user}")["items"]} == {"popular"}


def test_a_boost_divides_the_rank(shared_client):
    plain = shared_client.items(USER, **ONE, k=150)
    assert shared_client.items(USER, **ONE, k=20, boost=f"item_id = '{plain[19]}' => 2").index(plain[19]) == 9
    assert shared_client.items(USER, **ONE, boost=f"item_id = '{plain[149]}' => 150")[0] == plain[149]
    assert shared_client.items(USER, **ONE, boost=f"item_id = '{plain[0]}' => 0.25").index(plain[0]) == 3


def test_a_pin_gives_its_place_to_the_best_eligible_match(shared_client):
    plain, music = shared_client.items(USER, **ONE), shared_client.items(USER, **ONE, filter="aisle = 'music'")
    reply = shared_client.ok("GET", USER, **ONE, pin=["aisle = 'music' => 4", "aisle = 'music' => 1", "price < 0 => 2"])
    assert [entry["item_id"] for entry in reply["items"]] == [music[0], *plain[:2], music[1], *plain[2:8]]
    assert [entry["score"] for entry in reply["items"]] == sorted((e["score"] for e in reply["items"]), reverse=True)
    assert shared_client.items(USER, **ONE, pin=f"item_id = '{music[0]}' => 1", exclude=music[0]) == plain


def test_diversity_spreads_a_list_and_keeps_its_best_item(shared_client):
    plain, varied = shared_client.items(USER), shared_client.items(USER, diversity=0.7)
    assert varied[0] == plain[0]
    assert len({item.split("-")[0] for item in varied}) > len({item.split("-")[0] for item in plain})


def test_one_variant_of_a_product_is_shown_even_across_pages(client):
    client.change(*({"item_id": f"coffee-{n}", "attributes": {"group_id": "one coffee"}} for n in range(shop.SHELF)))
    every = client.items(USER, k=500, variants="all", **ONE)
    first = next(item for item in every if item.startswith("coffee"))
    wanted = [item for item in every if item == first or not item.startswith("coffee")]
    page = client.ok("GET", USER, cursor="start", **ONE)
    assert [entry["item_id"] for entry in page["items"]] + client.items(
        USER, cursor=page["next_cursor"], **ONE
    ) == wanted[:20]


def test_rank_reorders_the_callers_list_and_loses_nothing(client):
    client.change({"item_id": "hit-0", "available": False})
    best, seen = shop.next_step("coffee", 3), shop.walk("coffee", 3)[0]
    item_ids = ["hit-0", "unheard of", "garden-1", "music-1", best, seen]
    reply = client.ok("POST", "/rank", {"user_id": "coffee3", "item_ids": item_ids, "filter": "aisle != 'garden'"})
    shown = [entry["item_id"] for entry in reply["items"]]
    assert set(shown[:2]) == {best, seen}
    assert shown[2:] == ["music-1", "garden-1", "unheard of", "hit-0"]
    assert [entry["source"] for entry in reply["items"][3:]] == ["ruled_out", "unknown", "unavailable"]
    assert client.ok("POST", "/rank", {"item_ids": []})["items"] == []


def test_a_scenario_gives_defaults_and_its_filter_always_holds(data_dir):
    (data_dir / "endcap.toml").write_text("""
        [scenarios.home]
        k = 4
        filter = "price < 20"
        exclude = ["music-0"]
        pin = ["aisle = 'garden' => 1"]
        fields = ["price"]
    """)
    with serving(data_dir) as client:
        entries = client.ok("GET", USER, scenario="home")["items"]
        assert [entry["attributes"]["price"] < 20 for entry in entries] == [True] * 4
        assert entries[0]["item_id"].startswith("garden")
        shown = client.items(USER, scenario="home", k=99, filter="aisle = 'music'", exclude="music-1")
        assert set(shown) == {f"music-{number}" for number in range(2, 20)}
        assert "home" in client.refusal(422, "GET", USER, scenario="hom")


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ({"k": 501}, "k: Input should be less than or equal to 500."),
        ({"k": [1, 2]}, "k: Give it only once."),
        ({"model": "bert"}, "no model 'bert'"),
        ({"fields": "titel"}, "Did you mean 'title'"),
        ({"boost": "price < 3"}, "boost: Give a filter and a factor"),
        ({"boost": "price < 3 => nan"}, "boost: Give a filter and a factor"),
        ({"pin": "price < 3 => 1.5"}, "pin: Give a filter and a position"),
        ({"model": "lightgcn", "conformity": 0}, "no conformity share"),
    ],
)
def test_a_mistake_is_named(shared_client, query, message):
    assert message in shared_client.refusal(422, "GET", USER, **query)
