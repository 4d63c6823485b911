import json
import shlex
import signal
import subprocess

import pytest
from s3fs import S3FileSystem

from endcap.release.repository import LocalRepository
from endcap_cli.main import app
from harness import ENDCAP, endcap, environment, eventually


def test_every_reads_a_remote_file_afresh_and_outlasts_its_absence(bucket, tmp_path):
    def users():
        current = repository.current()
        return current and repository.manifest(current).summary["users"]

    repository, log = LocalRepository(tmp_path / "home"), tmp_path / "log"
    command = [ENDCAP, "train", f"{bucket}/events.csv", "--dir", "home", "--models", "popular", "--every", "0.3s"]
    with log.open("w") as file, subprocess.Popen(command, cwd=tmp_path, env=environment(), stderr=file) as process:
        try:
            eventually(lambda: f"Error: There is no data file at {bucket}/events.csv." in log.read_text())
            S3FileSystem().pipe_file(f"{bucket}/events.csv", b"user_id,item_id\n1,a\n")
            eventually(lambda: users() == 1)
            S3FileSystem().pipe_file(f"{bucket}/events.csv", b"user_id,item_id\n1,a\n2,b\n")
            eventually(lambda: users() == 2)
        finally:
            process.terminate()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_every_stops_at_a_signal_that_a_query_turns_into_an_error(number, tmp_path, monkeypatch):
    rounds = []

    def interrupted_training(*_, **__):
        rounds.append(number)
        if len(rounds) > 1:
            pytest.fail("It went on to another round.")
        try:
            signal.raise_signal(number)
        except BaseException:
            raise RuntimeError("Query interrupted") from None  # as DuckDB does

    monkeypatch.setattr("endcap.train", interrupted_training)
    handlers = {each: signal.getsignal(each) for each in (signal.SIGTERM, signal.SIGINT)}
    try:
        with pytest.raises(SystemExit) as stopped:
            app(["train", "--dir", str(tmp_path), "--every", "0.01s"])
    finally:
        for each, handler in handlers.items():
            signal.signal(each, handler)
    assert stopped.value.code == 128 + number


def test_batch_writes_the_same_file_to_s3(bucket, data_dir, tmp_path):
    for out in (tmp_path / "lists.csv", f"{bucket}/lists.csv"):
        endcap("batch", "--dir", data_dir, "--model", "popular", "--out", out)
    assert S3FileSystem().cat_file(f"{bucket}/lists.csv") == (tmp_path / "lists.csv").read_bytes()


def test_a_refusal_speaks_of_options_and_its_query_joins_the_files(tmp_path):
    (tmp_path / "orders.csv").write_text("order_id,user_id\n1,ann\n2,bob\n")
    (tmp_path / "lines.csv").write_text("order_id,product_id\n1,a\n1,b\n2,a\n")
    refusal = endcap("check", "orders.csv", "lines.csv", cwd=tmp_path, check=False).stderr
    advice = shlex.split(refusal[refusal.index("--sql") :])[:2]
    summary = json.loads(endcap("check", "orders.csv", "lines.csv", *advice, "--json", cwd=tmp_path).stdout)
    assert (summary["events"], summary["users"], summary["orders"]) == (3, 2, 2)


def test_the_settings_file_cannot_take_a_store(tmp_path):
    (tmp_path / "endcap.toml").write_text("own-store = true")
    assert "only on the command line" in endcap("train", cwd=tmp_path, check=False).stderr
