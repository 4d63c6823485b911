"""Settings that the commands and the Python API share, and the optional `endcap.toml`."""

import os
import re
import tomllib
from pathlib import Path
from typing import Any

from endcap.errors import InputError

DEFAULT_DIR = "endcap-data"
SECONDS_IN = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}


def seconds(duration: str, option: str) -> float:
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhd]?)", duration.strip())
    if not match or not float(match[1]):
        raise InputError(f"{option} must be a length of time, such as 90s, 10m or 6h, not {duration!r}.")
    return float(match[1]) * SECONDS_IN[match[2]]


def read_config() -> dict[str, Any]:
    """The file that `ENDCAP_CONFIG` names or, if there is one, `endcap.toml` in the working folder."""
    named = os.environ.get("ENDCAP_CONFIG")
    path = Path(named or "endcap.toml")
    if not named and not path.exists():
        return {}
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"Can't read {path}: {error}") from error


def tested_releases() -> set[str]:
    """The releases that the arms of experiments name, which must not be pruned."""
    experiments = [arms for arms in config_table("experiments").values() if isinstance(arms, dict)]
    arms = [arm for experiment in experiments for arm in experiment.values() if isinstance(arm, dict)]
    return {arm["release"] for arm in arms if "release" in arm}


def config_table(name: str) -> dict[str, Any]:
    table = read_config().get(name, {})
    if not isinstance(table, dict):
        raise InputError(f"In endcap.toml, `{name}` must be a table: [{name}].")
    return table
