"""How a worker is set up."""

from pathlib import Path
from typing import Self

from pydantic import BaseModel, Field, PositiveFloat, model_validator

from endcap.pipeline.arms import Arms, Name
from endcap.pipeline.parameters import Scenario
from endcap.stores.base import SESSION_SECONDS, STORE_TIMEOUT


class Settings(BaseModel, frozen=True, extra="forbid"):
    dir: str | Path
    store: str | None = Field(None, repr=False)  # it may hold a password
    store_timeout: PositiveFloat = STORE_TIMEOUT
    session_seconds: PositiveFloat = SESSION_SECONDS
    cursor_seconds: PositiveFloat = 15 * 60
    cors_origins: list[str] = []
    access_log: bool = False
    scenarios: dict[str, Scenario] = {}
    experiments: dict[Name, Arms] = {}

    @model_validator(mode="after")
    def _names_exist(self) -> Self:
        arms = [arm for arms in self.experiments.values() for arm in arms.values()]
        unknown_scenarios = {arm.scenario for arm in arms if arm.scenario} - self.scenarios.keys()
        if unknown_scenarios:
            raise ValueError(f"an arm names the scenario {min(unknown_scenarios)!r}, which isn't there")
        named_experiments = {scenario.experiment for scenario in self.scenarios.values() if scenario.experiment}
        unknown_experiments = named_experiments - self.experiments.keys()
        if unknown_experiments:
            raise ValueError(f"a scenario names the experiment {min(unknown_experiments)!r}, which isn't there")
        if not all(any(arm.weight for arm in arms.values()) for arms in self.experiments.values()):
            raise ValueError("each experiment needs an arm with a weight above 0")
        return self

    @property
    def releases(self) -> set[str]:
        """Those that arms name."""
        return {arm.release for arms in self.experiments.values() for arm in arms.values() if arm.release}
