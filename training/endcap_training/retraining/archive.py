"""The live events that have been moved out of the store, as Parquet files beside the releases.

Each training adds a batch, which is numbered by its time in nanoseconds. A file is named `BATCH-CHECKSUM.parquet`,
after the last batch in it. An event can be there twice, as when a training died before it had trimmed the log.
"""

import hashlib
import re
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import duckdb
import orjson
from xxhash import xxh3_64

from endcap.errors import StoreError
from endcap.events.erasure import Erasures
from endcap.events.event import MAX_SECONDS_AHEAD, SESSION_PREFIX, USER_PREFIX, Event, session_actor, user_actor
from endcap.manifest import Manifest
from endcap.release.repository import ReleaseRepository
from endcap.scratch import scratch_folder
from endcap.stores.base import PAGE, LogEnd, Offsets, Store
from endcap_training.data.database import Database, open_database

TEXTS = ["key", "item_id", "event_type", "user_id", "session_id", "event_id", "request_id", "order_id"]
NUMBERS = ["timestamp", "received_at", "rating", "quantity", "price", "public"]
COLUMNS = dict.fromkeys(TEXTS, "VARCHAR") | dict.fromkeys(NUMBERS, "DOUBLE") | {"batch": "BIGINT"}
FILE_NAME = re.compile(r"\d{20}-(?P<checksum>[0-9a-f]{16})\.parquet")
EVICTED = "relieved"  # the file that names the last batch whose events have left the store's histories
MAX_FILES = 10  # before they are merged into one

ACTOR = f"coalesce('{USER_PREFIX}' || user_id, '{SESSION_PREFIX}' || session_id)"
EVENT_FIELDS = "timestamp, key, item_id, event_type, user_id, session_id, event_id, order_id"

# Only a server whose clock was wrong can have dated an event far ahead. It came before its batch, and any erasure.
# The files keep the times as they were, since the wrong clock may also be this one.
WITH_TRUE_TIMES = """FROM stored SELECT * REPLACE (
    if(timestamp > {horizon}, least(batch / 1e9, {now}), timestamp) AS timestamp,
    if(received_at > {horizon}, 0, received_at) AS received_at
), {actor} AS actor, stored AS as_stored"""

# Each event once, as `Event.identity` has it. A guest's event is logged again when a login joins it to a user, and
# that copy is the one to keep.
DISTINCT_EVENTS = """FROM events WHERE batch > {after}
QUALIFY row_number() OVER (
        PARTITION BY actor, coalesce(event_id, order_id, key), item_id, event_type ORDER BY timestamp, key
    ) = 1
    AND (user_id IS NOT NULL OR count(user_id) OVER (PARTITION BY key, item_id, event_type, session_id) = 0)"""

# Anyone can make up guests with the public key, so of one network's, few count for an item on a day.
MAX_PUBLIC_GUESTS = 3
WITHOUT_SURPLUS_GUESTS = f"""FROM ({DISTINCT_EVENTS})
QUALIFY public IS NULL OR user_id IS NOT NULL OR dense_rank() OVER (
    PARTITION BY public, user_id IS NULL, item_id, floor(timestamp / 86400) ORDER BY hash(session_id)
) <= {MAX_PUBLIC_GUESTS}"""

# Format 1 had a file for each batch, named by its number alone, and no checksums.
FROM_FORMAT_1 = r"""SELECT * EXCLUDE (known_by, filename), known_by AS received_at,
    NULL::DOUBLE AS price, NULL::DOUBLE AS public,
    ('0' || regexp_extract(parse_filename(filename), '^\d*'))::BIGINT AS batch FROM stored"""


def batch_of(name: str) -> int:
    """The number that a file's name, or a manifest's `archived`, starts with; 0 if there is none."""
    return int("0" + re.split(r"\D", name)[0])


def last_batch_learnt(manifest: Manifest) -> int:
    return batch_of(manifest.log.archived) if manifest.log else 0


def distinct_events(db: Database, after_batch: int = -1) -> duckdb.DuckDBPyRelation:
    return db.sql(WITHOUT_SURPLUS_GUESTS.format(after=after_batch))


