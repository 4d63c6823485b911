"""Scenarios and A/B tests that are edited while the service runs."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

import shop
from endcap.live.pruning import prune_releases
from endcap.release.repository import LocalRepository
from endcap_training.jobs.batch import Lister
from harness import eventually, serving

USER = "/recommend/coffee3"
CONFIG = "[scenarios.filed]\nk = 2\n"


@pytest.fixture(scope="module")
def admin(shop_release, tmp_path_factory):
    folder = shutil.copytree(shop_release, tmp_path_factory.mktemp("rules") / "data")
    (folder / "endcap.toml").write_text(CONFIG)
    with serving(folder) as client:
        yield client


def test_an_edit_holds_from_the_next_request_on_another_worker_and_outlives_the_store(tmp_path, store_url):
    items = [{"item_id": f"i{n}", "price": n} for n in range(9)]
    data_dir = shop.trained(tmp_path, items=items, store_url=store_url)
    repository = LocalRepository(data_dir)
    first = repository.current()
    with serving(data_dir, "--store", store_url) as one, serving(data_dir, "--store", store_url) as other:
        for price in range(5):
            one.ok("PUT", "/scenarios/home", {"filter": f"price = {price}"})
            assert other.items("/recommend/u", scenario="home") == [f"i{price}"]
        with closing(Lister(repository, store_url)) as lister:
            assert lister.scenarios({})["home"].filter == "price = 4"

        other.await_release(shop.retrained(data_dir, store_url))
        one.ok("PUT", "/experiments/old", {"only": {"release": first, "k": 1}})
        eventually(lambda: other.ok("GET", "/recommend/u", experiment="old")["release"] == first)
        prune_releases(repository, 1, store_url)
        assert len(repository.releases()) == 2
        one.ok("POST", "/experiments/old/undo")
        assert "no experiment 'old'" in other.refusal(422, "GET", "/recommend/u", experiment="old")
        prune_releases(repository, 1, store_url)
        assert len(repository.releases()) == 1

    for path in data_dir.glob("store.sqlite*"):
        path.unlink()
    with serving(data_dir) as with_an_empty_store:
        assert with_an_empty_store.items("/recommend/u", scenario="home") == ["i4"]
        with_an_empty_store.ok("POST", "/scenarios/home/undo")
        assert with_an_empty_store.items("/recommend/u", scenario="home") == ["i3"]


def test_each_undo_goes_one_edit_further_back_to_the_file(admin):
    def length():
        return len(admin.items(USER, scenario="filed"))

    assert "endcap.toml" in admin.refusal(422, "DELETE", "/scenarios/filed")
    for k in (3, 4, 4):
        assert admin.ok("PUT", "/scenarios/filed", {"k": k}) == admin.ok("GET", "/scenarios/filed") == {"k": k}
    listed = {rule["name"]: rule for rule in admin.ok("GET", "/rules")["scenarios"]}
    assert (length(), listed["filed"]["origin"]) == (4, "store")
    assert admin.delete("/scenarios/filed").status_code == 204
    assert length() == 2
    for expected in (4, 3, 2):
        history = admin.ok("POST", "/scenarios/filed/undo")
        assert length() == expected
    assert [each["action"] for each in history["revisions"]] == ["undo"] * 3 + ["delete", "put", "put"]
    assert not history["can_undo"]
    assert "no edit to undo" in admin.refusal(422, "POST", "/scenarios/filed/undo")


@pytest.mark.parametrize(
    ("path", "definition", "message"),
    [
        ("/scenarios/bad", {"k": 3, "filter": "prize < 3"}, "filter: No item has an attribute 'prize'"),
        ("/scenarios/bad", {"dated": [{"starts": "2999-01-01", "filter": "prize < 3"}]}, "Did you mean 'price'"),
        ("/scenarios/bad", {"model": "oracle"}, "no model 'oracle'"),
        ("/scenarios/bad", {"experiment": "none"}, "'none', which isn't there"),
        ("/experiments/bad", {"a": {"weight": 0}}, "weight above 0"),
        ("/experiments/bad", {"a": {}, "b": {"release": "../x"}}, "b.release: There is no release"),
        ("/experiments/bad", {"a": {"scenario": "none"}}, "no scenario 'none'"),
    ],
)
def test_a_wrong_rule_is_refused_and_not_stored(admin, path, definition, message):
    assert message in admin.refusal(422, "PUT", path, definition)
    admin.refusal(404, "GET", path)
    admin.refusal(404, "GET", f"{path}/history")


def test_of_edits_that_saw_the_same_revision_one_gets_in(admin):
    def put(k):
        return admin.put("/scenarios/contested", params={"revision": 0}, json={"k": k}).status_code

    with ThreadPoolExecutor(4) as threads:
        statuses = list(threads.map(put, range(1, 5)))
    assert sorted(statuses) == [200, 409, 409, 409]
    (revision,) = admin.ok("GET", "/scenarios/contested/history")["revisions"]
    assert revision["definition"] == {"k": 1 + statuses.index(200)}
    admin.refusal(409, "POST", "/scenarios/contested/undo", revision=0)
    admin.ok("POST", "/scenarios/contested/undo", revision=revision["revision"])


def test_a_scenario_that_an_arm_names_cannot_be_deleted_or_undone(admin):
    admin.ok("PUT", "/scenarios/short", {"k": 1})
    admin.ok("PUT", "/experiments/length", {"only": {"scenario": "short"}})
    reply = admin.ok("GET", USER, experiment="length")
    assert (reply["arm"], len(reply["items"])) == ("only", 1)
    assert "an arm of 'length'" in admin.refusal(422, "DELETE", "/scenarios/short")
    assert "an arm of 'length'" in admin.refusal(422, "POST", "/scenarios/short/undo")


def test_a_preview_shows_what_the_saved_scenario_will(admin):
    def previewed(**body):
        return [entry["item_id"] for entry in admin.ok("POST", "/preview", body)["items"]]

    scenario = {
        "route": "similar",
        "filter": "brand = pivot.brand AND price > pivot.price * 2 AND title CONTAINS 'COFFEE'",
        "dated": [{"starts": "2999-01-01", "filter": "price < 45"}],
    }
    shown = previewed(scenario=scenario, item_id="coffee-17")
    assert sorted(shown) == ["coffee-37", "coffee-42", "coffee-47"]
    assert "coffee-47" not in previewed(scenario=scenario, item_id="coffee-17", at="2999-06-01T00:00:00Z")
    assert previewed(scenario={}, arm={"k": 2}, user_id="coffee3") == admin.items(USER, k=2)
    assert admin.ok("PUT", "/scenarios/dearer", scenario) == scenario
    assert admin.items("/similar/coffee-17", scenario="dearer") == shown
