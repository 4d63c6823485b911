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
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
import redis

from endcap.errors import EndcapError
from endcap.release.repository import LocalRepository
from endcap.vocabulary import Vocabulary

HOST = "127.0.0.1"
ENDCAP = [sys.executable, "-m", "endcap_cli"]
MAX_CUSTOMERS = 10_000


def copy_release(repository: LocalRepository, copy: LocalRepository) -> Path:
    """Also list some of its users, in the file that is returned."""
    release = repository.require_current()
    folder = shutil.copytree(repository.folder(release), copy.folder(release))
    copy.use(release)
    users = Vocabulary(folder / "history" / "users")
    customers = copy.path / "customers.txt"
    step = len(users) // MAX_CUSTOMERS + 1
    customers.write_text("\n".join(map(users.text, range(0, len(users), step))), "utf-8")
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
    repository: LocalRepository, every: str, store: str, server: psutil.Process, environment: dict[str, str]
) -> Iterator[None]:
    """Train the cheap models again and again, and after each round print the memory of the service and of Redis."""

    def report() -> None:
        for line in trainer.stdout or ():
            megabytes = sum(process.memory_info().rss for process in (server, *server.children())) / 1e6
            text = f"Release {json.loads(line)['id']}: service {megabytes:.0f} MB"
            if store:
                text += f", Redis {redis.from_url(store).info('memory')['used_memory'] / 1e6:.1f} MB"
            print(text, flush=True)

    train = ["train", "--dir", ".", "--store", store, "--every", every, "--keep", "2", "--force", "--json"]
    command = [*ENDCAP, *train, "--models", "neighbours,ex3", "--budget", "3s"]
    with subprocess.Popen(command, cwd=repository.path, env=environment, stdout=subprocess.PIPE) as trainer:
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
    options, for_locust = parser.parse_known_args()
    with socket.create_server((HOST, 0)) as probe:
        port = probe.getsockname()[1]
    # Settings meant for a real service, its store above all, must not reach this one.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("ENDCAP_")}
    with TemporaryDirectory() as scratch:
        copy = LocalRepository(Path(scratch))
        customers = copy_release(LocalRepository(options.dir), copy)
        serve = ["serve", "--dir", scratch, "--port", str(port), "--store", options.store, "--workers", options.workers]
        serve += ["--session-life", options.session_life]
        locust = [
            *["--locustfile", str(Path(__file__).with_name("locustfile.py")), "--customers", str(customers)],
            *["--headless", "--only-summary", "--users", "50", "--spawn-rate", "50", "--run-time", "30s"],
            *["--stop-timeout", "10", *for_locust, "--host", f"http://{HOST}:{port}"],
        ]
        with ExitStack() as stack:
            server = stack.enter_context(subprocess.Popen([*ENDCAP, *serve], cwd=scratch, env=environment))
            stack.callback(server.terminate)
            wait_for(server, port)
            if options.retrain_every:
                measured = psutil.Process(server.pid)
                stack.enter_context(retraining(copy, options.retrain_every, options.store, measured, environment))
            return subprocess.call([sys.executable, "-m", "locust", *locust], env=environment)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except EndcapError as error:
        sys.exit(f"Error: {error}")
