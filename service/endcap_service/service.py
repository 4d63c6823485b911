"""What the routes of one worker share."""

import os
from itertools import islice

from endcap.changes import Change
from endcap.errors import StoreError
from endcap.event import Event
from endcap.home import Home
from endcap.query import Answer, Query, Route, Rules
from endcap.recommender import Recommender
from endcap.stores import open_store
from endcap_service.api import Reply
from endcap_service.batching import Batcher
from endcap_service.cursors import next_cursor, shown_before
from endcap_service.parameters import Choosing, rules_of, with_scenario
from endcap_service.settings import Settings


class Service:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        home = Home(settings.dir)
        home.require_current()
        self.store = open_store(settings.store, settings.dir, settings.session_seconds)
        self.recommender = Recommender(home, self.store, settings.store_timeout)
        # Up to 64 short lists or 2,000 events a batch: more would gain little, and hold up the event loop.
        self.reads: Batcher[Query, Answer] = Batcher(self.recommender.answer, lambda query: max(query.k, 20), 64 * 20)
        self.writes: Batcher[list[Event], list[bool]] = Batcher(self._record, len, 2000)
        self.changes: Batcher[list[Change], None] = Batcher(self._change, len, 2000)

    def rules(self, route: Route, parameters: Choosing) -> Rules:
        """Call it first: it also fills in the scenario's parameters."""
        return rules_of(route, parameters, with_scenario(parameters, self.settings.scenarios))

    async def page(self, query: Query, cursor: str | None = None) -> Reply:
        if cursor is not None:
            query = query._replace(shown=await shown_before(self.store, cursor))
        items, model, release, degraded = await self.reads.submit(query)
        reply = {
            "items": items,
            "model": model,
            "release": release,
            "request_id": os.urandom(8).hex(),
            "degraded": degraded,
        }
        if cursor is not None:
            reply["next_cursor"] = None
            if len(items) == query.k and not degraded:
                shown = [*query.shown, *(entry["item_id"] for entry in items)]
                try:
                    reply["next_cursor"] = await next_cursor(self.store, shown, self.settings.cursor_seconds)
                except StoreError:
                    reply["degraded"] = True
        return reply

    async def _record(self, calls: list[list[Event]]) -> list[list[bool]]:
        were_new = iter(await self.store.record([event for events in calls for event in events]))
        return [list(islice(were_new, len(events))) for events in calls]

    async def _change(self, calls: list[list[Change]]) -> list[None]:
        await self.store.change([change for changes in calls for change in changes])
        return [None] * len(calls)
