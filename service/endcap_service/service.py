"""What the routes of one worker share."""

import logging
import time
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from endcap.errors import EndcapError, StoreError
from endcap.events.event import Event
from endcap.live.attribution.attribution import HOUR
from endcap.live.recommender import LiveRecommender
from endcap.live.rules import RuleBook, arm_releases
from endcap.pipeline.page import PageResults
from endcap.pipeline.request import Query
from endcap.pipeline.results import Result
from endcap.pipeline.shelves import Rules
from endcap.release.repository import open_repository
from endcap.stores import open_store
from endcap_service import metrics
from endcap_service.batching import Batcher
from endcap_service.config_check import ConfigCheck
from endcap_service.queues import Queues
from endcap_service.settings import Settings

log = logging.getLogger("endcap")

WRITES_A_BATCH = 2000  # events or changes
# The second half of an hour's public events is kept for subnets that have sent no more than this share of them.
SUBNET_SHARE = 0.01
MIN_SUBNET_WRITES = 100


class Arrival(NamedTuple):
    """The events of one call, and when it came."""

    time: float
    events: list[Event]


class Service:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.repository = open_repository(settings.dir)
        self.repository.require_current()  # before a store is made in a folder that may be mistyped
        self.store = open_store(settings.store, self.repository.store_folder, settings.session_seconds)
        self.recommender = LiveRecommender(
            self.repository, self.store, settings.store_timeout, settings.releases, metrics.STORE_ERRORS.inc
        )
        self.rule_book = RuleBook(self.recommender, settings.rules)
        self.recommender.releases.wanted_ids = lambda: arm_releases(self.rules.experiments)
        self.recommender.attribution.window = settings.credit_seconds
        self.recommender.attribution.rules = lambda: self.rules
        self.config_check = ConfigCheck(self.rule_book, self.recommender)
        self.list_queues = Queues(self._answer, lambda: self.recommender.release.catalogue.size, self._answer_pages)
        self.writes = Batcher[Arrival, list[bool]]("events", self._record, WRITES_A_BATCH)
        self._warned_hour = 0.0

    @property
    def rules(self) -> Rules:
        return self.rule_book.current

    def takes_public_writes(self, subnet: int) -> bool:
        """Sessions cost nothing to make, so only a limit on all of them together bounds the store's size."""
        attribution = self.recommender.attribution
        limit = self.settings.public_events_per_hour
        is_heavy_sender = attribution.public_writes_by_subnet[subnet] > max(SUBNET_SHARE * limit, MIN_SUBNET_WRITES)
        if attribution.public_writes < (limit / 2 if is_heavy_sender else limit):
            return True
        hour = time.time() // HOUR
        if hour != self._warned_hour:
            self._warned_hour = hour
            log.warning("Some browsers' events are refused until the hour ends: see --public-events-per-hour")
        return False

    async def save_counts(self) -> None:
        metrics.flush()
        if self.recommender.store_is_up:
            with suppress(StoreError):
                await self.recommender.save_counts()
        await self.config_check.log_problems()

    async def _answer(self, queries: list[Query]) -> list[Result | EndcapError]:
        results = await self.recommender.answer(queries)
        metrics.count_lists(results)
        return results

    async def _answer_pages(self, pages: list[list[Query]]) -> list[PageResults]:
        results = await self.recommender.answer_pages(pages)
        metrics.count_lists([result for page in results for result in page])
        return results

    async def _record(self, calls: list[Arrival]) -> list[list[bool]]:
        events = [event for call in calls for event in call.events]
        were_new = iter(await self.recommender.record(events, calls[0].time))
        return [list(islice(were_new, len(call.events))) for call in calls]
