"""What Cluster and Sentinel add to the stores' contract: failovers, moving slots, and their URLs."""

import asyncio
import signal
import traceback
from contextlib import contextmanager, suppress

import pytest
from redis import Redis, ResponseError
from redis.crc import key_slot

from endcap.errors import InputError, StoreError
from endcap.events.event import Event
from endcap.stores import open_store
from endcap.stores.redis import LOGS
from harness import endcap, eventually, free_port, redis_server
from servers import HOST, PASSWORD, redis_cluster, redis_sentinel

USERS = [f"user{n}" for n in range(200)]


class Worker:
    """A store, called from plain code. Each call reaches every partition."""

    def __init__(self, url, runner):
        self.store, self.run = open_store(url, None), runner.run

    def write(self, item):
        events = [Event(0, 1.0, item, item, "view", None, user, None, None) for user in USERS]
        with suppress(StoreError):
            return self.run(self.store.record(events))

    def histories(self):
        _, histories = self.run(self.store.read([f"u{user}" for user in USERS]))
        return {"".join(event.item_id for event in history) for history in histories}


@contextmanager
def worker_on(url):
    with asyncio.Runner() as runner:
        worker = Worker(url, runner)
        try:
            yield worker
        finally:
            runner.run(worker.store.close())


def test_sentinel_fails_over_when_the_primary_dies(tmp_path):
    with redis_sentinel(tmp_path, down_after=500) as servers, worker_on(servers.url) as worker:
        assert eventually(lambda: worker.write("a"))
        servers.await_copy(primary := servers.primaries[0], servers.replica)
        servers.processes[primary].kill()
        eventually(lambda: worker.write("b"))
        assert worker.histories() == {"ab"}
        assert not any(worker.write("a"))
        assert len(worker.run(worker.store.scan({}))) == 2 * len(USERS)


def test_a_primary_that_sentinel_has_replaced_is_left_while_it_still_takes_writes(tmp_path):
    def fails_over():
        with suppress(ResponseError):  # until it has heard from the replica
            return servers.do(servers.sentinel, "SENTINEL", "FAILOVER", "shop")

    def reaches_the_new_primary():
        worker.run(worker.store.set_value("probe", b"1", 60))
        worker.run(asyncio.sleep(0.02))
        return servers.do(servers.replica, "GET", "endcap:kept:probe")

    with redis_sentinel(tmp_path) as servers, worker_on(servers.url) as worker:
        assert all(worker.write("a"))
        servers.await_copy(old := servers.primaries[0], servers.replica)
        servers.do(old, "ACL", "SETUSER", "default", "-slaveof", "-replicaof")  # so Sentinel can't demote it
        eventually(fails_over)
        asking = servers.sentinel, "SENTINEL", "GET-MASTER-ADDR-BY-NAME", "shop"
        eventually(lambda: int(servers.do(*asking)[1]) == servers.replica)
        eventually(reaches_the_new_primary)
        assert servers.do(old, "INFO", "replication")["role"] == "master"
        assert all(worker.write("b"))
        assert worker.histories() == {"ab"}


def test_a_connection_to_a_demoted_server_is_not_used_again(needs_redis):
    with (
        redis_server(port := free_port()),
        Redis(HOST, port) as admin,
        worker_on(f"redis://{HOST}:{port}?client_name=worker") as worker,
    ):
        assert all(worker.write("a"))
        admin.replicaof(HOST, free_port())
        assert worker.write("b") is None
        eventually(lambda: "worker" not in {client["name"] for client in admin.client_list()})


def test_a_cluster_follows_a_slot_that_moves_and_leaves_a_frozen_primary(tmp_path):
    with redis_cluster(tmp_path, replicas=1, node_timeout=1000) as servers, worker_on(servers.url) as worker:
        assert eventually(lambda: worker.write("a"))
        frozen, source, target = servers.primaries
        slot = next(slot for log in LOGS if 6000 < (slot := key_slot(log.encode())) < 10_000)
        source_id, target_id = (servers.do(port, "CLUSTER", "MYID") for port in (source, target))
        servers.do(target, "CLUSTER", "SETSLOT", slot, "IMPORTING", source_id)
        servers.do(source, "CLUSTER", "SETSLOT", slot, "MIGRATING", target_id)
        keys = servers.do(source, "CLUSTER", "GETKEYSINSLOT", slot, 100)
        servers.do(source, "MIGRATE", HOST, target, "", 0, 5000, "AUTH", PASSWORD, "KEYS", *keys)
        assert worker.histories() == {"a"}
        for port in (target, source, frozen):
            servers.do(port, "CLUSTER", "SETSLOT", slot, "NODE", target_id)
        assert all(worker.write("b"))

        servers.await_copy(frozen, servers.replicas[frozen])
        servers.processes[frozen].send_signal(signal.SIGSTOP)
        with pytest.raises(TimeoutError):  # as a list's read is given up
            worker.run(asyncio.wait_for(worker.store.read([f"u{user}" for user in USERS]), 0.1))
        eventually(lambda: worker.write("c"))
        assert worker.histories() == {"abc"}
        assert len(worker.run(worker.store.scan({}))) == 3 * len(USERS)


@pytest.mark.parametrize(
    "url",
    [
        "http://:hunter2@127.0.0.1",
        "redis://:hunter2@127.0.0.1:port",
        "redis://:hunter2/x@127.0.0.1",
        "redis://:1/hunter2@127.0.0.1",
        "redis://:1?hunter2@127.0.0.1",
        "redis://127.0.0.1?pasword=hunter2",
        "redis+ring://:hunter2@127.0.0.1",
        "redis+cluster://:hunter2@127.0.0.1,",
        "redis+cluster://:hunter2@127.0.0.1/3",
        "redis+cluster://127.0.0.1?pasword=hunter2",
        "redis+sentinel://:hunter2@127.0.0.1",
        "redis+sentinel://:hunter2@127.0.0.1/shop/x",
        "redis+sentinel://127.0.0.1/shop?pasword=hunter2",
    ],
)
def test_a_wrong_url_is_refused_without_its_password(url):
    with pytest.raises(InputError, match=r"redis\+cluster://") as refusal:
        open_store(url, None)
    assert "hunter2" not in "".join(traceback.format_exception(refusal.value))


@pytest.mark.parametrize(
    "form", ["redis://{}", "rediss+cluster://{}", "redis+sentinel://{}/a?sentinel_password=hunter2"]
)
def test_a_failure_does_not_tell_the_password(form):
    with worker_on(form.format(f":hunter2@{HOST}:{free_port()}")) as worker, pytest.raises(StoreError) as failure:
        worker.histories()
    assert "hunter2" not in str(failure.value)


def test_the_help_does_not_tell_the_password(tmp_path):
    (tmp_path / "endcap.toml").write_text("store = 'redis://:hunter2@127.0.0.1'")
    assert "hunter2" not in endcap("serve", "--help", cwd=tmp_path, COLUMNS="500").stdout
