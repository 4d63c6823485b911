from collections import Counter

import pytest

import shop
from endcap.live.attribution.results import wilson
from endcap.release.repository import LocalRepository
from harness import endcap, eventually, serving

CONFIG = """
[scenarios.home]
experiment = "shelf"
k = 3

[scenarios.cheap]
filter = "price < 5"

[experiments.shelf]
control = {{ weight = 6, model = "popular" }}
cheap = {{ weight = 3, scenario = "cheap", k = 2 }}
old = {{ weight = 1, release = "{old}" }}
off = {{ weight = 0 }}
"""


def test_people_are_split_alike_on_every_replica_and_their_outcomes_counted(data_dir, store_url):
    old, new = LocalRepository(data_dir).current(), shop.retrained(data_dir, store_url)
    (data_dir / "endcap.toml").write_text(CONFIG.format(old=old))
    with serving(data_dir, "--store", store_url) as one, serving(data_dir, "--store", store_url) as other:
        one.change({"item_id": "hit-0", "available": False})
        replies = {f"u{n}": one.ok("GET", f"/recommend/u{n}", scenario="home", fields="price") for n in range(400)}
        people = Counter(reply["arm"] for reply in replies.values())
        assert people == pytest.approx({"control": 240, "cheap": 120, "old": 40}, abs=25)
        for user, reply in list(replies.items())[:60]:
            assert (
                other.ok("POST", "/rank", {"user_id": user, "item_ids": [], "experiment": "shelf"})["arm"]
                == reply["arm"]
            )
            cheap = reply["arm"] == "cheap"
            assert [entry["attributes"]["price"] < 5 for entry in reply["items"]] == (
                [True] * 2 if cheap else [False] * 3
            )
            assert reply["release"] == (old if reply["arm"] == "old" else new)
            assert "hit-0" not in [entry["item_id"] for entry in reply["items"]]
        assert "arm" not in one.ok("GET", "/recommend", experiment="shelf")
        assert "shelf" in one.refusal(422, "GET", "/recommend/u", experiment="shel")

        control = [(user, reply["request_id"]) for user, reply in replies.items() if reply["arm"] == "control"]
        for kind, count in [("impression", 50), ("click", 30), ("click", 30), ("purchase", 10)]:
            other.record(
                *(
                    {"user_id": user, "item_id": "hit-1", "event_type": kind, "request_id": request_id}
                    for user, request_id in control[:count]
                )
            )
        for (user, request_id), rating in zip(control[60:], [1, 3, 5], strict=False):
            other.record({"user_id": user, "item_id": "hit-1", "rating": rating, "request_id": request_id})

        def arms():
            rows = {row["arm"]: row for row in other.ok("GET", "/experiments")["experiments"][0]["arms"]}
            return all(rows[arm]["people"] == count for arm, count in people.items()) and rows

        rows = eventually(arms)
    assert [(row["clicked"], row["purchased"]) for row in rows.values()] == [(31, 10), (0, 0), (0, 0), (0, 0)]
    assert rows["control"]["click_rate"] == wilson(31, people["control"]).model_dump()
    assert rows["off"]["click_rate"] is None


def test_an_arm_that_the_release_cannot_serve_gets_the_default_list_and_the_operator_is_told(data_dir, tmp_path):
    (data_dir / "endcap.toml").write_text("""
        [scenarios.sequel]
        model = "sasrec"

        [experiments]
        misspelt.only = { filter = "colour = 'red'" }
        dropped.only = { model = "sasrec" }
    """)
    log = tmp_path / "log"
    with log.open("w") as stderr, serving(data_dir, stderr=stderr) as client:
        eventually(lambda: "misspelt.only gets the default list, and isn't counted. No item has" in log.read_text())
        assert "sasrec" not in log.read_text()
        reply = client.ok("GET", "/recommend/coffee1", experiment="misspelt")
        assert reply["items"] == client.ok("GET", "/recommend/coffee1")["items"]
        assert "arm" not in reply
        assert client.ok("GET", "/recommend/coffee1", experiment="dropped")["arm"] == "only"
        assert "titel" in client.refusal(422, "GET", "/recommend/coffee1", experiment="dropped", fields="titel")

        client.await_release(shop.retrained(data_dir, ""))
        eventually(lambda: "dropped.only gets the default list" in log.read_text())
        assert "refuses the scenario sequel. This release has no model 'sasrec'" in log.read_text()
        assert len(client.items("/next-item", user_id="coffee2", experiment="dropped")) == 10
        assert client.ok("POST", "/rank", {"user_id": "u", "item_ids": ["hit-1"], "experiment": "dropped"})["items"]
        misspelt, dropped = (each["arms"][0] for each in client.ok("GET", "/experiments")["experiments"])
    assert (misspelt["people"], dropped["people"]) == (0, 1)
    assert "no model 'sasrec'" in dropped["problem"]


def test_the_interval_is_wilsons():
    assert wilson(81, 263).model_dump() == pytest.approx({"rate": 0.3080, "low": 0.2553, "high": 0.3662}, abs=1e-4)
    assert wilson(0, 20).model_dump() == pytest.approx({"rate": 0, "low": 0, "high": 0.1611}, abs=1e-4)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("[experiments.x]\na = {scenario = 'none'}", "scenario 'none'"),
        ("[experiments.x]\na = {release = 'gone'}", "gone"),
        ("[scenarios.x]\nfilter = 'price <'", "scenarios.x: The filter ends too soon"),
        ("wrokers = 2", "`wrokers`"),
    ],
)
def test_a_wrong_configuration_stops_the_start(data_dir, config, message):
    (data_dir / "endcap.toml").write_text(config)
    assert message in endcap("serve", "--dir", data_dir, cwd=data_dir, check=False).stderr
