"""A release, opened for serving."""

from pathlib import Path
from typing import cast

from endcap.catalogue.catalogue import Catalogue
from endcap.errors import InputError
from endcap.events.changes import CHANGES, Changes
from endcap.item_sets.explainer import Explainer
from endcap.item_sets.substitutes import Substitutes
from endcap.pipeline.request import Options
from endcap.ranker.ranker import Ranker
from endcap.release.checksums import verify
from endcap.release.interactions import TrainedEvents
from endcap.sources import KINDS
from endcap.sources.popularity import Trending


class Release:
    def __init__(self, folder: Path) -> None:
        self.manifest = manifest = verify(folder)
        self.id = manifest.id
        self.saved_changes = Changes.read(folder / CHANGES)
        self.catalogue = Catalogue(folder, manifest.attributes, manifest.items_saved)
        self.trained = TrainedEvents(folder / "history", manifest, self.catalogue)
        self.sources = {
            name: KINDS[entry.serving.source_type](
                folder / "sources" / name, **entry.serving.model_dump(exclude={"source_type"})
            )
            for name, entry in manifest.sources.items()
            if name != "auto"
        }
        self.rankers = {task: Ranker(folder / "sources/auto", task, spec) for task, spec in manifest.rankers.items()}
        self.trending = cast(Trending, self.sources["trending"])
        self.explainer = Explainer(folder / "sources/ex3", self.catalogue) if "ex3" in self.sources else None
        self.substitutes = Substitutes(folder / "sources/together") if "together" in self.sources else None

    def chain(self, options: Options) -> list[str]:
        """The source that answers, then those that fill what it leaves."""
        defaults = self.manifest.fallback_chains[options.task]
        if options.model in (None, "auto"):
            chain = defaults
        elif options.model in self.sources:
            chain = list(dict.fromkeys([options.model, "popular"]))
        else:
            raise InputError(f"This release has no model {options.model!r}. It has: auto, {', '.join(self.sources)}.")
        for name, _ in options.shares:
            if name not in self.manifest.components(chain[0]):
                raise InputError(f"The model {chain[0]} has no {name} share to turn down. Add model=edgrec.")
        return chain
