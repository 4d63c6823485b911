"""`endcap releases`."""

import json
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from endcap.errors import InputError
from endcap_cli import options

if TYPE_CHECKING:
    from endcap.home import Home


def releases(
    action: Annotated[Literal["list", "use", "rollback", "prune"], Argument()] = "list",
    release: Annotated[str | None, Argument(metavar="[ID]", help="The release to use.")] = None,
    dir: options.Dir = options.DEFAULT_DIR,
    keep: Annotated[int, Option(min=1, envvar="ENDCAP_KEEP", help="How many of the newest `prune` keeps.")] = 3,
    as_json: options.Json = False,
) -> None:
    """List the releases, switch to one, go back to the one before, or delete old ones."""
    from endcap.home import Home

    home = Home(dir)
    if (action == "use") != (release is not None):
        raise InputError("`use` takes a release's id, and the other actions take none.")
    home.require_current()
    if release:
        home.use(release)
    elif action == "rollback":
        home.rollback()
    elif action == "prune":
        home.prune(keep)
    _show(home, as_json)


def _show(home: "Home", as_json: bool) -> None:
    rows = [
        {
            "id": manifest.id,
            "current": manifest.id == home.current(),
            "events": manifest.summary["events"],
            "scores": {name: entry.scores for name, entry in manifest.sources.items()},
        }
        for manifest in home.releases()
    ]
    lines = (
        f"{'*' if r['current'] else ' '} {r['id']}  {r['events']:,} events  {', '.join(r['scores'])}" for r in rows
    )
    print(json.dumps(rows, indent=2) if as_json else "\n".join(lines))
