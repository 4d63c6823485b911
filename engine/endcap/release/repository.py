"""The folder that holds the releases, and says which one is current."""

import fcntl
import os
import secrets
import shutil
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from endcap.errors import InputError, ReleaseError
from endcap.events.changes import CHANGES, Changes
from endcap.manifest import MANIFEST, Manifest
from endcap.release.checksums import verify, write_checksums


def new_release_id() -> str:
    return f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{secrets.token_hex(2)}"


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    os.fsync(descriptor)
    os.close(descriptor)


class LocalRepository:
    """On a local or shared file system. `S3Repository` overrides what a bucket does otherwise."""

    look_every = 0.0  # the least seconds between a worker's looks at `current`

    def __init__(self, path: Path) -> None:
        self.path = path
        self.store_folder: Path | None = path  # for the embedded store

    def __str__(self) -> str:
        return str(self.path)

    def folder(self, release_id: str) -> Path:
        """Where a release's files can be mapped from."""
        return self.path / "releases" / release_id

    def needs_only(self, release_ids: Collection[str]) -> None:
        """This process is done with the folders of all other releases."""

    def archive(self) -> Path:
        """Where the archive can be read, while `locked`. It is changed with `put`."""
        (folder := self.path / "archive").mkdir(exist_ok=True)
        return folder

    def read(self, name: str) -> bytes:
        return (self.path / name).read_bytes()

    def put(self, file: Path, name: str) -> None:
        """Move a file from within `path` into place, whole and durably."""
        _flush(file)
        _flush(file.replace(self.path / name).parent)

    def current(self) -> str | None:
        with suppress(FileNotFoundError):
            return self.read("current").decode().strip()
        return None

    def require_current(self) -> str:
        if release_id := self.current():
            return release_id
        raise ReleaseError(f"There is no release in {self}. Run `endcap train` first, or set --dir.")

    def manifest(self, release_id: str) -> Manifest:
        return Manifest.of(release_id, lambda: self.read(f"releases/{release_id}/{MANIFEST}"))

    def releases(self) -> list[Manifest]:
        """The readable ones, oldest first."""
        manifests = []
        for release_id in self._ids():
            with suppress(ReleaseError):
                manifests.append(self.manifest(release_id))
        return sorted(manifests, key=lambda manifest: (manifest.created, manifest.id))

    def saved_changes(self) -> Changes:
        """The newest release's, whichever is current, so that a rollback revives no sold-out item or erased user."""
        for manifest in reversed(self.releases()):
            with suppress(OSError, ValueError):
                return Changes.of(self.read(f"releases/{manifest.id}/{CHANGES}"))
        return Changes()

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Held by whatever makes or deletes releases. The system frees it however the process ends."""
        self.path.mkdir(parents=True, exist_ok=True)
        with (self.path / ".lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise ReleaseError(f"Another training is running in {self}.") from None
            for abandoned in self.path.glob("releases/.draft-*"):
                shutil.rmtree(abandoned)
            yield

    @contextmanager
    def drafting(self) -> Iterator[Path]:
        """A hidden folder to write a release in. It is removed unless it gets published."""
        releases = self.path / "releases"
        releases.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".draft-", dir=releases) as scratch:
            draft = Path(scratch, "release")
            draft.mkdir()
            yield draft

    def publish(self, draft: Path, manifest: Manifest) -> None:
        """Move a draft among the releases and, unless it is held back, make it current. It may be sealed already."""
        if manifest.checksums:
            manifest.write(draft)
        else:
            write_checksums(draft, manifest)
        self._add(draft, manifest.id)
        if not manifest.held_back:
            self._point_at(manifest.id)

    def use(self, release_id: str) -> None:
        if release_id not in self._ids():
            raise ReleaseError(f"There is no release {release_id} in {self}. `endcap releases list` shows them.")
        verify(self.folder(release_id))
        self._point_at(release_id)

    def rollback(self) -> str:
        """Go back to the release that was made before the current one, passing over those that were held back."""
        current = self.require_current()
        ids = [manifest.id for manifest in self.releases() if not manifest.held_back or manifest.id == current]
        earlier = ids[: ids.index(current)] if current in ids else ids
        if not earlier:
            raise ReleaseError(f"No release is older than {current}.")
        self.use(earlier[-1])
        return earlier[-1]

    def prune(self, keep: int, spare: Collection[str] = ()) -> None:
        """Delete all but the newest `keep` that went live, the very newest, the current one and `spare`."""
        releases = self.releases()
        live = [manifest for manifest in releases if not manifest.held_back][-keep:]
        kept = {self.current(), *spare, *(manifest.id for manifest in (*live, *releases[-1:]))}
        for manifest in releases:
            if manifest.id not in kept:
                self._delete(manifest.id)

    def _ids(self) -> set[str]:
        return {folder.name for folder in self.path.glob("releases/[!.]*")}

    def _add(self, draft: Path, release_id: str) -> None:
        for path in (*draft.rglob("*"), draft):
            _flush(path)
        _flush(draft.rename(self.folder(release_id)).parent)

    def _delete(self, release_id: str) -> None:
        shutil.rmtree(self.folder(release_id))

    def _point_at(self, release_id: str) -> None:
        pointer = self.path / f".current-{secrets.token_hex(4)}"
        pointer.write_text(release_id + "\n")
        self.put(pointer, "current")


def open_repository(location: str | Path) -> LocalRepository:
    """What `--dir` names."""
    if (text := str(location)).startswith("s3://"):
        from endcap.release.s3.repository import S3Repository

        return S3Repository(text)
    if "://" in text:
        raise InputError("--dir must be a folder, or s3://bucket/prefix.")
    return LocalRepository(Path(location))
