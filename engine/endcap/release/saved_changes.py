"""The changes and erasures that a release carries, so that neither a rollback nor an emptied store loses them.

`changes.json` has those that still hold. `obsolete-changes.json` has those that the release's training dropped, which
only a reader of an earlier release needs. Each line of these files is a JSON array of rows.
"""

import logging
from collections.abc import Iterable, Iterator
from contextlib import suppress
from io import BytesIO
from itertools import chain
from pathlib import Path

import orjson

from endcap.batches import batched
from endcap.catalogue.confirmations import Confirmation, confirmed_changes
from endcap.catalogue.files import CATALOGUE, SavedCatalogue
from endcap.errors import EndcapError, ReleaseError
from endcap.events.changes import CONFIRMED, ERASED, Change, Changes, as_change
from endcap.events.erasure import Erasures
from endcap.manifest import Manifest
from endcap.release.checksums import verify, verify_content
from endcap.release.repository import ReleaseRepository

log = logging.getLogger("endcap")

KEPT = "changes.json"
OBSOLETE = "obsolete-changes.json"


def write_changes(path: Path, changes: Iterable[Change]) -> None:
    """In short lines, since parsing one holds up the event loop."""
    with path.open("wb") as file:
        for batch in list(batched(changes)) or [[]]:
            file.write(orjson.dumps(batch, default=list, option=orjson.OPT_APPEND_NEWLINE))


def _parse(content: bytes, release_id: str) -> Iterator[Change]:
    for line in BytesIO(content):
        for change in map(as_change, orjson.loads(line)):
            if change.field == CONFIRMED and not Confirmation.of(change).release_ids:
                confirmation = Confirmation.of(change)._replace(release_ids=[release_id])
                yield confirmation.row(change.version, change.time)
            else:
                yield change


def read_erasures(folder: Path) -> Erasures:
    """Those that the release's training knew of."""
    changes = Changes()
    changes.merge(change for change in _parse((folder / KEPT).read_bytes(), folder.name) if change.field == ERASED)
    return changes.erasures


def _read(repository: ReleaseRepository, manifest: Manifest, name: str) -> Iterator[Change]:
    """The file is read at once, and parsed as the rows are taken."""
    content = repository.read_release_file(manifest.id, name)
    verify_content(manifest, name, content)
    return _parse(content, manifest.id)


def newest_changes(repository: ReleaseRepository) -> Iterator[Change]:
    """The newest release's, whichever is current, so that a rollback revives no sold-out item or erased user."""
    for manifest in reversed(repository.releases()):
        with suppress(OSError, ReleaseError):
            return _read(repository, manifest, KEPT)
    return iter(())


def obsolete_changes(repository: ReleaseRepository, after: float, until: float = float("inf")) -> Iterator[Change]:
    """Those that were dropped by the releases that were created in this time."""
    files = []
    for manifest in repository.releases():
        if after < manifest.created <= until and OBSOLETE in manifest.checksums:
            with suppress(OSError, ReleaseError):
                files.append(_read(repository, manifest, OBSOLETE))
    return chain.from_iterable(files)


def saved_changes(repository: ReleaseRepository, release: Manifest | None) -> Iterator[Change]:
    """All the saved changes that bear on a release."""
    restored = obsolete_changes(repository, after=release.created) if release else ()
    return chain(newest_changes(repository), restored)


class ConfirmedValues:
    """Reads the values of some confirmations from the releases that they name. Making one may wait for S3."""

    def __init__(self, repository: ReleaseRepository, rows: Iterable[Change]) -> None:
        self._catalogues: dict[str, SavedCatalogue] = {}
        for release_ids in {tuple(Confirmation.of(row).release_ids) for row in rows}:
            for release_id in release_ids:
                with suppress(EndcapError, OSError):
                    folder = repository.folder(release_id)
                    self._catalogues[release_id] = SavedCatalogue(folder, verify(folder, CATALOGUE).attributes)
                    break
            else:
                log.warning(
                    "Items were sent with the values that they had in release %s, which can't be read. "
                    "Where the served release has other values, those hold until the items are sent again.",
                    release_ids[0],
                )

    def changes(self, row: Change, known: Changes) -> Iterator[Change]:
        for release_id in Confirmation.of(row).release_ids:
            if release_id in self._catalogues:
                return confirmed_changes(row, self._catalogues[release_id], known)
        return iter(())
