"""The scenarios and A/B tests that hold now: those of endcap.toml, with the store's on top."""

import logging
from collections.abc import Mapping
from typing import Any, Literal

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from endcap.errors import EndcapError, InputError, NotFoundError, invalid
from endcap.events.revisions import Action, Definition, Kind, Revision, histories
from endcap.live.recommender import LiveRecommender
from endcap.pipeline.arms import Arm, Arms
from endcap.pipeline.parameters import Scenario
from endcap.pipeline.shelves import Rules

log = logging.getLogger("endcap")

MAX_STORED_RULES = 1000  # of each kind
SINGULAR: dict[Kind, str] = {"scenarios": "scenario", "experiments": "experiment"}
ADAPTERS: dict[Kind, TypeAdapter[Any]] = {"scenarios": TypeAdapter(Scenario), "experiments": TypeAdapter(Arms)}

Rule = Scenario | Mapping[str, Arm]


class EditConflictError(EndcapError):
    """Someone else has edited the rule since the caller read it."""


class RuleEntry(BaseModel):
    name: str
    definition: Definition
    origin: Literal["store", "endcap.toml"]
    changed: float | None = Field(description="Epoch seconds, for one in the store.")


class HistoryEntry(BaseModel):
    revision: int
    time: float
    action: Action
    definition: Definition | None = Field(description="Null where the store had none from then on.")


class History(BaseModel):
    revisions: list[HistoryEntry] = Field(description="The newest first.")
    can_undo: bool


def mistakes(rules: Rules) -> list[str]:
    """What is wrong with the rules taken together."""
    found = []
    for name, scenario in rules.scenarios.items():
        if scenario.experiment and scenario.experiment not in rules.experiments:
            found.append(f"the scenario {name!r} names the experiment {scenario.experiment!r}, which isn't there")
    for name, arms in rules.experiments.items():
        if not any(arm.weight for arm in arms.values()):
            found.append(f"the experiment {name!r} needs an arm with a weight above 0")
        for arm in arms.values():
            if arm.scenario and arm.scenario not in rules.scenarios:
                found.append(f"an arm of {name!r} names the scenario {arm.scenario!r}, which isn't there")
    return found


def arm_releases(experiments: Mapping[str, Mapping[str, Arm]]) -> set[str]:
    return {arm.release for arms in experiments.values() for arm in arms.values() if arm.release}


def _dump(kind: Kind, rule: Rule) -> Definition:
    definition: Definition = ADAPTERS[kind].dump_python(rule, mode="json", exclude_unset=True)
    return definition


def _parse(kind: Kind, definition: Definition) -> Rule:
    try:
        rule: Rule = ADAPTERS[kind].validate_python(definition)
    except ValidationError as error:
        raise invalid(error) from None
    return rule


