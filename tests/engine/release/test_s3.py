"""Releases in a real S3 server."""

import asyncio
import os
import shutil
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from s3fs import S3FileSystem
from typer.testing import CliRunner

from endcap.errors import InputError, ReleaseError, StoreError
from endcap.live.reloader import Reloader
from endcap.manifest import Manifest
from endcap.release.checksums import verify
from endcap.release.repository import LocalRepository, open_repository
from endcap.release.s3 import lease
from endcap.release.s3.bucket import CLIENT_CONFIG, Bucket
from endcap_cli.main import app
from harness import endcap, eventually, free_port
from servers import aim_at_s3

pytestmark = pytest.mark.usefixtures("away_from_aws")


def publish(data_dir, release_id):
    with data_dir.locked(), data_dir.drafting() as draft:
        (draft / "sources").mkdir()
        (draft / "sources/weights").write_text(release_id)
        summary = {"events": 0}
        described = {
            "columns": {},
            "summary": summary,
            "sources": {},
            "fallback_chains": {},
            "attributes": {},
            "seen": "hide",
        }
        trained = {"seed": 0, "ordering": "none", "last_event": 0, "event_types": [], "liked_from": None}
        manifest = Manifest(
            id=release_id, created=time.time(), median_weight=1, items_saved_at=0, **described, **trained
        )
        data_dir.publish(draft, manifest)


@pytest.fixture
def elsewhere(bucket, monkeypatch, tmp_path):
    """Opens the bucket as a process on a second host would."""

    def opened():
        with monkeypatch.context() as patch:
            patch.setenv("XDG_CACHE_HOME", str(tmp_path / "elsewhere"))
            return open_repository(bucket)

    return opened


def copies(data_dir):
    return sorted(path.name for path in (data_dir.path / "releases").iterdir())


def test_releases_are_listed_used_rolled_back_and_pruned(bucket):
    def marked(*arguments):
        done = CliRunner().invoke(app, ["releases", *arguments, "--dir", bucket], catch_exceptions=False)
        return [line[:3].replace(" ", "") for line in done.stdout.splitlines()]

    data_dir = open_repository(bucket)
    for name in "abc":
        publish(data_dir, name)
    assert marked("list") == ["a", "b", "*c"]
    assert marked("rollback") == ["a", "*b", "c"]
    assert marked("use", "a") == ["*a", "b", "c"]
    assert marked("prune", "--keep", "1") == ["*a", "c"]
    assert Bucket(bucket).names("releases/b") == []
    with pytest.raises(ReleaseError, match=f"no release b in {bucket}"):
        marked("use", "b")


def test_a_host_fetches_a_release_once_and_keeps_it_while_any_process_needs_it(bucket, elsewhere):
    trainer, one, other = open_repository(bucket), elsewhere(), elsewhere()
    publish(trainer, "a")
    inode = (one.folder("a") / "sources/weights").stat().st_ino
    Bucket(bucket).delete("releases/a/sources/weights")
    assert (other.folder("a") / "sources/weights").stat().st_ino == inode
    publish(trainer, "b")
    assert copies(trainer) == ["b"]
    for worker, left in ((one, ["a", "b"]), (other, ["b"])):
        worker.folder("b")
        worker.needs_only(["b"])
        assert copies(worker) == left


def test_a_damaged_copy_is_fetched_again_and_a_damaged_release_is_refused(bucket, elsewhere):
    publish(trainer := open_repository(bucket), "a")
    publish(trainer, "b")
    (elsewhere().folder("b") / "sources/weights").write_text("rot")
    assert verify(elsewhere().folder("b")).id == "b"
    Bucket(bucket).write("releases/a/sources/weights", b"rot")
    with pytest.raises(ReleaseError, match="a is damaged: sources/weights"):
        elsewhere().use("a")
    assert trainer.current() == "b"
    assert not {"a", ".fetching"} & set(copies(elsewhere()))


def test_an_upload_that_stops_half_way_is_never_seen_and_is_cleared_away(bucket, monkeypatch):
    def failing(self, path, name, upload=Bucket.upload):
        if name.endswith("manifest.json"):
            raise StoreError("gone")
        upload(self, path, name)

    publish(data_dir := open_repository(bucket), "a")
    with monkeypatch.context() as patch, pytest.raises(StoreError):  # noqa: PT012
        patch.setattr(Bucket, "upload", failing)
        publish(data_dir, "b")
    assert Bucket(bucket).names("releases/b") == ["sources/weights"]
    assert (data_dir.current(), [manifest.id for manifest in data_dir.releases()]) == ("a", ["a"])
    with data_dir.locked():
        assert Bucket(bucket).names("releases/b") == []


def test_one_host_trains_at_a_time_and_renews_its_lock(bucket, elsewhere, monkeypatch):
    monkeypatch.setattr(lease, "RENEWAL_SECONDS", 0.05)
    objects = Bucket(bucket)
    with open_repository(bucket).locked():
        claim = "locks/" + min(objects.names("locks"))
        first = objects.read(claim)
        eventually(lambda: objects.read(claim) != first)
        with pytest.raises(ReleaseError, match="Another training is running"):
            publish(elsewhere(), "a")
    publish(elsewhere(), "a")
    assert objects.names("locks") == []


