"""What is being served, and switching between releases."""

import asyncio
from collections.abc import Callable

from pydantic import BaseModel, Field

from endcap.errors import NotFoundError, ReleaseError
from endcap.manifest import REPORT, AttributeType, Manifest, Seen
from endcap.release.repository import ReleaseRepository
from endcap_service.access import Role
from endcap_service.api import API, Reply, Text
from endcap_service.parameters import Id
from endcap_service.problems import HTTPError
from endcap_service.service import Service


class ServedRelease(BaseModel):
    release: str
    models: list[str] = Field(description="Those that make a list for a user, as `model` takes them.")
    attributes: dict[str, AttributeType] = Field(description="What `filter` and `fields` can name.")
    seen: Seen = Field(description="The default of `seen`.")


class ReleaseSummary(BaseModel):
    release: str
    created: float = Field(description="Epoch seconds.")
    events: int
    users: int
    items: int
    defaults: dict[str, str] = Field(description="For each route, the model that answers.")
    scores: dict[str, dict[str, float]] = Field(description="NDCG@10 on held-out events, by model and then by route.")
    held_back: str | None = Field(description="Why its training didn't make it current.")
    has_report: bool


class ReleaseList(BaseModel):
    current: str | None = Field(description="Every worker swaps to it as soon as it has loaded it.")
    releases: list[ReleaseSummary] = Field(description="The newest first.")


class ReleaseChoice(BaseModel, extra="forbid"):
    release: Id


def _summary(manifest: Manifest) -> Reply:
    return {
        "release": manifest.id,
        "created": manifest.created,
        **{name: manifest.summary.get(name, 0) for name in ("events", "users", "items")},
        "defaults": {route: chain[0] for route, chain in manifest.defaults.items() if chain},
        "scores": {name: entry.scores for name, entry in manifest.sources.items() if entry.scores},
        "held_back": manifest.held_back,
        "has_report": REPORT in manifest.checksums,
    }


def _listing(repository: ReleaseRepository) -> Reply:
    return {
        "current": repository.current(),
        "releases": [_summary(manifest) for manifest in reversed(repository.releases())],
    }


def _known(repository: ReleaseRepository, release_id: str) -> str:
    """Only an id that is listed may become part of a path."""
    if release_id not in {manifest.id for manifest in repository.releases()}:
        raise NotFoundError(f"There is no release {release_id!r}.")
    return release_id


def _report(repository: ReleaseRepository, release_id: str) -> bytes:
    try:
        return repository.read(f"releases/{_known(repository, release_id)}/{REPORT}")
    except FileNotFoundError:
        raise NotFoundError(f"Release {release_id} has no report.") from None


def add_routes(api: API, service: Service) -> None:
    repository = service.repository

    async def switched(switch: Callable[[], object]) -> Reply:
        """In a thread, since every file of the release is read for its checksum."""
        try:
            await asyncio.to_thread(switch)
        except ReleaseError as error:
            raise HTTPError(409, str(error)) from None
        except OSError as error:
            raise HTTPError(409, f"The service can't change its folder of releases: {error.strerror}.") from None
        return await list_releases()

    @api.endpoint("GET", "/release", Role.READ, ServedRelease)
    async def read_release() -> Reply:
        """The release that this worker serves, and what can be asked of it."""
        release = service.recommender.release
        return {
            "release": release.id,
            "models": release.manifest.models,
            "attributes": {name: column.dtype for name, column in release.catalogue.columns.items()},
            "seen": release.manifest.seen,
        }

    @api.endpoint("GET", "/releases", Role.ADMIN, ReleaseList)
    async def list_releases() -> Reply:
        """Every release with its scores, and which is current."""
        return await asyncio.to_thread(_listing, repository)

    @api.endpoint("PUT", "/release", Role.ADMIN, ReleaseList)
    async def use_release(body: ReleaseChoice) -> Reply:
        """Make a release current, even one that was held back. A damaged one is refused with a 409."""
        return await switched(lambda: repository.use(_known(repository, body.release)))

    @api.endpoint("POST", "/rollback", Role.ADMIN, ReleaseList)
    async def roll_back() -> Reply:
        """Go back to the release before the current one, passing over any that were held back. None left is a 409."""
        return await switched(repository.rollback)

    @api.endpoint("GET", "/reports/{release_id}", Role.ADMIN, None)
    async def read_report(release_id: Id) -> Text:
        """A release's training report: the source of one self-contained HTML page."""
        # As plain text, so that a browser never runs a release's file with the console's origin.
        return Text("text/plain; charset=utf-8", await asyncio.to_thread(_report, repository, release_id))
