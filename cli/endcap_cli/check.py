"""`endcap check`: how the files would be read, without training."""

import json
import sys

from rich.console import Console
from rich.table import Table
from rich.text import Text

import endcap
from endcap.errors import printable
from endcap_cli import read_options as reading
from endcap_cli.options import Json
from endcap_training.reading.options import ReadOptions


@reading.reads_files
def check(
    reader: ReadOptions,
    events: reading.EventFiles = None,
    items: reading.Items = None,
    related: reading.Related = None,
    as_json: Json = False,
) -> None:
    """Show how your files are read: the columns, the counts, and the rows that are rejected."""
    with Console(stderr=True).status("Reading"):
        summary = endcap.check(events, items, related, **dict(reader))
    if as_json:
        print(json.dumps(summary.model_dump(), indent=2))
    else:
        Console().print(_table(summary.sections()))
    for note in summary.notes:
        print(printable(note), file=sys.stderr)


def _table(sections: dict[str, list[str]]) -> Table:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold", no_wrap=True)
    table.add_column(overflow="fold")
    for label, lines in sections.items():
        for number, line in enumerate(lines):
            table.add_row("" if number else label, Text(printable(line)))
    return table
