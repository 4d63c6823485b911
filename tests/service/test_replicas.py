"""Two replicas that share nothing but a Redis Cluster and a bucket, through retraining and the loss of each."""

import csv
import signal
from contextlib import ExitStack

import duckdb
import pytest

import shop
from endcap.release.repository import open_repository
from harness import endcap, eventually, serving, write_csv
from servers import PASSWORD, redis_cluster

pytestmark = pytest.mark.usefixtures("away_from_aws")

USERS = [f"visitor{n}" for n in range(100)]


def history(client, user):
    return [event["item_id"] for event in client.ok("GET", f"/users/{user}")["events"]]


def archived_users(bucket):
    repository = open_repository(bucket)
    with repository.locked():
        return {user for (user,) in duckdb.sql(f"SELECT user_id FROM '{repository.archive()}/*.parquet'").fetchall()}


def test_replicas_agree_through_retraining_a_failover_and_an_outage_of_s3(bucket, s3, tmp_path):
    files = [write_csv(tmp_path / "events.csv", shop.events())], write_csv(tmp_path / "items.csv", shop.items())
    with ExitStack() as stack:
        cluster = stack.enter_context(redis_cluster(tmp_path, replicas=1, node_timeout=1000))
        first = shop.retrained(bucket, cluster.url, *files)
        log, replicas = stack.enter_context((tmp_path / "log").open("w")), []
        for host in (tmp_path / "one", tmp_path / "other"):
            host.mkdir()
            options = {"dir": bucket, "stderr": log, "XDG_CACHE_HOME": str(host), "ENDCAP_STORE": cluster.url}
            replicas.append(stack.enter_context(serving(host, **options)))
        one, other = replicas

        one.record(*({"user_id": user, "item_id": "hit-1"} for user in USERS))
        one.record({"session_id": "s", "item_id": "hit-2"})
        other.record({"session_id": "s", "user_id": "ann", "item_id": "hit-3"})
        other.change({"item_id": "hit-0", "available": False})
        assert {"hit-0", "hit-2", "hit-3", "hit-4"} & set(one.items("/recommend/ann")) == {"hit-4"}

        shop.retrained(bucket, cluster.url)
        assert archived_users(bucket) == {*USERS, "ann", None}
        one.ok("DELETE", "/users/ann")
        assert history(other, "ann") == []
        third = shop.retrained(bucket, cluster.url)
        assert archived_users(bucket) == set(USERS)
        for replica in replicas:
            replica.await_release(third)
        eventually(lambda: [path.name for path in tmp_path.glob("one/endcap/*/releases/*")] == [third])

        one.ok("PUT", "/release", {"release": first})
        other.await_release(first)
        assert "<html" in other.get(f"/reports/{third}").text
        options = ["--model", "popular", "--shard", "1/2", "--dir", bucket, "--store", cluster.url]
        endcap("batch", "--out", tmp_path / "a.csv", *options)
        listed = {row["item_id"] for row in csv.DictReader((tmp_path / "a.csv").read_text().splitlines())}
        assert {"hit-0", "hit-4"} & listed == {"hit-4"}

        s3.send_signal(signal.SIGSTOP)
        stack.callback(s3.send_signal, signal.SIGCONT)
        doomed = cluster.primaries[0]
        cluster.await_copy(doomed, cluster.replicas[doomed])
        cluster.processes[doomed].kill()
        events = [{"user_id": user, "item_id": "hit-2", "event_id": user} for user in USERS]

        def recovered(replica):
            assert all(len(replica.items(f"/recommend/{user}")) == 10 for user in USERS[:5])
            status = replica.post("/events", json={"events": events}).status_code
            assert status in (200, 503)
            return status == 200

        for replica in replicas:
            eventually(lambda replica=replica: recovered(replica))
        assert {tuple(history(other, user)) for user in USERS[::5]} == {("hit-1", "hit-2")}
        assert not one.ok("GET", "/recommend/visitor1")["degraded"]

        s3.send_signal(signal.SIGCONT)
        open_repository(bucket).use(third)
        other.await_release(third)
    logged = (tmp_path / "log").read_text()
    assert "Traceback" not in logged
    assert PASSWORD[:6] not in logged
