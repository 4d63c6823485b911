"""`endcap evaluate`."""

import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from endcap.errors import InputError, printable
from endcap_cli import options
from endcap_cli import read_options as reading
from endcap_cli.train import plan_of
from endcap_training.reading.options import ReadOptions

Split = Literal["time", "random", "leave-one-out"]


@reading.reads_files
def evaluate(
    reader: ReadOptions,
    events: reading.EventFiles = None,
    items: reading.Items = None,
    related: reading.Related = None,
    split: Annotated[Split | None, Option(help="What to hold out. The default suits the log.")] = None,
    holdout: Annotated[float, Option(min=0.001, max=0.9, help="The share for a time or random split.")] = 0.2,
    test: Annotated[Path | None, Option(metavar="FILE", help="Events to predict, in place of a split.")] = None,
    models: options.Models = None,
    k: Annotated[int, Option("-k", min=1, max=500, help="The length of the lists.")] = 10,
    budget: options.Budget = None,
    seed: options.Seed = 0,
    seen: Annotated[
        options.Seen | None,
        Option(envvar="ENDCAP_SEEN", help="Whether lists may repeat past items. The log decides it."),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Score the models on held-out events, beside recent bestsellers and buy-again. No release is kept."""
    if split and test:
        raise InputError("Give --split or --test, not both.")
    from endcap_training.jobs.evaluate import evaluate
    from endcap_training.reading import read_dataset
    from endcap_training.report import evaluation as evaluation_text
    from endcap_training.validation import splits as holdouts

    config = plan_of(models, budget, seed, seen)
    dataset = read_dataset(
        list(map(Path, events or [])), Path(items) if items else None, Path(related) if related else None, reader
    )
    for note in dataset.summary["notes"]:
        print(printable(note), file=sys.stderr)
    parted = (
        holdouts.with_test_file(dataset, test, reader) if test else holdouts.hold_out(dataset, split, holdout, seed)
    )
    with options.progress_bars() as progress:
        evaluation = evaluate(parted, config, k, progress)
    print(json.dumps(asdict(evaluation), indent=2) if as_json else "\n".join(evaluation_text.lines(evaluation)))
