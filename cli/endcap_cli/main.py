"""The commands, and the one place where a failure becomes a message."""

import inspect
import os
import sys
from collections.abc import Callable
from typing import Any

import typer

from endcap.config import read_config
from endcap.errors import EndcapError, InputError
from endcap.extras import extra_advice
from endcap_cli.batch import batch
from endcap_cli.check import check
from endcap_cli.demo import demo
from endcap_cli.evaluate import evaluate
from endcap_cli.options import error_text
from endcap_cli.releases import releases
from endcap_cli.serve import serve
from endcap_cli.train import train
from endcap_training.neural.variables import TORCH_VARIABLES

COMMANDS: list[Callable[..., None]] = [demo, check, train, evaluate, serve, batch, releases]
TABLES = {"read", "model", "scenarios", "experiments"}  # of endcap.toml, beside the options

app = typer.Typer(
    help="A self-hosted recommendation service: an event log in, recommendations over HTTP out.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in COMMANDS:
    app.command()(command)


def configured_defaults() -> dict[str, dict[str, Any]]:
    """A top-level key of endcap.toml is the default of that option, in every command that has it."""
    defaults = {key.replace("-", "_"): value for key, value in read_config().items() if key not in TABLES}
    known = {name for command in COMMANDS for name in inspect.signature(command).parameters}
    if "own_store" in defaults:  # a trial's folder often has a copy of the file
        raise InputError("endcap.toml has `own-store`, which can be given only on the command line.")
    unknown = defaults.keys() - known
    if unknown:
        raise InputError(f"endcap.toml has `{min(unknown)}`, which is no option of any command.")
    if isinstance(defaults.get("models"), list):
        defaults["models"] = ",".join(map(str, defaults["models"]))
    return {command.__name__: defaults for command in COMMANDS}


def main() -> None:
    # NumPy's threads and torch's each spin while the others work, which made fitting a ranker three times slower.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    for name, value in TORCH_VARIABLES.items():
        os.environ.setdefault(name, value)
    try:
        app(default_map=configured_defaults())
    except (EndcapError, OSError) as error:
        sys.exit(error_text(error))
    except ModuleNotFoundError as error:
        advice = extra_advice(error)
        if advice is None:
            raise
        sys.exit(f"Error: {advice}")
