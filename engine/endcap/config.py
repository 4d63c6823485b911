"""The optional `endcap.toml`."""

import os
import tomllib
from pathlib import Path
from typing import Any

from endcap.errors import InputError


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
    return {
        arm["release"] for arms in experiments for arm in arms.values() if isinstance(arm, dict) and "release" in arm
    }


def config_table(name: str) -> dict[str, Any]:
    table = read_config().get(name, {})
    if not isinstance(table, dict):
        raise InputError(f"In endcap.toml, `{name}` must be a table: [{name}].")
    return table
