"""The parameters of the list routes, and how they become a query."""

from collections.abc import Mapping
from typing import Annotated, ClassVar, Literal, Self

from pydantic import BaseModel, Field, StringConstraints, model_validator

from endcap.catalogue.filters import MAX_LENGTH, parse_filter
from endcap.errors import InputError
from endcap.events.weights import event_type_of
from endcap.manifest import Seen
from endcap.pipeline.request import Options, TaskName

MAX_K, MAX_ID, MAX_BATCH, MAX_RANKED, MAX_RULES, MAX_BOOST = 500, 256, 1000, 5000, 10, 1000

Id = Annotated[str, StringConstraints(min_length=1, max_length=MAX_ID)]
Ids = Annotated[tuple[Id, ...], Field(max_length=MAX_BATCH, fail_fast=True)]
Filter = Annotated[str, StringConstraints(max_length=MAX_LENGTH)]
Share = Annotated[float, Field(ge=0, le=1)]
K = Annotated[int, Field(ge=1, le=MAX_K, description="How many items.")]


class FilterParams(BaseModel, extra="forbid"):
    """What every route that picks items takes."""

    scenario: Id | None = Field(None, description="A named set of these parameters, from `endcap.toml`.")
    filter: Filter | None = Field(None, examples=["price < 20 AND brand IN ('OPI', 'Essie')"])
    exclude: Ids = Field((), description="Items to leave out. Repeat the parameter for each.")
    fields: tuple[Filter, ...] = Field((), max_length=100, description="Attributes to send too: `title,price`.")
    boost: tuple[Filter, ...] = Field(
        (), max_length=MAX_RULES, description="`FILTER => FACTOR` divides the rank of the items that match."
    )
    variants: Literal["one", "all"] = Field("one", description="How many items of one `group_id` to show.")


class RerankParams(FilterParams):
    pin: tuple[Filter, ...] = Field(
        (), max_length=MAX_RULES, description="`FILTER => POSITION` gives a place to the best item that matches."
    )
    diversity: Share = Field(0, description="From 0, the model's order, to 1, items as unlike as they can be.")


class PageParams(BaseModel, extra="forbid"):
    k: K = 10
    cursor: Id | None = Field(None, description="`start` for a first page, then each reply's `next_cursor`.")


class SessionParams(BaseModel, extra="forbid"):
    session_id: Id | None = Field(None, description="Adds the current visit.")
    experiment: Id | None = Field(None, description="Split people between this A/B test's arms, from `endcap.toml`.")


class ModelParams(SessionParams):
    model: Id | None = Field(None, description="Answer from this source. The default is the release's best.")
    reasons: bool = Field(False, description="Say why each item is there. It costs about as much as 20 lists.")
    conformity: Share | None = Field(None, description="For `edgrec`: how much of its conformity score to keep.")
    context: Share | None = Field(None, description="For `edgrec`: how much of its context score to keep.")


class SeenParams(BaseModel, extra="forbid"):
    seen: Seen | None = Field(None, description="Whether items in the history may come. The release has a default.")
    hide: tuple[Id, ...] = Field((), max_length=MAX_RULES, description="Only these event types hide an item.")
    hide_days: float | None = Field(None, gt=0, le=1e6, description="Only events this recent hide an item.")
    repeatable: Filter | None = Field(None, description="A filter for the items that no event hides.")


class Scenario(SeenParams, ModelParams, PageParams, RerankParams):
    """Defaults for any route, which takes those that it has."""

    UNFIT: ClassVar = {"scenario", "session_id", "cursor"}

    @model_validator(mode="after")
    def _is_usable(self) -> Self:
        if unfit := self.model_fields_set & self.UNFIT:
            raise ValueError(f"{min(unfit)} can't be set here")
        try:
            options_of("recommend", self)
        except InputError as error:
            raise ValueError(str(error).rstrip(".")) from None
        return self


def scenario_of(parameters: FilterParams, scenarios: Mapping[str, Scenario]) -> Scenario | None:
    if parameters.scenario is not None and parameters.scenario not in scenarios:
        known = ", ".join(scenarios) or "none"
        raise InputError(f"There is no scenario {parameters.scenario!r}. endcap.toml has: {known}.")
    return scenarios.get(parameters.scenario or "")


def filled_in(parameters: FilterParams, scenario: Scenario | None) -> tuple[str, ...]:
    """Give the request the scenario's parameters that it lacks. Returns the scenario's filter, which holds too."""
    if scenario is None:
        return ()
    for name in scenario.model_fields_set & type(parameters).model_fields.keys() - {"filter"}:
        if name in ("exclude", "boost", "pin"):
            setattr(parameters, name, getattr(scenario, name) + getattr(parameters, name))
        elif name not in parameters.model_fields_set or name == "scenario":
            setattr(parameters, name, getattr(scenario, name))
    return (scenario.filter,) if scenario.filter else ()


def with_scenario(parameters: FilterParams, scenarios: Mapping[str, Scenario]) -> tuple[str, ...]:
    return filled_in(parameters, scenario_of(parameters, scenarios))


def options_of(task: TaskName, parameters: FilterParams, filters: tuple[str, ...] = ()) -> Options:
    """Only what was given is looked at, so that a plain request pays for no rule."""
    given = {name: getattr(parameters, name) for name in parameters.model_fields_set}
    options = {name: given[name] for name in given.keys() & PASSED_ON}
    if given.keys() & REWORDED or filters:
        options |= {
            "filters": tuple(_checked(text) for text in (*filters, parameters.filter) if text),
            "repeatable": given.get("repeatable") and _checked(given["repeatable"]),
            "fields": tuple(dict.fromkeys(_names(parameters.fields))),
            "hide": tuple(map(event_type_of, _names(given.get("hide", ())))),
            "boosts": tuple(map(_boost, parameters.boost)),
            "pins": tuple(map(_pin, given.get("pin", ()))),
            "shares": tuple((name, given[name]) for name in SHARES if given.get(name) is not None),
        }
    return Options(task, **options)


SHARES = ("conformity", "context")
PASSED_ON = {"model", "seen", "hide_days", "diversity", "variants", "reasons"}
REWORDED = {"filter", "repeatable", "fields", "hide", "boost", "pin", *SHARES}


def _names(lists: tuple[str, ...]) -> list[str]:
    return [name.strip() for text in lists for name in text.split(",") if name.strip()]


def _checked(filter: str) -> str:
    parse_filter(filter)
    return filter


def _rule(text: str) -> tuple[str, float]:
    """A filter and the number after its `=>`, which is 0 if it is missing."""
    filter, _, number = text.rpartition("=>")
    try:
        return filter.strip(), float(number) if filter.strip() else 0
    except ValueError:
        return filter, 0


def _boost(text: str) -> tuple[str, float]:
    filter, factor = _rule(text)
    if not 1 / MAX_BOOST <= factor <= MAX_BOOST:
        raise InputError(f"boost: Give a filter and a factor from {1 / MAX_BOOST} to {MAX_BOOST}: brand = 'OPI' => 2.")
    return _checked(filter), factor


def _pin(text: str) -> tuple[str, int]:
    filter, position = _rule(text)
    if position not in range(1, MAX_K + 1):
        raise InputError(f"pin: Give a filter and a position from 1 to {MAX_K}: item_id = '85123A' => 1.")
    return _checked(filter), int(position)
