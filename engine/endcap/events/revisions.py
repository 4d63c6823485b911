"""The stored form of scenarios and A/B tests: each edit is a row of its own."""

from collections import defaultdict
from collections.abc import Iterable
from operator import attrgetter
from typing import Any, Literal, NamedTuple, Self

import orjson

from endcap.events.changes import RULE, Change

MAX_REVISIONS = 50  # of one rule; a training drops the older ones

Kind = Literal["scenarios", "experiments"]
Action = Literal["put", "delete", "undo"]
Definition = dict[str, Any]  # JSON, as the rule was given


class Revision(NamedTuple):
    kind: Kind
    name: str
    action: Action
    definition: Definition | None  # None leaves the name to endcap.toml, if that has it
    previous: int | None  # the revision that an undo goes back to; 0 is the time before the first, and None is none
    revision: int = 0  # the row's version
    time: float = 0

    @classmethod
    def of(cls, row: Change) -> Self:
        return cls._make([*orjson.loads(str(row.value)), row.version, row.time])

    def row(self, after: int) -> Change:
        """Edits that follow the same revision have the same subject, so the store can let only one of them in."""
        content = [self.kind, self.name, self.action, self.definition, self.previous]
        return Change(f"{self.kind}/{self.name}/{after}", RULE, orjson.dumps(content).decode())


def histories(rows: Iterable[Change]) -> dict[tuple[Kind, str], list[Revision]]:
    """Each rule's latest revisions, the newest first. That one holds."""
    by_rule: dict[tuple[Kind, str], list[Revision]] = defaultdict(list)
    for revision in map(Revision.of, sorted(rows, key=attrgetter("version"), reverse=True)):
        by_rule[revision.kind, revision.name].append(revision)
    return {rule: revisions[:MAX_REVISIONS] for rule, revisions in by_rule.items()}


def recent_rows(rows: Iterable[Change]) -> list[Change]:
    """Those that `histories` keeps."""
    rows = list(rows)
    versions = {revision.revision for revisions in histories(rows).values() for revision in revisions}
    return [row for row in rows if row.version in versions]


def tested_releases(rows: Iterable[Change]) -> set[str]:
    """The releases that the arms of the stored A/B tests name."""
    current = (revisions[0] for (kind, _), revisions in histories(rows).items() if kind == "experiments")
    arms = [arm for revision in current for arm in (revision.definition or {}).values()]
    return {arm["release"] for arm in arms if arm.get("release")}
