"""`endcap batch`."""

import re
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from endcap.config import config_table
from endcap.errors import InputError
from endcap_cli import options

if TYPE_CHECKING:
    from endcap.pipeline.request import Query


def batch(
    out: Annotated[Path, Option(metavar="FILE", help="Ends in .csv or .parquet.")],
    dir: options.Dir = options.DEFAULT_DIR,
    store: options.Store = None,
    users: Annotated[Path | None, Option(metavar="FILE", help="One id a line. The default is every user.")] = None,
    model_name: Annotated[str | None, Option("--model", metavar="NAME", help="The default is the best.")] = None,
    k: Annotated[int | None, Option("-k", help="The length of the lists.", show_default="10")] = None,
    filter: Annotated[str | None, Option(help="As in the API: \"price < 20 AND brand = 'OPI'\".")] = None,
    fields: Annotated[str | None, Option(metavar="A,B", help="Attributes to add as columns.")] = None,
    scenario: Annotated[str | None, Option(metavar="NAME", help="A set of parameters from endcap.toml.")] = None,
    seen: Annotated[
        options.Seen | None, Option(help="Whether lists may repeat past items. The release decides it.")
    ] = None,
    shard: Annotated[str, Option(metavar="I/N", help="Write the Ith of N parts of the users.")] = "1/1",
) -> None:
    """Write each user's list to a file, as /recommend would answer now."""
    from endcap.release.repository import open_repository
    from endcap_training.jobs.batch import Lister, Shard, users_in
    from endcap_training.jobs.batch_files import write_lists

    part = Shard(*_shard(shard))
    given = {"model": model_name, "k": k, "filter": filter, "fields": fields and [fields], "scenario": scenario}
    query = _query(given | {"seen": seen})
    with closing(Lister(open_repository(dir), store)) as lister, options.progress_bars() as progress:
        kinds = lister.kinds(query.options.fields)
        chosen = (user for user in (users_in(users) if users else lister.everyone()) if part.has(user))
        write_lists(out, lister.lists(progress.track(chosen, description="ranking"), query), kinds)
    print(f"Wrote the lists of {lister.listed:,} users to {out}, from release {lister.recommender.release.id}.")


def _shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d+)/(\d+)", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise InputError(f"--shard {text} should be like 2/4: the second of four parts.")
    return int(match[1]), int(match[2])


def _query(given: dict[str, object]) -> "Query":
    """By way of the route's own parameters, so that each means what it does there."""
    from endcap.pipeline.parameters import Recommend, read_scenarios

    return Recommend.from_keywords(**given).to_query(read_scenarios(config_table("scenarios")))
