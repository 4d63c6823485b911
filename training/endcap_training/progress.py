"""What is shown on stderr while work goes on."""

import sys
from collections.abc import Mapping
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from endcap.errors import printable


def progress_bars(shown: bool = True) -> Progress:
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    return Progress(*columns, console=Console(stderr=True, quiet=not shown), refresh_per_second=2, disable=not shown)


def show_reading(summary: Mapping[str, Any]) -> None:
    read = f"Read {summary['events']:,} events of {summary['users']:,} users and {summary['items']:,} items."
    print(read, *map(printable, summary["notes"]), sep="\n", file=sys.stderr)
