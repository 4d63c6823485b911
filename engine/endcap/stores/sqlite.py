"""The embedded store: one SQLite file that every worker on a machine shares."""

import asyncio
import secrets
import sqlite3
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import compress
from pathlib import Path
from typing import Any, TypeVar

import orjson

from endcap.errors import StoreError
from endcap.events.changes import Change
from endcap.events.event import Event, is_session
from endcap.stores.base import FORMAT, PAGE, Entry, Store, Version, check_format, events_of, partition_of

T = TypeVar("T")

SCHEMA = """
CREATE TABLE meta (epoch TEXT NOT NULL, stamp INTEGER NOT NULL);
CREATE TABLE log (
    place INTEGER PRIMARY KEY AUTOINCREMENT, partition INTEGER NOT NULL, owner TEXT NOT NULL, event TEXT NOT NULL
);
-- Not by owner first: a batch would then rewrite a page of the index for each of its events.
CREATE INDEX log_partition ON log (partition, place, owner);
CREATE TABLE history (owner TEXT, key TEXT, event TEXT NOT NULL, PRIMARY KEY (owner, key)) WITHOUT ROWID;
CREATE TABLE sessions (owner TEXT PRIMARY KEY, expires REAL NOT NULL) WITHOUT ROWID;
CREATE INDEX sessions_expiry ON sessions (expires);
CREATE TRIGGER session_ends AFTER DELETE ON sessions BEGIN DELETE FROM history WHERE owner = old.owner; END;
CREATE TABLE changes (stamp INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, value TEXT NOT NULL);
CREATE TABLE tallies (name TEXT, member TEXT, PRIMARY KEY (name, member)) WITHOUT ROWID;
CREATE TABLE kept (name TEXT PRIMARY KEY, value BLOB NOT NULL, expires REAL NOT NULL);
CREATE INDEX kept_expiry ON kept (expires)
"""

REMEMBER = "INSERT OR IGNORE INTO history VALUES (?, ?, CAST(? AS TEXT))"
LOG = "INSERT INTO log VALUES (NULL, ?, ?, CAST(? AS TEXT))"
# A session is given up to a hundredth more than its life, so that most of its events needn't write its row again.
PROLONG = """INSERT INTO sessions VALUES (?1, ?2 + 1.01 * ?3)
ON CONFLICT DO UPDATE SET expires = excluded.expires WHERE expires < ?2 + ?3"""

HISTORIES = """SELECT owner, '[' || group_concat(event) || ']' FROM history WHERE owner IN ({}) GROUP BY owner
HAVING NOT EXISTS (SELECT 1 FROM sessions WHERE sessions.owner = history.owner AND expires <= ?)"""


def _connect(path: Path) -> sqlite3.Connection:
    connection = sqlite3.connect(path, timeout=10, isolation_level=None, check_same_thread=False)
    # secure_delete, so that an erased user's events don't linger in free pages.
    connection.executescript("PRAGMA synchronous = FULL; PRAGMA secure_delete = ON")
    # A batch changes a page for each of its events, which is more than the defaults hold.
    connection.executescript("PRAGMA cache_size = -32000; PRAGMA wal_autocheckpoint = 16000")
    return connection