class PickyProxy(BaseHTTPRequestHandler):
    """Like Google's storage, it refuses botocore's checksums. Nor may a write be conditional, which it would ignore."""

    protocol_version = "HTTP/1.1"

    def forward(self):
        names = {name.lower() for name in self.headers}
        if "if-none-match" in names or any("checksum" in name or "trailer" in name for name in names):
            self.send_error(400)
            return
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        with closing(HTTPConnection("127.0.0.1", self.server.upstream)) as upstream:
            upstream.request(self.command, self.path, body, dict(self.headers))
            response = upstream.getresponse()
            content = response.read()
        self.send_response(response.status)
        self.send_header("content-length", response.getheader("content-length", len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_HEAD = do_PUT = do_DELETE = forward  # noqa: N815

    def log_message(self, *_):
        pass


@pytest.fixture
def picky_bucket(bucket, s3, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), PickyProxy) as proxy:
        proxy.upstream = s3.port
        threading.Thread(target=proxy.serve_forever, args=[0.01]).start()
        aim_at_s3(monkeypatch, proxy.server_port)
        yield bucket
        proxy.shutdown()


def test_a_server_without_checksums_or_conditional_writes_takes_uploads(picky_bucket, elsewhere):
    publish(open_repository(picky_bucket), "a")
    assert verify(elsewhere().folder("a")).id == "a"


def test_of_contenders_that_claim_at_the_same_moment_one_gets_the_lock(picky_bucket, monkeypatch):
    def write_together(self, name, content, write=Bucket.write):
        if self not in started:
            started.add(self)
            barrier.wait(30)
        write(self, name, content)

    def contend(_):
        with suppress(ReleaseError):
            return held.enter_context(lease.Lease(Bucket(picky_bucket)))

    started = set()
    barrier = threading.Barrier(2)
    monkeypatch.setattr(Bucket, "write", write_together)
    with ExitStack() as held, ThreadPoolExecutor(2) as threads:
        assert list(threads.map(contend, range(2))).count(None) == 1


def test_a_server_whose_listings_lag_is_refused(bucket, monkeypatch):
    monkeypatch.setattr(Bucket, "names", lambda *_: [])
    with pytest.raises(StoreError, match="consistent listings"):
        publish(open_repository(bucket), "a")


def test_a_mistyped_bucket_is_named(bucket):
    for command in (["releases"], ["serve", "--store", f"redis://127.0.0.1:{free_port()}"]):
        assert "no bucket named 'shpo'" in endcap(*command, "--dir", "s3://shpo/endcap", check=False).stderr


def test_a_lapsed_lock_is_taken_over_and_its_holder_changes_nothing_more(bucket, elsewhere, monkeypatch):
    monkeypatch.setattr(lease, "LEASE_SECONDS", -1)
    with (stalled := open_repository(bucket)).locked():
        for name in "ab":
            publish(elsewhere(), name)
        with pytest.raises(ReleaseError, match="taken over"):
            stalled.prune(1)
    assert len(stalled.releases()) == 2


def test_a_release_that_comes_during_an_outage_is_taken_up_after_it(bucket, shop_release, monkeypatch, caplog):
    def publish_the_shop(release_id):
        source = LocalRepository(shop_release).folder(LocalRepository(shop_release).current())
        with data_dir.locked(), data_dir.drafting() as draft:
            shutil.copytree(source, draft, dirs_exist_ok=True)
            data_dir.publish(draft, Manifest.read(source).model_copy(update={"id": release_id}))

    monkeypatch.setattr("endcap.live.reloader.RETRY_SECONDS", 0)
    data_dir, workers = open_repository(bucket), open_repository(bucket)
    publish_the_shop("a")
    releases = Reloader(workers)
    publish_the_shop("b")
    with monkeypatch.context() as patch:
        aim_at_s3(patch, free_port())
        patch.setitem(CLIENT_CONFIG, "retries", {"total_max_attempts": 1})
        patch.setattr(workers, "_bucket", Bucket(bucket))
        for _ in range(2):
            asyncio.run(releases.follow())
    assert releases.current.id == "a"
    assert caplog.text.count("Release a keeps serving") == 1
    asyncio.run(releases.follow())
    assert (releases.current.id, copies(workers)) == ("b", ["b"])


def test_failures_are_named(bucket, monkeypatch):
    with pytest.raises(ReleaseError, match=f"no release in {bucket}"):
        open_repository(bucket).require_current()
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong-secret")
    S3FileSystem.clear_instance_cache()
    with pytest.raises(StoreError, match=f"Can't use {bucket}") as refusal:
        open_repository(bucket).current()
    assert "wrong-secret" not in str(refusal.value)


@pytest.mark.parametrize("location", ["s3://", "s3://key:secret@shop/a", "s3://shop//a", "gs://shop/a"])
def test_a_wrong_location_is_refused(location):
    with pytest.raises(InputError, match="s3://bucket/prefix") as refusal:
        open_repository(location)
    assert "secret" not in str(refusal.value)


@pytest.mark.parametrize("command", [["serve"], ["batch", "--out", "a.csv"]])
def test_the_embedded_store_is_refused(command):
    done = endcap(*command, "--dir", "s3://shop/a", check=False)
    assert "can't be used with S3. Give --store redis://" in done.stderr


def test_without_the_extra_the_install_command_is_given(tmp_path):
    (tmp_path / "s3fs.py").write_text("raise ModuleNotFoundError(name='s3fs')")
    path = os.pathsep.join([str(tmp_path), *sys.path])
    assert "pip install '.[s3]'" in endcap("releases", "--dir", "s3://shop/a", check=False, PYTHONPATH=path).stderr
