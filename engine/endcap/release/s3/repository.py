"""A `ReleaseRepository` in a bucket."""

import os
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from xxhash import xxh3_64_hexdigest

from endcap.errors import ReleaseError
from endcap.manifest import MANIFEST
from endcap.release.repository import CURRENT, ReleaseRepository, host_lock
from endcap.release.s3.bucket import Bucket
from endcap.release.s3.copies import Copies
from endcap.release.s3.lease import Lease

# A worker that is told to stop waits for its last look at `current`.
CURRENT_TIMEOUT = 5


class S3Repository(ReleaseRepository):
    """A bucket can't rename a folder, so a release is there once its manifest is: written last, and deleted first.

    `path` is this host's cache, which is laid out as the bucket is.
    """

    poll_seconds = 1.0

    def __init__(self, url: str) -> None:
        self._bucket = Bucket(url)
        caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "endcap")
        self.path = caches / xxh3_64_hexdigest(self._bucket.url.encode())
        self.path.mkdir(0o700, parents=True, exist_ok=True)
        self.store_folder = None
        self._copies = Copies(self.path / "releases")
        self._lease: Lease | None = None

    def __str__(self) -> str:
        return self._bucket.url

    def read(self, name: str) -> bytes:
        return self._bucket.read(name, CURRENT_TIMEOUT if name == CURRENT else None)

    def put(self, file: Path, name: str) -> None:
        self._check_lease()
        self._bucket.upload(file, name)
        file.replace(self.path / name)

    def delete(self, name: str) -> None:
        self._check_lease()
        self._bucket.delete(name)
        (self.path / name).unlink(missing_ok=True)

    @contextmanager
    def locked(self) -> Iterator[None]:
        with host_lock(self.path, str(self)), Lease(self._bucket) as self._lease:
            try:
                shutil.rmtree(self.path / "archive", ignore_errors=True)
                begun = {name.partition("/")[0] for name in self._bucket.names("releases")}
                for abandoned in begun - self._release_ids():
                    self._delete_release(abandoned)
                yield
            finally:
                self._lease = None
                shutil.rmtree(self.path / "archive", ignore_errors=True)

    def archive(self) -> Path:
        """Fetched anew for each training, so that no host keeps events that another has erased."""
        folder = self.path / "archive"
        folder.mkdir(exist_ok=True)
        self._bucket.download("archive", folder)
        return folder

    def folder(self, release_id: str) -> Path:
        if "/" in release_id or release_id.startswith("."):
            raise ReleaseError(f"There is no release {release_id} in {self}.")
        return self._copies.hold(release_id, lambda copy: self._bucket.download(f"releases/{release_id}", copy))

    def needs_only(self, release_ids: Collection[str]) -> None:
        self._copies.hold_only(release_ids)

    def _check_lease(self) -> None:
        if self._lease:
            self._lease.check()

    def _release_ids(self) -> set[str]:
        names = (name.partition("/") for name in self._bucket.names("releases"))
        return {release_id for release_id, _, rest in names if rest == MANIFEST}

    def _add_release(self, draft: Path, release_id: str) -> None:
        for file in draft.rglob("*"):
            if file.is_file() and file != draft / MANIFEST:
                self._bucket.upload(file, f"releases/{release_id}/{file.relative_to(draft).as_posix()}")
        self._check_lease()
        self._bucket.upload(draft / MANIFEST, f"releases/{release_id}/{MANIFEST}")
        self._copies.hold(release_id, draft.rename)
        self._copies.hold_only([release_id])

    def _delete_release(self, release_id: str) -> None:
        self._check_lease()
        names = self._bucket.names(f"releases/{release_id}")
        for name in sorted(names, key=lambda name: name != MANIFEST):
            self._bucket.delete(f"releases/{release_id}/{name}")
