"""A release's manifest has a checksum of each file, and they are verified before it is used."""

import hashlib
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from xxhash import xxh3_128

from endcap.errors import ReleaseError
from endcap.manifest import MANIFEST, Manifest


def _checksum(path: Path) -> str | None:
    """It guards against damage, not forgery. SHA-256 would take seconds of a large release's start."""
    with suppress(FileNotFoundError, IsADirectoryError), path.open("rb") as file:
        return hashlib.file_digest(file, xxh3_128).hexdigest()
    return None


def _checksums(folder: Path, names: Collection[str]) -> dict[str, str | None]:
    with ThreadPoolExecutor(4) as threads:
        return dict(zip(names, threads.map(_checksum, map(folder.joinpath, names)), strict=True))


def _require_match(release_id: str, name: str, found: str | None, expected: str | None) -> None:
    if found != expected:
        raise ReleaseError(f"Release {release_id} is damaged: {name} is missing or has changed.")


def verify(folder: Path, prefix: str = "") -> Manifest:
    """Check every file whose name starts with the prefix."""
    manifest = Manifest.read(folder)
    names = [name for name in manifest.checksums if name.startswith(prefix)]
    for name, found in _checksums(folder, names).items():
        _require_match(folder.name, name, found, manifest.checksums[name])
    return manifest


def verify_content(manifest: Manifest, name: str, content: bytes) -> None:
    _require_match(manifest.id, name, xxh3_128(content).hexdigest(), manifest.checksums.get(name))


def write_checksums(folder: Path, manifest: Manifest) -> Manifest:
    """Write the manifest, with a checksum of every other file."""
    names = {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()} - {MANIFEST}
    with_checksums = manifest.model_copy(update={"checksums": _checksums(folder, sorted(names))})
    with_checksums.write(folder)
    return with_checksums
