import socket
import subprocess
import sys
from pathlib import Path

RUN = Path(__file__).parents[2] / "loadtests/run.py"


def test_the_run_fails_when_replies_are_a_200_but_wrong(shop_release):
    with socket.socket() as dead_store:
        dead_store.bind(("127.0.0.1", 0))  # held, so that it is ours, but not listening
        store = f"redis://127.0.0.1:{dead_store.getsockname()[1]}"
        command = [sys.executable, RUN, "--dir", shop_release, "--store", store, "--users", "2", "--run-time", "1s"]
        done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 1
    assert "CHECK /trending reaches the store" in done.stdout + done.stderr
