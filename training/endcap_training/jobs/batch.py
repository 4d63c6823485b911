"""Asks the recommender for one user after another, as the service would."""

import asyncio
import csv
import gc
import zlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from endcap.errors import EndcapError, InputError, StoreError
from endcap.events.event import user_actor
from endcap.live.recommender import Recommender
from endcap.pipeline.replies import ListItem
from endcap.pipeline.request import Query
from endcap.release.repository import LocalRepository
from endcap.stores import check_store, open_store

BATCH = 256
PATIENCE = 60  # seconds for one read of the store

UserList = tuple[str, list[ListItem]]


class Shard(NamedTuple):
    number: int = 1
    of: int = 1

    def has(self, user_id: str) -> bool:
        return zlib.crc32(user_id.encode()) % self.of == self.number - 1


def users_in(path: Path) -> Iterator[str]:
    """The `user_id` column of a CSV file or, without that header, each line."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            header = next(csv.reader([first := file.readline()]), [])
            if "user_id" in header:
                yield from filter(None, (row["user_id"] for row in csv.DictReader(file, header)))
            else:
                yield from filter(None, (line.rstrip("\r\n") for line in chain([first], file)))
    except (UnicodeDecodeError, csv.Error) as error:
        raise InputError(f"{path} must be UTF-8 text, with a user id on each line or a user_id column.") from error


class Lister:
    """One release throughout. Where the service would degrade, this raises `StoreError`. Close it after use."""

    def __init__(self, repository: LocalRepository, store_url: str | None) -> None:
        check_store(store_url, repository.store_folder)
        repository.require_current()
        self.recommender = Recommender(repository, open_store(store_url, repository.store_folder), PATIENCE)
        self._loop = asyncio.Runner()
        self.listed = 0
        gc.set_threshold(50_000)  # above a batch's objects, whose collections took a fifth of the time

    def close(self) -> None:
        with self._loop:
            self._loop.run(self.recommender.store.close())

    def kinds(self, fields: Sequence[str]) -> dict[str, str]:
        """The type of each attribute, among them those that only the store knows."""
        catalogue = self._loop.run(self.recommender.catalogue())
        return {name: catalogue.column(name).dtype for name in fields}

    def everyone(self) -> Iterator[str]:
        """The release's users, then those that only the store's log has."""
        known = self.recommender.release.trained.users
        yield from map(known.text, range(len(known)))
        places: dict[int, int] = {}
        newer: set[str] = set()
        while page := self._loop.run(self.recommender.store.scan(places)):
            newer.update(event.user_id for event in page if event.user_id and known.find(event.user_id) < 0)
        yield from sorted(newer)

    def lists(self, users: Iterable[str], query: Query) -> Iterator[UserList]:
        """`query` for each of the users, but for those who are erased."""
        users = iter(users)
        while batch := list(islice(users, BATCH)):
            # Runner.run would spell out each batch's result, to describe its signal handler.
            lists = self._loop.get_loop().run_until_complete(self._answered(batch, query))
            self.listed += len(lists)
            yield from lists

    async def _answered(self, users: list[str], query: Query) -> list[UserList]:
        answers = await self.recommender.answer([query._replace(user_id=user) for user in users])
        lists = []
        for user, answer in zip(users, answers, strict=True):
            if isinstance(answer, EndcapError):
                raise answer
            if answer.degraded:
                raise StoreError("The store failed, so no file was written.")
            if not (self.recommender.changes.erasures and await self._is_erased(user)):
                lists.append((user, answer.items))
        return lists

    async def _is_erased(self, user: str) -> bool:
        """Someone who has come back since their erasure is a new user."""
        recommender, actor = self.recommender, user_actor(user)
        if not recommender.changes.erasures.has(actor):
            return False
        in_release = recommender.release.trained.users.find(user) >= 0 and not recommender.erased_since_release(user)
        return not (in_release or (await recommender.read([actor]))[0])
