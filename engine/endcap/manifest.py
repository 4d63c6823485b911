"""What a release says about itself."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, Self

import orjson
from pydantic import BaseModel

from endcap.errors import ReleaseError

FORMAT = 1
MANIFEST, REPORT = "manifest.json", "report.html"

AttributeType = Literal["number", "flag", "text", "list"]
Seen = Literal["hide", "allow"]


class SourceEntry(BaseModel, frozen=True):
    kind: str  # which class of `endcap.sources` reads its folder
    serving: dict[str, Any] = {}  # that class's keyword arguments
    settings: dict[str, Any] = {}
    scores: dict[str, float] = {}  # validation NDCG@10 for each route
    seconds: float = 0
    epoch_seconds: float | None = None


class Gain(BaseModel, frozen=True):
    """How much higher a route's NDCG@10 is than a baseline's, on the held-out events."""

    baseline: float
    mean: float
    margin: float  # half the width of the 95% interval


class LogEntry(BaseModel, frozen=True):
    """Which store's log a training read, and how far."""

    epoch: str
    places: dict[int, int]  # the last place in each partition
    archived: str  # the last file of the archive that the release has learnt from; empty if there was none


class Manifest(BaseModel, frozen=True):
    format: int = FORMAT
    id: str
    created: float
    seed: int
    order: Literal["timestamp", "position", "none"]
    last_event: float  # the newest time in the training data, rows dated in the future aside; 0 without clock times
    event_types: list[str]
    liked_from: float | None
    usual_strength: float  # of a liked training event; live events are weighed against it
    seen: Seen
    attributes: dict[str, AttributeType]
    items_saved: float  # when the items file was written; later catalogue changes win over it
    sources: dict[str, SourceEntry]
    defaults: dict[str, list[str]]  # for each route, the source that answers and then those that fill its list
    gains: dict[str, dict[str, Gain]] = {}  # for each route and baseline
    columns: dict[str, str]
    summary: dict[str, Any]
    lineage: str = ""  # the id of the first release in its folder
    log: LogEntry | None = None
    held_back: str | None = None  # why it wasn't made current
    checksums: dict[str, str] = {}

    @property
    def models(self) -> list[str]:
        """What `/recommend` can be asked to answer from."""
        names = (name for name, entry in self.sources.items() if entry.kind not in ("trending", "related"))
        return list(dict.fromkeys(["auto", *names]))

    def write(self, folder: Path) -> None:
        (folder / MANIFEST).write_text(self.model_dump_json(), "utf-8")

    @classmethod
    def read(cls, folder: Path) -> Self:
        return cls.of(folder.name, (folder / MANIFEST).read_bytes)

    @classmethod
    def of(cls, release_id: str, read: Callable[[], bytes]) -> Self:
        try:
            content = orjson.loads(read())
            if content["format"] > FORMAT:
                raise ReleaseError(f"Release {release_id} has format {content['format']}; upgrade Endcap to use it.")
            return cls.model_validate(content)
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise ReleaseError(f"Release {release_id} has no readable manifest: {error}") from error
