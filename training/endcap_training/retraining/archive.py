"""The live events that have been moved out of the store, as Parquet files beside the releases."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import orjson

from endcap.errors import StoreError
from endcap.events.changes import Changes
from endcap.events.event import session_actor, user_actor
from endcap.manifest import LogEntry
from endcap.release.repository import LocalRepository
from endcap.stores.base import PAGE, Store

COLUMNS = dict.fromkeys(["key", "item_id", "event_type", "user_id", "session_id"], "VARCHAR")
COLUMNS |= dict.fromkeys(["event_id", "request_id", "order_id"], "VARCHAR")
COLUMNS |= dict.fromkeys(["timestamp", "known_by", "rating", "quantity"], "DOUBLE")
DRAFT = ".draft"
ACTOR = "coalesce('u' || user_id, 's' || session_id)"


class Archive:
    """Files are named by when they were made. An event can be in two, if a training died before it had trimmed."""

    def __init__(self, repository: LocalRepository) -> None:
        self._repository, self._folder = repository, repository.archive()

    def files(self) -> list[Path]:
        return sorted(self._folder.glob("*.parquet"))

    @contextmanager
    def opened(self, files: Sequence[Path]) -> Iterator[duckdb.DuckDBPyConnection]:
        """A database in which the table `events` has the files' rows."""
        with TemporaryDirectory() as scratch, duckdb.connect(config={"temp_directory": scratch}) as db:
            # Through links, so that nothing in the folder's name is taken for a pattern.
            links = [Path(scratch, path.name) for path in files]
            for link, path in zip(links, files, strict=True):
                link.symlink_to(path.resolve())
            db.execute("SET enable_progress_bar = false")
            try:
                db.read_parquet(list(map(str, links))).create_view("events")
                yield db
            except duckdb.Error as error:
                cause = str(error).splitlines()[0].replace(scratch, f"{self._repository}/archive")
                raise StoreError(f"The archive in {self._repository}/archive can't be used: {cause}") from error

    async def archive_log(self, store: Store, trim: bool) -> LogEntry:
        """Copy the store's log into a new file. Only once that is safe is the log trimmed."""
        version, _ = await store.read([])
        end: dict[int, int] = {}
        places: dict[int, int] = {}
        await store.tail(end, 1)
        with TemporaryDirectory() as scratch:
            with (lines := Path(scratch, "events.jsonl")).open("wb") as file:
                while any(places.get(n, 0) < place for n, place in end.items()) and (page := await store.scan(places)):
                    file.writelines(
                        orjson.dumps(
                            {**e._asdict(), "timestamp": e.time, "known_by": e.received_at, **(e.details or {})}
                        )
                        + b"\n"
                        for e in page
                    )
            if places:
                with duckdb.connect() as db:
                    rows = db.read_json(str(lines), columns=COLUMNS, format="newline_delimited")
                    self._write(rows, f"{time.time_ns():020}.parquet")
        if (await store.read([]))[0].epoch != version.epoch:
            raise StoreError("The store was emptied while its log was being read. Train again.")
        if trim:
            await store.trim(places)
        return LogEntry(
            epoch=version.epoch, places=places, archived=max((path.name for path in self.files()), default="")
        )

    def sessions_of_erased(self, changes: Changes) -> list[str]:
        """The store forgets a user's old sessions once they are archived, so it couldn't erase these itself."""
        if not changes.keys or not self.files():
            return []
        with self.opened(self.files()) as db:
            signed_in = db.view("events").filter("user_id IS NOT NULL AND session_id IS NOT NULL")
            visits = signed_in.aggregate("user_id, session_id, min(known_by)").fetchall()
        linked = {session_actor(session) for user, session, first in visits if changes.erases(user_actor(user), first)}
        return [session for session in linked if not changes.erased_at(session)]

    def erase(self, changes: Changes) -> None:
        """Write again, without them, the files that have events from before their actor's erasure."""
        for path in self.files() if changes.keys else ():
            with self.opened([path]) as db:
                actors = db.sql(f"SELECT {ACTOR}, min(known_by) FROM events GROUP BY ALL").fetchall()
                if erased := [
                    (actor, changes.erased_at(actor)) for actor, first in actors if changes.erases(actor, first)
                ]:
                    db.execute("CREATE TABLE erased (owner VARCHAR, erased_at DOUBLE)")
                    db.executemany("INSERT INTO erased VALUES (?, ?)", erased)
                    self._write(
                        db.sql(f"FROM events ANTI JOIN erased ON owner = {ACTOR} AND known_by <= erased_at"), path.name
                    )

    async def evict_archived(self, store: Store, through: str) -> None:
        """Drop from the store's histories the users' events in the files up to `through`, which every release has."""
        marker = self._folder / "relieved"
        done = marker.read_text() if marker.exists() else ""
        if files := [path for path in self.files() if done < path.name <= through]:
            with self.opened(files) as db:
                db.execute(f"SELECT {ACTOR}, key FROM events WHERE user_id IS NOT NULL ORDER BY 1")
                while page := db.fetchmany(PAGE):
                    await store.drop(page)
            (self._folder / DRAFT).write_text(files[-1].name)
            self._repository.put(self._folder / DRAFT, f"archive/{marker.name}")

    def _write(self, rows: duckdb.DuckDBPyRelation, name: str) -> None:
        rows.write_parquet(str(self._folder / DRAFT), compression="zstd")
        self._repository.put(self._folder / DRAFT, f"archive/{name}")
