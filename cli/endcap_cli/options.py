"""The options and terminal habits that several commands share."""

import re
from typing import Annotated, Literal

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn
from typer import Option

from endcap.errors import InputError

DEFAULT_DIR = "endcap-data"
KEEP = 5  # releases
UNITS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}

Dir = Annotated[
    str, Option("--dir", metavar="DIR", envvar="ENDCAP_DIR", help="A folder, or s3://bucket/prefix, for the releases.")
]
Store = Annotated[
    str | None,
    Option(
        metavar="URL",
        envvar="ENDCAP_STORE",
        help="redis://host:6379/0, redis+cluster://… or redis+sentinel://…; the default is SQLite, in --dir.",
        show_default=False,  # endcap.toml's may hold a password
    ),
]
Port = Annotated[int, Option(min=1, max=65535, envvar="ENDCAP_PORT")]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Models = Annotated[
    str | None, Option(metavar="A,B", envvar="ENDCAP_MODELS", help="The default is all that the data allows.")
]
Budget = Annotated[
    str | None,
    Option(
        metavar="10m",
        envvar="ENDCAP_BUDGET",
        help="The most time to train for. With auto, the default is 9m for each million events.",
    ),
]
Seed = Annotated[int, Option(min=0, max=2**32 - 1, envvar="ENDCAP_SEED")]
Seen = Literal["hide", "allow"]


def seconds(duration: str, option: str) -> float:
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhd]?)", duration.strip())
    if not match or not float(match[1]):
        raise InputError(f"{option} {duration} isn't a length of time, such as 90s, 10m or 6h.")
    return float(match[1]) * UNITS[match[2]]


def names(text: str | None) -> list[str] | None:
    return None if text is None else [name.strip() for name in text.split(",") if name.strip()]


def progress_bars() -> Progress:
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    return Progress(*columns, console=Console(stderr=True), refresh_per_second=2)