class Archive:
    """Use it only while the repository is locked."""

    def __init__(self, repository: ReleaseRepository) -> None:
        """Refuses a damaged archive, and brings one of format 1 up to date."""
        self._repository = repository
        self._folder = repository.archive()
        of_format_1 = []
        for path in self.files():
            name = FILE_NAME.fullmatch(path.name)
            if name is None:
                of_format_1.append(path)
            elif name["checksum"] != _checksum(path):
                raise StoreError(
                    f"{repository}/archive/{path.name} is damaged. Restore it from a backup, "
                    "or delete it to train without its events."
                )
        if of_format_1:
            with self._opened(of_format_1, filename=True) as db:
                self._replace(of_format_1, db.sql(FROM_FORMAT_1))

    def files(self) -> list[Path]:
        return sorted(self._folder.glob("*.parquet"))

    def last_batch(self) -> int:
        return max((batch_of(path.name) for path in self.files()), default=0)

    @contextmanager
    def opened(self) -> Iterator[Database]:
        """A database with the view `events`: `COLUMNS`, and each event's `actor`. There must be a file."""
        with self._opened(self.files()) as db:
            now = time.time()
            db.sql(WITH_TRUE_TIMES.format(now=now, horizon=now + MAX_SECONDS_AHEAD, actor=ACTOR)).create_view("events")
            yield db

    async def add_batch(self, store: Store, ends: dict[int, LogEnd]) -> Offsets:
        """Copy the store's log, at least through these ends, into a new file. Returns how far it was read."""
        offsets: Offsets = {}
        batch = max(time.time_ns(), self.last_batch() + 1)
        with scratch_folder() as scratch:
            lines = scratch / "events.jsonl"
            with lines.open("wb") as file:
                while any(offsets.get(partition, 0) < end.offset for partition, end in ends.items()):
                    page = await store.scan(offsets)
                    if not page:
                        break
                    file.writelines(_json_line(event, batch) for event in page)
            if offsets:
                with open_database(scratch) as db:
                    rows = db.read_json(
                        str(lines), columns=COLUMNS, format="newline_delimited", hive_partitioning=False
                    )
                    self._write(rows, batch)
        return offsets

    def sessions_of_erased(self, erasures: Erasures) -> list[str]:
        """The store forgets a user's old sessions once they are archived, so it couldn't erase these itself."""
        if not erasures or not self.files():
            return []
        with self.opened() as db:
            signed_in = db.view("events").filter("user_id IS NOT NULL AND session_id IS NOT NULL")
            visits = signed_in.aggregate("user_id, session_id, min(received_at)").fetchall()
        sessions = {
            session_actor(session) for user, session, first in visits if erasures.covers(user_actor(user), first)
        }
        return [session for session in sessions if not erasures.has(session)]

    async def erase_and_compact(self, erasures: Erasures, store: Store | None) -> None:
        """Write the archive anew, as one file, if it has erased events or too many files.

        The erased events also leave the store, if one is given. Those that arrived after their actor's erasure, but
        are dated before it, are still in its histories.
        """
        files = self.files()
        if not files or (not erasures and len(files) <= MAX_FILES):
            return
        with self.opened() as db:
            actors = db.sql("SELECT actor, min(received_at) FROM events GROUP BY ALL").fetchall() if erasures else []
            erased = {actor: erasures.erased_at(actor) for actor, first in actors if erasures.covers(actor, first)}
            if not erased and len(files) <= MAX_FILES:
                return
            db.execute(
                "CREATE TABLE erased AS SELECT unnest($1::VARCHAR[]) AS actor, unnest($2::DOUBLE[]) AS erased_at",
                [list(erased), list(erased.values())],
            )
            is_erased = "events.actor = erased.actor AND received_at <= erased_at"
            if store:
                await _drop_from_histories(store, db, f"events SEMI JOIN erased ON {is_erased}")
            columns = ", ".join(f'as_stored."{name}"' for name in [*TEXTS, *NUMBERS])
            kept = f"SELECT {columns}, max(batch) AS batch FROM events ANTI JOIN erased ON {is_erased} GROUP BY ALL"
            self._replace(files, db.sql(kept).order("batch, timestamp"))

    async def evict_archived(self, store: Store, through_batch: int) -> None:
        """Drop from the store's histories the users' events of the batches that every release has."""
        marker = self._folder / EVICTED
        done = batch_of(marker.read_text()) if marker.exists() else 0
        if done >= through_batch or not self.files():
            return
        with self.opened() as db:
            due = f"user_id IS NOT NULL AND batch > {done} AND batch <= {through_batch}"
            await _drop_from_histories(store, db, f"events WHERE {due}")
        with scratch_folder(self._repository.path) as scratch:
            (scratch / EVICTED).write_text(str(through_batch))
            self._repository.put(scratch / EVICTED, f"archive/{EVICTED}")

    async def delete_items(self, item_ids: Collection[str], store: Store | None) -> int:
        """Delete these items' events, from the store's histories too if one is given, and say how many there were."""
        if not self.files():
            return 0
        with self.opened() as db:
            db.execute("CREATE TABLE deleted AS SELECT unnest(?::VARCHAR[]) AS item_id", [list(item_ids)])
            if store:
                await _drop_from_histories(store, db, "events SEMI JOIN deleted USING (item_id)")
            count = len(db.sql("FROM stored SEMI JOIN deleted USING (item_id)").fetchall())
            self._replace(self.files(), db.sql("FROM stored ANTI JOIN deleted USING (item_id)"))
        return count

    def is_empty(self) -> bool:
        if not self.files():
            return True
        with self.opened() as db:
            return not db.sql("FROM stored LIMIT 1").fetchall()

    @contextmanager
    def _opened(self, files: Sequence[Path], filename: bool = False) -> Iterator[Database]:
        """A database in which the view `stored` has the files' rows."""
        with scratch_folder() as scratch, open_database(scratch) as db:
            # Through links, so that nothing in the folder's name is taken for a pattern.
            links = [scratch / path.name for path in files]
            for link, path in zip(links, files, strict=True):
                link.symlink_to(path.resolve())
            try:
                db.read_parquet(list(map(str, links)), filename=filename, hive_partitioning=False).create_view("stored")
                yield db
            except duckdb.Error as error:
                cause = str(error).splitlines()[0].replace(str(scratch), f"{self._repository}/archive")
                raise StoreError(f"The archive in {self._repository}/archive can't be used: {cause}") from error

    def _replace(self, files: Sequence[Path], rows: duckdb.DuckDBPyRelation) -> None:
        """The new file comes first, so that a crash leaves events twice rather than never."""
        name = self._write(rows, max(batch_of(path.name) for path in files))
        for path in files:
            if path.name != name:
                self._repository.delete(f"archive/{path.name}")

    def _write(self, rows: duckdb.DuckDBPyRelation, batch: int) -> str:
        with scratch_folder(self._repository.path) as scratch:
            draft = scratch / "events.parquet"
            rows.project(", ".join(COLUMNS)).write_parquet(str(draft), compression="zstd")
            name = f"{batch:020}-{_checksum(draft)}.parquet"
            self._repository.put(draft, f"archive/{name}")
        return name


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxh3_64).hexdigest()


def _json_line(event: Event, batch: int) -> bytes:
    row = {**event._asdict(), "timestamp": event.time, "received_at": event.received_at, "batch": batch}
    return orjson.dumps(row | (event.details or {}), option=orjson.OPT_APPEND_NEWLINE)


async def _drop_from_histories(store: Store, db: Database, rows: str) -> None:
    """`rows` is what follows FROM in a query of `events`."""
    result = db.execute(f"SELECT {EVENT_FIELDS} FROM {rows} ORDER BY actor")
    while page := result.fetchmany(PAGE):
        events = [
            Event(0, when, key, item_id, event_type, None, user, session, {"event_id": event_id, "order_id": order_id})
            for when, key, item_id, event_type, user, session, event_id, order_id in page
        ]
        await store.drop([(event.actor, event) for event in events])
