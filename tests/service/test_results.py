"""`GET /results`, and what else the service shows of it."""

import time
import uuid

from endcap.live.attribution.attribution import HOUR
from harness import eventually, serving


def test_a_sale_appears_under_its_shelf_and_its_arm_and_in_the_users_export(data_dir):
    with serving(data_dir, "--credit-window", "1h") as client:
        client.ok("PUT", "/experiments/test", {"only": {}})
        client.ok("PUT", "/scenarios/home", {"experiment": "test"})
        client.ok("GET", "/trending")
        request_id = client.ok("GET", "/recommend", scenario="home", session_id="s")["request_id"]
        seen = {"session_id": "s", "request_id": request_id}
        client.record(*(seen | {"item_id": "hit-1", "event_type": kind} for kind in ("impression", "click", "view")))
        client.record(seen | {"item_id": "hit-2", "event_type": "click", "timestamp": time.time() - 7200})
        order = {"session_id": "s", "user_id": "ann", "order_id": "o", "quantity": 2, "price": 4.5}
        client.record(order | {"item_id": "hit-1"}, order | {"item_id": "hit-2"})

        results = client.ok("GET", "/results")
        names = ["name", "lists", "impressions", "clicks", "purchases", "revenue", "revenue_share"]
        assert [[shelf[name] for name in names] for shelf in results["shelves"]] == [
            ["home", 1, 1, 2, 1, 9, 0.5],
            ["trending", 1, 0, 0, 0, 0, 0],
        ]
        assert (len(results["days"]), results["revenue"]) == (30, 18)
        assert client.ok("GET", "/results", days=7, until="2020-01-07")["shelves"] == []
        assert "until" in client.refusal(422, "GET", "/results", until=0)
        assert "days" in client.refusal(422, "GET", "/results", days=401)
        (test,) = client.ok("GET", "/experiments")["experiments"]
        assert [test["arms"][0][name] for name in ("people", "clicked", "purchased", "revenue")] == [1, 1, 1, 18]
        assert test["verdict"]["leader"] is None

        kept = client.ok("GET", "/users/ann")["results"]
        assert [(each["item_id"], each.get("shelf")) for each in kept["purchases"]] == [
            ("hit-1", "home"),
            ("hit-2", None),
        ]
        assert [each["arm"] for each in kept["exposures"]] == ["only"]
        client.ok("DELETE", "/users/ann")
        assert client.ok("GET", "/users/ann") == {"user_id": "ann", "events": []}


def test_all_browsers_together_can_send_only_so_many_events_an_hour_and_one_cannot_send_them_all(data_dir):
    keys = {"ENDCAP_PUBLIC_KEY": "public", "ENDCAP_ADMIN_KEY": "admin"}
    with serving(data_dir, "--trusted-proxy", "127.0.0.1", "--public-events-per-hour", 600, **keys) as client:

        def send(key, visitor):
            events = [{"session_id": str(uuid.uuid4()), "item_id": "hit-0", "event_type": "view"}] * 100
            headers = {"authorization": f"Bearer {key}", "x-forwarded-for": f"10.0.0.{visitor}"}
            return client.post("/events", json={"events": events}, headers=headers).status_code

        eventually(lambda: 1 < time.time() % HOUR < HOUR - 20)  # the count starts again when the hour turns
        assert [send("public", 1) for _ in range(4)] == [200, 200, 200, 429]
        assert [send("public", visitor) for visitor in range(2, 6)] == [200, 200, 200, 429]
        assert send("admin", 1) == 200
