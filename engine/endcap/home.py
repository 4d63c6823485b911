"""The folder that holds the releases, and says which one is current."""

import fcntl
import hashlib
import os
import secrets
import shutil
import time
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from xxhash import xxh3_128

from endcap.changes import CHANGES, Changes
from endcap.errors import ReleaseError
from endcap.manifest import MANIFEST, Manifest


def new_release_id() -> str:
    return f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{secrets.token_hex(2)}"


def checksum(path: Path) -> str | None:
    """It guards against damage, not forgery. SHA-256 would take seconds of a large release's start."""
    with suppress(FileNotFoundError, IsADirectoryError), path.open("rb") as file:
        return hashlib.file_digest(file, xxh3_128).hexdigest()  # type: ignore[arg-type]
    return None


def _checksums(folder: Path, names: Collection[str]) -> dict[str, str | None]:
    with ThreadPoolExecutor(4) as threads:
        return dict(zip(names, threads.map(checksum, map(folder.joinpath, names)), strict=True))


def verified(folder: Path) -> Manifest:
    manifest = Manifest.read(folder)
    for name, found in _checksums(folder, manifest.checksums).items():
        if found != manifest.checksums[name]:
            raise ReleaseError(f"Release {folder.name} is damaged: {name} is missing or has changed.")
    return manifest


def seal(folder: Path, manifest: Manifest) -> None:
    """Write the manifest, with a checksum of every other file."""
    names = {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()} - {MANIFEST}
    sealed = manifest.model_copy(update={"checksums": _checksums(folder, sorted(names))})
    (folder / MANIFEST).write_text(sealed.model_dump_json(), "utf-8")


def flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    os.fsync(descriptor)
    os.close(descriptor)


@dataclass(frozen=True)
class Home:
    path: Path

    def folder(self, release_id: str) -> Path:
        return self.path / "releases" / release_id

    def current(self) -> str | None:
        with suppress(FileNotFoundError):
            return (self.path / "current").read_text().strip()
        return None

    def require_current(self) -> str:
        if release_id := self.current():
            return release_id
        raise ReleaseError(f"There is no release in {self.path}. Run `endcap train` first, or set --dir.")

    def releases(self) -> list[Manifest]:
        """The readable ones, oldest first."""
        manifests = []
        for folder in self.path.glob("releases/[!.]*"):
            with suppress(ReleaseError):
                manifests.append(Manifest.read(folder))
        return sorted(manifests, key=lambda manifest: manifest.created)

    def carried_changes(self) -> Changes:
        """The newest release's, whichever is current, so that a rollback revives no sold-out item or erased user."""
        for manifest in reversed(self.releases()):
            with suppress(OSError, ValueError):
                return Changes.read(self.folder(manifest.id) / CHANGES)
        return Changes()

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Held by whatever makes or deletes releases. The system frees it however the process ends."""
        self.path.mkdir(parents=True, exist_ok=True)
        with (self.path / ".lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise ReleaseError(f"Another training is running in {self.path}.") from None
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
        """Move a draft among the releases and, unless it is held back, make it current."""
        seal(draft, manifest)
        for path in (*draft.rglob("*"), draft):
            flush(path)
        flush(draft.rename(self.folder(manifest.id)).parent)
        if not manifest.held_back:
            self._point_at(manifest.id)

    def use(self, release_id: str) -> None:
        if release_id not in {folder.name for folder in self.path.glob("releases/[!.]*")}:
            raise ReleaseError(f"There is no release {release_id} in {self.path}. `endcap releases list` shows them.")
        verified(self.folder(release_id))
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
                shutil.rmtree(self.folder(manifest.id))

    def _point_at(self, release_id: str) -> None:
        pointer = self.path / f".current-{secrets.token_hex(4)}"
        pointer.write_text(release_id + "\n")
        flush(pointer)
        pointer.replace(self.path / "current")
