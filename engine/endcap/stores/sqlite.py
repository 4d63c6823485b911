"""The embedded store: one SQLite file that every worker on a machine shares."""

import asyncio
import secrets
import sqlite3
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import orjson

from endcap.changes import Change
from endcap.errors import StoreError
from endcap.event import Event, is_session
from endcap.stores.base import FORMAT, PAGE, Entry, Store, Version, check_format, events_of

T = TypeVar("T")

SCHEMA = """
CREATE TABLE meta (epoch TEXT NOT NULL, stamp INTEGER NOT NULL);
CREATE TABLE log (place INTEGER PRIMARY KEY AUTOINCREMENT, owner TEXT NOT NULL, tail TEXT NOT NULL);
CREATE INDEX log_owner ON log (owner);
CREATE TABLE owners (owner TEXT PRIMARY KEY, size INTEGER NOT NULL, expires REAL) WITHOUT ROWID;
CREATE INDEX owners_expiry ON owners (expires) WHERE expires IS NOT NULL;
CREATE TABLE history (
    owner TEXT REFERENCES owners ON DELETE CASCADE, key TEXT, event TEXT NOT NULL, PRIMARY KEY (owner, key)
) WITHOUT ROWID;
CREATE TABLE changes (stamp INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, value TEXT NOT NULL);
CREATE TABLE tallies (name TEXT, member TEXT, PRIMARY KEY (name, member)) WITHOUT ROWID;
CREATE TABLE kept (name TEXT PRIMARY KEY, value BLOB NOT NULL, expires REAL NOT NULL);
CREATE INDEX kept_expiry ON kept (expires)
"""

GROW = """INSERT INTO owners VALUES (?, 1, ?)
ON CONFLICT DO UPDATE SET size = size + 1, expires = excluded.expires RETURNING size"""

HISTORY = """SELECT '[' || group_concat(event) || ']' FROM owners JOIN history USING (owner)
WHERE owner = ? AND (expires IS NULL OR expires > ?)"""


def _connect(path: Path) -> sqlite3.Connection:
    connection = sqlite3.connect(path, timeout=10, isolation_level=None, check_same_thread=False)
    # secure_delete, so that an erased user's events don't linger in free pages.
    connection.executescript("PRAGMA foreign_keys = ON; PRAGMA synchronous = FULL; PRAGMA secure_delete = ON")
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

    async def read(self, owners: Sequence[str]) -> tuple[Version, list[list[Event]]]:
        now = time.time()
        histories = [events_of(orjson.loads(self._select(HISTORY, owner, now)[0][0] or "[]")) for owner in owners]
        return Version(*self._select("SELECT epoch, stamp FROM meta")[0]), histories

    async def _append(self, entries: Sequence[Entry]) -> list[int]:
        now = time.time()

        def add(db: sqlite3.Connection, entry: Entry) -> int:
            owner, key, tail = entry.owner, entry.key, entry.tail.decode()
            if db.execute("SELECT 1 FROM history WHERE owner = ? AND key = ?", (owner, key)).fetchone():
                return 0
            (size,) = db.execute(GROW, (owner, now + self.session_seconds if is_session(owner) else None)).fetchone()
            place = db.execute("INSERT INTO log VALUES (NULL, ?, ?)", (owner, tail)).lastrowid if entry.logged else 0
            db.execute("INSERT INTO history VALUES (?, ?, ?)", (owner, key, f"[{place}{tail}"))
            return int(size)

        def work(db: sqlite3.Connection) -> list[int]:
            db.execute("DELETE FROM owners WHERE expires <= ?", [now])
            return [add(db, entry) for entry in entries]

        return await self._write(work)

    async def drop(self, events: Sequence[tuple[str, str]]) -> None:
        def work(db: sqlite3.Connection) -> None:
            for owner, key in events:
                if db.execute("DELETE FROM history WHERE owner = ? AND key = ?", (owner, key)).rowcount:
                    db.execute("UPDATE owners SET size = size - 1 WHERE owner = ?", [owner])
                    db.execute("DELETE FROM owners WHERE owner = ? AND size = 0", [owner])

        await self._write(work)

    def _log(self, condition: str, *values: object) -> list[Event]:
        rows = self._select(f"SELECT '[' || place || tail FROM log WHERE {condition}", *values)
        return events_of([orjson.loads(text) for (text,) in rows])

    async def _logged(self, owner: str) -> list[Event]:
        return self._log("owner = ?", owner)

    async def _purge(self, owner: str, events: Sequence[Event]) -> None:
        def work(db: sqlite3.Connection) -> None:
            db.execute("DELETE FROM owners WHERE owner = ?", [owner])
            db.execute("DELETE FROM log WHERE owner = ?", [owner])

        await self._write(work)

    def _page(self, after: dict[int, int], most: int, direction: str) -> list[Event]:
        events = self._log(f"place > ? ORDER BY place {direction} LIMIT ?", after.get(0, 0), most)
        if events:
            after[0] = max(event.place for event in events)
        return events

    async def tail(self, after: dict[int, int], most: int) -> list[Event]:
        return self._page(after, most, "DESC")

    async def scan(self, after: dict[int, int]) -> list[Event]:
        return self._page(after, 4 * PAGE, "ASC")

    async def trim(self, through: dict[int, int]) -> None:
        page = "DELETE FROM log WHERE place IN (SELECT place FROM log WHERE place <= ? LIMIT ?)"
        while await self._write(lambda db: db.execute(page, (through.get(0, 0), 4 * PAGE)).rowcount):
            await asyncio.sleep(0.01)  # let the workers' writes in

    async def tally(self, members: Sequence[tuple[str, str]]) -> None:
        await self._write(lambda db: db.executemany("INSERT OR IGNORE INTO tallies VALUES (?, ?)", members))

    async def total(self, name: str) -> int:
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

    async def keep(self, name: str, value: bytes, seconds: float) -> None:
        def work(db: sqlite3.Connection) -> None:
            db.execute("DELETE FROM kept WHERE expires <= ?", [time.time()])
            db.execute("REPLACE INTO kept VALUES (?, ?, ?)", (name, value, time.time() + seconds))

        await self._write(work)

    async def recall(self, name: str) -> bytes | None:
        rows = self._select("SELECT value FROM kept WHERE name = ? AND expires > ?", name, time.time())
        return rows[0][0] if rows else None

    async def close(self) -> None:
        self._thread.shutdown()
        self._reader.close()
        self._writer.close()
