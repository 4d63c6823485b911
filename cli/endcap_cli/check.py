"""`endcap check`: how the files would be read, without training."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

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
    from endcap_training.reading import read_dataset

    with Console(stderr=True).status("Reading"):
        summary = read_dataset(
            list(map(Path, events or [])), Path(items) if items else None, Path(related) if related else None, reader
        ).summary
    if as_json:
        print(json.dumps(summary, indent=2))
        return
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold", no_wrap=True)
    table.add_column(overflow="fold")
    for label, lines in _sections(summary).items():
        for number, line in enumerate(filter(None, lines)):
            table.add_row("" if number else label, Text(reading.printable(line)))
    Console().print(table)


def _sections(summary: Mapping[str, Any]) -> dict[str, Iterable[str]]:
    counts = {name: summary[name] for name in ("users", "guests", "sessions", "orders", "items", "events", "liked")}
    span, match, models = summary["time_span"], summary["catalogue_match"], summary["models"]
    return {
        "Columns": (f"{ours} = {theirs or '(ignored)'}" for ours, theirs in summary["columns"].items()),
        "Not used": (", ".join(file["unused_columns"]) for file in summary["files"].values()),
        "Rows": (
            f"{role}: {file['read']:,} read = {file['kept']:,} kept + {file['rejected']:,} rejected"
            for role, file in summary["files"].items()
        ),
        "Counts": [_tally(counts)],
        "Event types": [_tally(summary["event_types"])],
        "Time span": [" to ".join(span)] if span else [],
        "Attributes": [", ".join(f"{name} ({kind})" for name, kind in summary["attributes"].items())],
        "Catalogue": [] if match is None else [f"lists the items of {match:.1%} of the events"],
        "Related": [_tally(summary["related"])],
        "Not products": (f"{item_id} {title or ''}" for item_id, title in summary["non_products"].items()),
        "Models": [
            ", ".join(name for name, obstacle in models.items() if not obstacle),
            *(f"{name} {obstacle}" for name, obstacle in models.items() if obstacle),
        ],
        "Notes": summary["notes"],
    }


def _tally(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{name} {count:,}" for name, count in counts.items() if count)
