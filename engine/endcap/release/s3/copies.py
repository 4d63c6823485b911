"""The copies of releases that the processes of one host share, to memory-map."""

import fcntl
import os
import shutil
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from endcap.errors import ReleaseError
from endcap.release.checksums import verify


@contextmanager
def _locked(folder: Path, operation: int) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, operation)
        yield
    finally:
        os.close(descriptor)


class Copies:
    """A process has a shared lock on each copy that it uses. Whoever finds a copy that nobody holds deletes it."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        self._folder = folder
        self._held: dict[str, ExitStack] = {}  # closing or dropping one frees its lock

    def hold(self, release_id: str, fetch: Callable[[Path], object]) -> Path:
        """A verified copy. If the host has none, one process calls `fetch` to make it while the others wait."""
        copy = self._folder / release_id
        if release_id in self._held:
            return copy
        with _locked(self._folder, fcntl.LOCK_EX):
            try:
                verify(copy)
            except ReleaseError:
                self._replace(copy, fetch)
            self._held.setdefault(release_id, ExitStack()).enter_context(_locked(copy, fcntl.LOCK_SH))
        return copy

    def hold_only(self, release_ids: Collection[str]) -> None:
        with _locked(self._folder, fcntl.LOCK_EX):
            for release_id in self._held.keys() - release_ids:
                self._held.pop(release_id).close()
            self._prune()

    def _replace(self, copy: Path, fetch: Callable[[Path], object]) -> None:
        self._prune()
        draft = self._folder / ".fetching" / copy.name
        draft.parent.mkdir()
        try:
            fetch(draft)
            verify(draft)
            shutil.rmtree(copy, ignore_errors=True)
            draft.rename(copy)
        finally:
            shutil.rmtree(draft.parent)

    def _prune(self) -> None:
        for copy in [*self._folder.glob("[!.]*"), *self._folder.glob(".fetching")]:
            with suppress(BlockingIOError), _locked(copy, fcntl.LOCK_EX | fcntl.LOCK_NB):
                shutil.rmtree(copy)
