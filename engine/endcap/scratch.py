"""Temporary folders. What goes in them is personal data, so none may outlive its process, even a killed one."""

import fcntl
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

PREFIX = "endcap-scratch-"
# Its input ends when this process does, however that happens.
DELETE_AT_END_OF_INPUT = 'read -r _; rm -rf -- "$0"'


@contextmanager
def scratch_folder(parent: Path | None = None) -> Iterator[Path]:
    """A private folder, hidden inside `parent` if that is given, and otherwise among the system's temporary files.

    A shell in a session of its own deletes it if this process is killed. If both die at once, as in a power cut,
    the next folder that is made in the same place deletes it.
    """
    prefix = f".{PREFIX}" if parent else PREFIX
    parent = parent or Path(tempfile.gettempdir())
    _delete_abandoned(parent, prefix)
    with ExitStack() as stack:
        outer = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix=prefix, dir=parent.resolve())))
        lock = stack.enter_context((outer / "lock").open("w"))
        fcntl.flock(lock, fcntl.LOCK_EX)
        watchdog = stack.enter_context(
            subprocess.Popen(
                ["/bin/sh", "-c", DELETE_AT_END_OF_INPUT, outer],
                stdin=subprocess.PIPE,
                env={"PATH": os.defpath},
                start_new_session=True,
            )
        )
        stack.callback(watchdog.kill)  # a forked child may hold its input open
        folder = outer / "files"
        folder.mkdir()
        yield folder


def _delete_abandoned(parent: Path, prefix: str) -> None:
    """`files` is made only under the lock, so a folder that has it and isn't locked has lost its process."""
    for folder in parent.glob(f"{prefix}*"):
        with suppress(OSError):
            if folder.lstat().st_uid != os.getuid() or not (folder / "files").exists():
                continue
            with (folder / "lock").open("r+") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                shutil.rmtree(folder)