def _create(path: Path) -> None:
    """Made aside and linked into place, because workers that start together would race to turn WAL on."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}-{secrets.token_hex(4)}")
    db = _connect(draft)
    db.executescript(f"BEGIN; {SCHEMA}; PRAGMA user_version = {FORMAT}; COMMIT; PRAGMA journal_mode = WAL")
    db.execute("INSERT INTO meta VALUES (?, 0)", [secrets.token_hex(16)])
    db.close()
    try:
        path.hardlink_to(draft)
    except FileExistsError:
        pass
    finally:
        draft.unlink()


class SQLiteStore(Store):
    """In WAL mode reads never wait, so they run on the event loop. Writes wait for the disk, on a thread."""

    def __init__(self, path: Path, session_seconds: float) -> None:
        super().__init__(session_seconds)
        try:
            if not path.exists():
                _create(path)
            self._reader, self._writer = _connect(path), _connect(path)
        except (sqlite3.Error, OSError) as error:
            raise StoreError(f"Can't open {path}: {error}") from error
        check_format(self._select("PRAGMA user_version")[0][0])
        self._thread = ThreadPoolExecutor(1)

    def _select(self, sql: str, *values: object) -> list[Any]:
        try:
            return self._reader.execute(sql, values).fetchall()
        except sqlite3.Error as error:
            raise StoreError(f"SQLite failed: {error}") from error

    async def _write(self, work: Callable[[sqlite3.Connection], T]) -> T:
        def transaction() -> T:
            with self._writer as db:
                # A transaction that reads before it writes would fail at once under contention.
                db.execute("BEGIN IMMEDIATE")
                return work(db)

        try:
            return await asyncio.wrap_future(self._thread.submit(transaction))
        except sqlite3.Error as error:
            raise StoreError(f"SQLite failed: {error}") from error

    async def read(self, actors: Sequence[str]) -> tuple[Version, list[list[Event]]]:
        found: dict[str, str] = {}
        for start in range(0, len(actors), PAGE):  # a statement takes only so many values
            some = actors[start : start + PAGE]
            found.update(self._select(HISTORIES.format(",".join("?" * len(some))), *some, time.time()))
        histories = [events_of(orjson.loads(found[actor])) if actor in found else [] for actor in actors]
        return Version(*self._select("SELECT epoch, stamp FROM meta")[0]), histories

    async def _append(self, entries: Sequence[Entry]) -> list[bool]:
        now = time.time()

        def work(db: sqlite3.Connection) -> list[bool]:
            db.execute("DELETE FROM sessions WHERE expires <= ?", [now])
            execute = db.cursor().execute
            new = [execute(REMEMBER, entry[:3]).rowcount > 0 for entry in entries]
            added = list(compress(entries, new))
            db.executemany(LOG, [(partition_of(actor), actor, record) for actor, _, record, logged in added if logged])
            sessions = {entry[0] for entry in added if is_session(entry[0])}
            db.executemany(PROLONG, [(session, now, self.session_seconds) for session in sessions])
            return new

        return await self._write(work)

    async def _sizes(self, actors: Sequence[str]) -> list[int]:
        return [self._select("SELECT count(*) FROM history WHERE owner = ?", actor)[0][0] for actor in actors]

    async def drop(self, events: Sequence[tuple[str, str]]) -> None:
        await self._write(lambda db: db.executemany("DELETE FROM history WHERE owner = ? AND key = ?", events))

    async def _logged(self, actor: str) -> list[Event]:
        rows = self._select("SELECT event FROM log WHERE partition = ? AND owner = ?", partition_of(actor), actor)
        return events_of([orjson.loads(text) for (text,) in rows])

    async def _purge(self, actor: str) -> None:
        def work(db: sqlite3.Connection) -> None:
            db.execute("DELETE FROM sessions WHERE owner = ?", [actor])
            db.execute("DELETE FROM history WHERE owner = ?", [actor])
            db.execute("DELETE FROM log WHERE partition = ? AND owner = ?", (partition_of(actor), actor))

        await self._write(work)

    def _page(self, after: dict[int, int], most: int, direction: str) -> list[Event]:
        """Places run through the whole log, so to a caller it is one partition."""
        page = f"SELECT place, event FROM log WHERE place > ? ORDER BY place {direction} LIMIT ?"
        if rows := self._select(page, after.get(0, 0), most):
            after[0] = max(rows[0][0], rows[-1][0])
        return events_of([orjson.loads(text) for _, text in rows])

    async def tail(self, after: dict[int, int], most: int) -> list[Event]:
        return self._page(after, most, "DESC")

    async def scan(self, after: dict[int, int]) -> list[Event]:
        return self._page(after, 4 * PAGE, "ASC")

    async def trim(self, through: dict[int, int]) -> None:
        page = "DELETE FROM log WHERE place IN (SELECT place FROM log WHERE place <= ? LIMIT ?)"
        while await self._write(lambda db: db.execute(page, (through.get(0, 0), 4 * PAGE)).rowcount):
            await asyncio.sleep(0.01)  # let the workers' writes in

    async def add_to_set(self, members: Sequence[tuple[str, str]]) -> None:
        await self._write(lambda db: db.executemany("INSERT OR IGNORE INTO tallies VALUES (?, ?)", members))

    async def set_size(self, name: str) -> int:
        return int(self._select("SELECT count(*) FROM tallies WHERE name = ?", name)[0][0])

    async def change(self, changes: Sequence[Change]) -> None:
        def work(db: sqlite3.Connection) -> None:
            last = max(db.execute("SELECT stamp FROM meta").fetchone()[0], time.time_ns() // 1000)
            rows = [
                (stamp, orjson.dumps(change[:2]).decode(), orjson.dumps(change.value).decode())
                for stamp, change in enumerate(changes, last + 1)
            ]
            db.executemany("REPLACE INTO changes VALUES (?, ?, ?)", rows)
            db.execute("UPDATE meta SET stamp = ?", [last + len(rows)])

        await self._write(work)

    async def changes(self, after: int) -> list[Change]:
        rows = self._select(
            "SELECT name, value, stamp FROM changes WHERE stamp > ? ORDER BY stamp LIMIT ?", after, PAGE
        )
        return [Change._make([*orjson.loads(name), orjson.loads(value), stamp]) for name, value, stamp in rows]

    async def set_value(self, name: str, value: bytes, seconds: float) -> None:
        def work(db: sqlite3.Connection) -> None:
            db.execute("DELETE FROM kept WHERE expires <= ?", [time.time()])
            db.execute("REPLACE INTO kept VALUES (?, ?, ?)", (name, value, time.time() + seconds))

        await self._write(work)

    async def get_value(self, name: str) -> bytes | None:
        rows = self._select("SELECT value FROM kept WHERE name = ? AND expires > ?", name, time.time())
        return rows[0][0] if rows else None

    async def close(self) -> None:
        self._thread.shutdown()
        self._reader.close()
        self._writer.close()
