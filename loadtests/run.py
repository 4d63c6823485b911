"""Serve a throwaway copy of a release on 127.0.0.1 and send the shoppers to it. Any failure gives a non-zero exit."""

import argparse
import json
import os
import shutil
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
import redis

from endcap.errors import EndcapError
from endcap.release.repository import LocalRepository
from endcap.vocabulary import Vocabulary

HOST = "127.0.0.1"
ENDCAP = [sys.executable, "-m", "endcap_cli"]
CUSTOMERS = 10_000


def copy_release(data_dir: LocalRepository, copy: LocalRepository) -> Path:
    """Also list some of its users, in the file that is returned."""
    release = data_dir.require_current()
    folder = shutil.copytree(data_dir.folder(release), copy.folder(release))
    copy.use(release)
    users = Vocabulary(folder / "history" / "users")
    customers = copy.path / "customers.txt"
    customers.write_text("\n".join(map(users.text, range(0, len(users), len(users) // CUSTOMERS + 1))), "utf-8")
    return customers


def wait_for(server: subprocess.Popen[bytes], port: int) -> None:
    while server.poll() is None:
        with socket.socket() as probe:
            if probe.connect_ex((HOST, port)) == 0:
                return
        time.sleep(0.1)
    sys.exit("The service didn't start.")


@contextmanager
def retraining(
    data_dir: LocalRepository, every: str, store: str, server: psutil.Process, environment: dict[str, str]
) -> Iterator[None]:
    """Train the cheap models again and again, and after each round print the memory of the service and of Redis."""

    def report() -> None:
        for line in trainer.stdout or ():
            megabytes = sum(process.memory_info().rss for process in (server, *server.children())) / 1e6
            held = f", Redis {redis.from_url(store).info('memory')['used_memory'] / 1e6:.1f} MB" if store else ""
            print(f"Release {json.loads(line)['id']}: service {megabytes:.0f} MB{held}", flush=True)

    train = ["train", "--dir", ".", "--store", store, "--every", every, "--keep", "2", "--force", "--json"]
    command = [*ENDCAP, *train, "--models", "neighbours,ex3", "--budget", "3s"]
    with subprocess.Popen(command, cwd=data_dir.path, env=environment, stdout=subprocess.PIPE) as trainer:
        threading.Thread(target=report, daemon=True).start()
        try:
            yield
        finally:
            trainer.terminate()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to Locust.", allow_abbrev=False)
    parser.add_argument("--dir", type=Path, required=True, help="holds the release, and isn't changed")
    parser.add_argument("--store", default="", help="a Redis that may be written to; the default is a new SQLite file")
    parser.add_argument("--workers", default="1")
    parser.add_argument("--session-life", default="24h")
    parser.add_argument("--retrain-every", metavar="60s", help="retrain on the shoppers' events, and swap releases")
    given, for_locust = parser.parse_known_args()
    with socket.create_server((HOST, 0)) as probe:
        port = probe.getsockname()[1]
    # Settings meant for a real service, its store above all, must not reach this one.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("ENDCAP_")}
    with TemporaryDirectory() as scratch:
        customers = copy_release(LocalRepository(given.dir), LocalRepository(Path(scratch)))
        serve = ["serve", "--dir", scratch, "--port", str(port), "--store", given.store, "--workers", given.workers]
        serve += ["--session-life", given.session_life]
        locust = [
            *["--locustfile", str(Path(__file__).with_name("locustfile.py")), "--customers", str(customers)],
            *["--headless", "--only-summary", "--users", "50", "--spawn-rate", "50", "--run-time", "30s"],
            *["--stop-timeout", "10", *for_locust, "--host", f"http://{HOST}:{port}"],
        ]
        with subprocess.Popen([*ENDCAP, *serve], cwd=scratch, env=environment) as server:
            try:
                wait_for(server, port)
                soak = (
                    LocalRepository(Path(scratch)),
                    given.retrain_every,
                    given.store,
                    psutil.Process(server.pid),
                    environment,
                )
                with retraining(*soak) if given.retrain_every else nullcontext():
                    return subprocess.call([sys.executable, "-m", "locust", *locust], env=environment)
            finally:
                server.terminate()


if __name__ == "__main__":
    try:
        sys.exit(main())
    except EndcapError as error:
        sys.exit(f"Error: {error}")
