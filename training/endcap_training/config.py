"""What a training is asked for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from endcap.errors import InputError
from endcap.manifest import Seen
from endcap_models.registry import MODELS

FITTED = (*MODELS, "neighbours", "spectral")
FREE = ("popular", "trending", "content", "repeat")  # every release has them


@dataclass(frozen=True)
class TrainConfig:
    models: Sequence[str] | None = None  # None is all that the data allows
    seed: int = 0
    budget: float | None = None  # seconds
    settings: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # for each model
    seen: Seen | None = None  # None leaves it to the data
    started: float | None = None  # when the budget began, by `time.monotonic`, if before the building did

    def __post_init__(self) -> None:
        names, settable = [*FITTED, *FREE, "ex3", "auto"], [*MODELS, "ex3"]
        if unknown := [name for name in (*(self.models or ()), *self.settings) if name not in names]:
            raise InputError(f"There is no model {unknown[0]!r}. The models are {', '.join(names)}.")
        for name, settings in self.settings.items():
            if not isinstance(settings, Mapping):
                raise InputError(f"The settings of {name} must be a table: [model.{name}].")
            if settings and name not in settable:
                raise InputError(f"{name} has no settings. The models that have are {', '.join(settable)}.")

    @property
    def named(self) -> Sequence[str]:
        return ["auto", "ex3"] if self.models is None else self.models

    def personal(self, lacks: Mapping[str, str | None]) -> list[str]:
        """Who may answer `/recommend` and `/next-item`, given what the data lacks for each model.

        `auto` combines the models that are named with it or, if there are none, all of them.
        """
        named = self.named
        possible = [name for name in FITTED if not lacks[name]]
        if impossible := [name for name in named if name in FITTED and name not in possible]:
            raise InputError(f"{impossible[0]} can't be trained on this data: it {lacks[impossible[0]]}.")
        chosen = [name for name in possible if name in named]
        if "auto" in named and possible:
            return [*(chosen or possible), "repeat", "content", "auto"]
        return chosen + [name for name in ("repeat", "content") if name in named]
