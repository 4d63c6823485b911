"""The arms of A/B tests, and which one a person is in."""

import hashlib
from bisect import bisect_right
from collections.abc import Mapping
from itertools import accumulate
from typing import Annotated, ClassVar, Literal

from pydantic import Field, StringConstraints

from endcap.errors import InputError
from endcap.events.event import Id
from endcap.events.request_ids import Assignment
from endcap.pipeline.parameters import Scenario

Name = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]{1,64}$")]


class Arm(Scenario):
    """Parameters as in a scenario, on top of any that it names."""

    FORBIDDEN: ClassVar = {"experiment", "session_id", "cursor", "route"}

    weight: float = Field(1, ge=0, le=1e9)
    release: Id | None = None
    holdout: Literal["bestsellers", "nothing"] | None = Field(
        None, description="What it shows instead of a model's list."
    )


Arms = Annotated[dict[Name, Arm], Field(min_length=1)]
Experiments = Mapping[str, Mapping[str, Arm]]


def assign(experiments: Experiments, experiment: str, actor: str | None) -> Assignment | None:
    """From a hash alone, so that every replica agrees. Someone with no id is in no arm."""
    if experiment not in experiments:
        raise InputError(f"There is no experiment {experiment!r}. There are: {', '.join(experiments) or 'none'}.")
    if actor is None:
        return None
    arms = experiments[experiment]
    digest = person_digest(experiment, actor)
    cumulative_weights = list(accumulate(arm.weight for arm in arms.values()))
    draw = int(digest[:12], 16) / 2**48 * cumulative_weights[-1]
    return Assignment(experiment, list(arms)[bisect_right(cumulative_weights, draw)], digest)


def person_digest(experiment: str, actor: str) -> str:
    return hashlib.blake2b(f"{experiment}.{actor}".encode(), digest_size=8).hexdigest()
