"""Swapping, refusing and pruning releases."""

import json
import resource
import shutil
import signal
import subprocess

import psutil
import pytest
import redis

import shop
from endcap.errors import ReleaseError
from endcap.manifest import Manifest
from endcap.release.repository import LocalRepository
from endcap_training.config import TrainConfig
from endcap_training.jobs.train import train
from endcap_training.retraining.previous_data import released_dataset
from harness import ENDCAP, endcap, environment, eventually, serving, traffic


def copied(data_dir, name, damage=None):
    """A copy of the current release under another id, made current without being checked."""
    repository = LocalRepository(data_dir)
    folder = shutil.copytree(repository.folder(repository.current()), repository.folder(name))
    manifest = Manifest.read(folder)
    (folder / "manifest.json").write_text(
        manifest.model_copy(update={"id": name, "created": manifest.created + 1}).model_dump_json()
    )
    if damage:
        damage(folder)
    (data_dir / "next").write_text(name)
    (data_dir / "next").replace(data_dir / "current")
    return name


def truncate_an_array(folder):
    path = folder / "sources/lightgcn/items.npy"
    path.write_bytes(path.read_bytes()[:100])


def mix_id_tables(folder):
    shutil.copytree(folder / "history/users", folder / "catalogue/0/texts", dirs_exist_ok=True)


def raise_the_format(folder):
    path = folder / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 99}))


def test_a_damaged_or_newer_release_is_refused_while_the_old_one_serves(data_dir, tmp_path):
    good = LocalRepository(data_dir).current()
    with (tmp_path / "log").open("w") as log, serving(data_dir, stderr=log) as client:
        for damage, message in [
            (truncate_an_array, "items.npy"),
            (mix_id_tables, "catalogue/0"),
            (raise_the_format, "format 99"),
        ]:
            bad = copied(data_dir, damage.__name__, damage)
            eventually(lambda message=message: message in (tmp_path / "log").read_text())
            assert client.ok("GET", "/recommend/coffee3")["release"] == good
            with pytest.raises(ReleaseError, match=message):
                LocalRepository(data_dir).use(bad)
            LocalRepository(data_dir).use(good)
        client.await_release(copied(data_dir, "sound"))


def test_the_newest_whole_release_is_served_if_the_current_one_is_damaged_at_the_start(data_dir, tmp_path):
    copied(data_dir, "whole")
    copied(data_dir, "also-damaged", truncate_an_array)
    copied(data_dir, "damaged")
    with (tmp_path / "log").open("w") as log, serving(data_dir, stderr=log) as client:
        assert client.ok("GET", "/recommend/coffee3")["release"] == "whole"
        assert "Release whole is served in its place" in (tmp_path / "log").read_text()
        listing = client.ok("GET", "/releases")
        assert (listing["current"], listing["serving"]) == ("damaged", "whole")
        assert "items.npy" in listing["refused"]
        client.ok("PUT", "/release", {"release": "whole"})
        assert client.ok("GET", "/releases")["refused"] is None


def test_a_release_whose_files_come_after_its_name_is_served_once_it_is_whole(data_dir, tmp_path):
    def hold_back(folder):
        (folder / "sources").rename(tmp_path / "sources")

    with (tmp_path / "log").open("w") as log, serving(data_dir, stderr=log) as client:
        late = copied(data_dir, "late", hold_back)
        eventually(lambda: "damaged" in (tmp_path / "log").read_text())
        (tmp_path / "sources").rename(LocalRepository(data_dir).folder(late) / "sources")
        client.await_release(late)


