import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import psutil

from endcap.scratch import scratch_folder
from harness import eventually

HOLD_A_COPY = """
import sys
from pathlib import Path
from endcap.scratch import scratch_folder
with scratch_folder(Path(sys.argv[1])) as folder:
    (folder / "events.csv").write_text("ann,tent")
    print(folder / "events.csv", flush=True)
    sys.stdin.read()
"""


@contextmanager
def holding_a_copy(parent):
    command = [sys.executable, "-c", HOLD_A_COPY, parent]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True) as process:
        yield process, Path(process.stdout.readline().decode().strip())


def test_a_killed_process_leaves_no_copy(tmp_path):
    with holding_a_copy(tmp_path) as (process, copy):
        assert copy.exists()
        os.killpg(process.pid, signal.SIGKILL)
    eventually(lambda: not list(tmp_path.iterdir()))


def test_the_next_run_deletes_what_a_power_cut_left_and_nothing_that_is_in_use(tmp_path):
    with holding_a_copy(tmp_path) as (process, copy):
        with scratch_folder(tmp_path):
            assert copy.exists()
        (watchdog,) = psutil.Process(process.pid).children()
        watchdog.kill()
        process.kill()
    assert copy.exists()
    with scratch_folder(tmp_path) as folder:
        assert not copy.exists()
        assert folder.parent.stat().st_mode & 0o777 == 0o700
    assert not list(tmp_path.iterdir())
