"""`endcap train`."""

import sys
from collections.abc import Iterator
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

from typer import Option

from endcap_cli import options
from endcap_cli import read_options as reading
from endcap_cli.config import config_table

if TYPE_CHECKING:
    from endcap.manifest import Manifest


class Seen(StrEnum):
    hide = "hide"
    allow = "allow"


def train(
    events: reading.EventFiles = None,
    items: reading.Items = None,
    related: reading.Related = None,
    dir: options.Dir = options.DEFAULT_DIR,
    models: options.Models = None,
    budget: options.Budget = None,
    seed: options.Seed = 0,
    store: options.Store = None,
    seen: Annotated[
        Seen | None, Option(envvar="ENDCAP_SEEN", help="The default of the API's `seen`. The first log decides it.")
    ] = None,
    column: reading.Column = None,
    header: reading.Header = None,
    items_header: reading.ItemsHeader = None,
    encoding: reading.Encoding = None,
    date_format: reading.DateFormat = None,
    decimal: reading.Decimal = None,
    liked_from: reading.LikedFrom = None,
    zero_is_unrated: reading.ZeroIsUnrated = None,
    non_products: reading.NonProducts = None,
    as_json: options.Json = False,
) -> None:
    """Train on an event log and a catalogue, and make the result the current release."""
    from endcap.home import Home
    from endcap_training.build import Plan
    from endcap_training.train import read_files, train

    home = Home(dir)
    limit = None if budget is None else options.seconds(budget, "--budget")
    plan = Plan(options.names(models), seed, limit, config_table("model"), seen.value if seen else None)
    read_options = reading.read_options(
        column, header, items_header, encoding, date_format, decimal, liked_from, zero_is_unrated, non_products
    )
    dataset = read_files(home, events or [], items, related, read_options)
    counts = dataset.summary
    print(
        f"Read {counts['events']:,} events of {counts['users']:,} users and {counts['items']:,} items.", file=sys.stderr
    )
    for note in counts["notes"]:
        print(reading.printable(note), file=sys.stderr)
    saved = max((path.stat().st_mtime for path in ([items] if items else events or []) if path.exists()), default=0)
    with options.progress_bars() as progress:
        manifest = train(home, dataset, plan, progress, store, saved)
    print(manifest.model_dump_json(indent=2, exclude={"checksums"}) if as_json else "\n".join(summary(manifest)))


def summary(manifest: "Manifest") -> Iterator[str]:
    scored = {name: entry.scores for name, entry in manifest.sources.items() if entry.scores}
    if scored:
        yield f"{'NDCG@10 on held-out events':28}{'/recommend':>12}{'/next-item':>12}"
        for name, scores in scored.items():
            yield f"  {name:26}{scores['recommend']:12.4f}{scores['next_item']:12.4f}"
    else:
        yield "No model was scored: there are too few events to hold any out, or no model was trained."
    defaults = manifest.defaults
    yield f"/recommend answers from {defaults['recommend'][0]}, and /next-item from {defaults['next_item'][0]}."
    yield {
        "hide": "Lists leave out what a user has already seen (seen=hide).",
        "allow": "Lists may repeat what a user has already had (seen=allow), as suits shops that people come back to.",
    }[manifest.seen]
    yield f"Release {manifest.id} is current."