class RuleBook:
    """Reads and edits the rules. Edits are rows among the store's changes, so they travel and survive as those do.

    An edit's `seen` is the newest revision of the rule that the caller knows, or 0. The edit fails if there is a newer.
    """

    def __init__(self, recommender: LiveRecommender, configured: Rules) -> None:
        self._recommender = recommender
        self._configured = configured
        self._current = configured
        self._histories: dict[tuple[Kind, str], list[Revision]] = {}
        self._parsed: dict[int, Rule | None] = {}  # by revision, since parsing a rule's filters takes milliseconds
        self._rule_edits = 0

    @property
    def current(self) -> Rules:
        """As of the last read of the store. It is the same object until a rule changes."""
        if self._rule_edits != self._recommender.changes.rule_edits:
            self._rebuild()
        return self._current

    async def refresh(self) -> Rules:
        """With every acknowledged edit."""
        await self._recommender.catalogue()
        return self.current

    async def entries(self, kind: Kind) -> list[RuleEntry]:
        rules = getattr(await self.refresh(), kind)
        entries = []
        for name in sorted(rules):
            stored = self._stored(kind, name)
            origin: Literal["store", "endcap.toml"] = "store" if stored else "endcap.toml"
            changed = stored.time if stored else None
            entries.append(RuleEntry(name=name, definition=_dump(kind, rules[name]), origin=origin, changed=changed))
        return entries

    async def get(self, kind: Kind, name: str) -> Definition:
        rules = getattr(await self.refresh(), kind)
        if name not in rules:
            raise NotFoundError(f"There is no {SINGULAR[kind]} {name!r}.")
        return _dump(kind, rules[name])

    async def put(self, kind: Kind, name: str, rule: Rule, seen: int | None = None) -> Definition:
        """Sending the stored definition again adds nothing to the history."""
        rules = getattr(await self.refresh(), kind)
        if name not in rules and len(rules) >= MAX_STORED_RULES:
            raise InputError(f"There may be at most {MAX_STORED_RULES:,} {kind}.")
        definition = _dump(kind, rule)
        stored = self._stored(kind, name)
        # The order of an experiment's arms decides who is in which.
        if not stored or stored.definition != definition or list(stored.definition) != list(definition):
            await self._write(Revision(kind, name, "put", definition, self._last_revision(kind, name)), seen)
        return definition

    async def delete(self, kind: Kind, name: str, seen: int | None = None) -> None:
        await self.get(kind, name)
        if not self._stored(kind, name):
            raise InputError(f"The {SINGULAR[kind]} {name!r} is in endcap.toml. Delete it there, or replace it here.")
        await self._write(Revision(kind, name, "delete", None, self._last_revision(kind, name)), seen)

    async def undo(self, kind: Kind, name: str, seen: int | None = None) -> None:
        """Each call goes one edit further back."""
        await self.refresh()
        target = self._undo_target(kind, name)
        if target is None:
            raise InputError(f"The {SINGULAR[kind]} {name!r} has no edit to undo.")
        await self._write(Revision(kind, name, "undo", target.definition, target.previous), seen)

    async def history(self, kind: Kind, name: str) -> History:
        await self.refresh()
        revisions = self._histories.get((kind, name), [])
        if not revisions:
            await self.get(kind, name)
        entries = [HistoryEntry.model_validate(revision._asdict()) for revision in revisions]
        return History(revisions=entries, can_undo=self._undo_target(kind, name) is not None)

    def _stored(self, kind: Kind, name: str) -> Revision | None:
        revisions = self._histories.get((kind, name))
        return revisions[0] if revisions and revisions[0].definition is not None else None

    def _last_revision(self, kind: Kind, name: str) -> int:
        revisions = self._histories.get((kind, name))
        return revisions[0].revision if revisions else 0

    def _undo_target(self, kind: Kind, name: str) -> Revision | None:
        revisions = self._histories.get((kind, name))
        if not revisions:
            return None
        previous = revisions[0].previous
        if previous == 0:
            return Revision(kind, name, "delete", None, None)
        return next((revision for revision in revisions if revision.revision == previous), None)

    async def _write(self, revision: Revision, seen: int | None) -> None:
        """Refuses an edit that would leave a rule naming one that isn't there."""
        kind = revision.kind
        name = revision.name
        conflict = EditConflictError(f"Someone else has just edited the {SINGULAR[kind]} {name!r}. Read it again.")
        last = self._last_revision(kind, name)
        if seen not in (None, last):
            raise conflict
        table = dict(getattr(self.current, kind))
        if revision.definition is not None:
            table[name] = _parse(kind, revision.definition)
        elif name in getattr(self._configured, kind):
            table[name] = getattr(self._configured, kind)[name]
        else:
            table.pop(name, None)
        known = mistakes(self.current)
        for mistake in mistakes(self.current._replace(**{kind: table})):
            if mistake not in known:
                raise InputError(f"After this edit, {mistake}.")
        row = revision.row(after=last)
        changes = self._recommender.changes
        await self._recommender.store.change([row], replace=False, after=changes.version)
        await self.refresh()
        if changes.rules.get(row[:2], row).value != row.value:
            raise conflict

    def _rebuild(self) -> None:
        changes = self._recommender.changes
        self._rule_edits = changes.rule_edits
        self._histories = histories(changes.rules.values())
        stored = [revisions[0] for revisions in self._histories.values()]
        self._parsed = {revision.revision: self._rule_of(revision) for revision in stored}
        tables: dict[Kind, dict[str, Any]] = {kind: dict(getattr(self._configured, kind)) for kind in SINGULAR}
        for revision in stored:
            rule = self._parsed[revision.revision]
            if rule is not None:
                tables[revision.kind][revision.name] = rule
        self._current = Rules(tables["scenarios"], tables["experiments"])

    def _rule_of(self, revision: Revision) -> Rule | None:
        if revision.revision in self._parsed:
            return self._parsed[revision.revision]
        try:
            return None if revision.definition is None else _parse(revision.kind, revision.definition)
        except InputError as error:  # a newer version of Endcap wrote it
            log.error("The stored %s %s is ignored. %s", SINGULAR[revision.kind], revision.name, error)
            return None