def test_workers_swap_under_load_and_memory_levels_off(data_dir, redis_url):
    """Twenty swaps and ten thousand sessions."""

    def ask(client, number):
        return client.ok("GET", f"/recommend/coffee{number % 60}")["release"]

    sizes = []
    with (
        serving(data_dir, "--store", redis_url, "--session-life", "0.2s") as client,
        redis.from_url(redis_url) as store,
        traffic(client, ask, threads=1) as releases,
    ):
        trainer = LocalRepository(shutil.copytree(data_dir, data_dir.with_name("trainer")))
        for swap in range(20):
            client.record(*({"session_id": f"{swap}-{n}", "item_id": "hit-0"} for n in range(500)))
            client.await_release(copied(data_dir, f"swap-{swap}"))
            if swap in (4, 19):
                config = TrainConfig(["popular"])
                train(trainer, released_dataset(trainer), config, store_url=redis_url, force=True, own_store=True)
                eventually(lambda: not store.keys("*history*"))
                sizes.append(
                    (psutil.Process(client.process.pid).memory_info().rss, store.info("memory")["used_memory_dataset"])
                )
        mapped = {region.path for region in psutil.Process(client.process.pid).memory_maps() if "/swap-" in region.path}
    assert len(set(releases)) >= 15
    assert all("/swap-19/" in path for path in mapped)
    (worker_early, redis_early), (worker_late, redis_late) = sizes
    assert worker_late < worker_early + 25e6
    assert redis_late < redis_early + 0.5e6


def test_list_use_rollback_and_prune(data_dir):
    def listed(*arguments):
        rows = json.loads(endcap("releases", *arguments, "--dir", data_dir, "--json", cwd=data_dir).stdout)
        return " ".join("*" * row["current"] + row["id"].replace(first, "a") for row in rows)

    first = LocalRepository(data_dir).current()
    for name in "bcde":
        copied(data_dir, name)
    assert listed("list") == "a b c d *e"
    assert listed("rollback") == "a b c *d e"
    assert listed("use", first) == "*a b c d e"
    assert "No release is older" in endcap("releases", "rollback", "--dir", data_dir, check=False).stderr
    assert "no release ../.." in endcap("releases", "use", "../..", "--dir", data_dir, check=False).stderr
    (data_dir / "endcap.toml").write_text("[experiments.x]\nold = {release = 'c'}\nnew = {}")
    assert listed("prune", "--keep", 1) == "*a c e"


def test_a_rollback_goes_to_a_promoted_release_and_past_one_that_was_rolled_back_from(tmp_path, shop_release):
    def publish(name, held_back=None):
        update = {"id": name, "created": ord(name), "held_back": held_back, "checksums": {}}
        with repository.drafting() as draft:
            repository.publish(draft, manifest.model_copy(update=update))

    manifest = LocalRepository(shop_release).current_manifest()
    repository = LocalRepository(tmp_path)
    publish("a")
    publish("b", held_back="It lost to bestsellers.")
    repository.use("b")
    publish("c")
    repository.prune(2)
    assert repository.rollback() == "b"
    publish("d")
    assert repository.rollback() == "b"


def training(data_dir, *arguments, **options):
    command = [ENDCAP, "train", "--dir", data_dir, *arguments]
    return subprocess.Popen(
        command, env=environment(), text=True, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options
    )


def test_a_killed_training_leaves_nothing_and_two_never_collide(data_dir):
    before = LocalRepository(data_dir).current()
    with training(data_dir) as doomed:
        eventually(lambda: list(data_dir.glob("releases/.*/files/release")))
        doomed.send_signal(signal.SIGSTOP)
        with pytest.raises(ReleaseError, match="Another training is running"):
            shop.retrained(data_dir, None)
        doomed.kill()
    assert (
        [manifest.id for manifest in LocalRepository(data_dir).releases()]
        == [before]
        == [LocalRepository(data_dir).current()]
    )
    eventually(lambda: [path.name for path in (data_dir / "releases").iterdir()] == [before])
    after = shop.retrained(data_dir, None)
    assert {path.name for path in (data_dir / "releases").iterdir()} == {before, after}


def test_a_full_disk_stops_a_training_with_a_message(data_dir):
    before = LocalRepository(data_dir).current()
    with training(
        data_dir, "--models", "popular", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100_000,) * 2)
    ) as process:
        _, errors = process.communicate()
    assert process.returncode == 1
    assert errors.splitlines()[-1].startswith("Error:")
    assert [path.name for path in (data_dir / "releases").iterdir()] == [before]


def test_every_repeats_the_training_and_prunes(data_dir):
    with training(data_dir, "--models", "popular", "--every", "0.1s", "--keep", "2", "--json") as process:
        made = [json.loads(process.stdout.readline())["id"] for _ in range(3)]
        process.terminate()
    left = {path.name for path in (data_dir / "releases").iterdir()}
    assert len(set(made)) == 3
    assert made[0] not in left
    assert not any(name.startswith(".") for name in left)
