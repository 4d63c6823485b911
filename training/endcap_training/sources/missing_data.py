"""What each model needs of the data. It imports no torch, so that `endcap check` can ask too."""

import numpy as np

from endcap_training.data.dataset import Dataset
from endcap_training.data.sequences import has_sequences

# A filter of a few directions tells little about more users or items than this, and its tables grow with both.
MAX_FOR_SPECTRAL = 250_000
MAX_FOR_AUTOENCODER = 10_000  # it scores every item at every step


def missing_data(dataset: Dataset) -> dict[str, str | None]:
    """For each model, what the data lacks for it, or None."""
    events = dataset.events
    actor = events.actor[events.weight > 0]
    likes = None if len(actor) else "needs liked events"
    sequences = None if has_sequences(events) else "needs people with liked events at two different times"
    small = max(dataset.actors, len(dataset.item_ids)) <= MAX_FOR_SPECTRAL
    few = len(dataset.item_ids) <= MAX_FOR_AUTOENCODER
    described = dataset.attributes.keys() - {"available", "image"}
    related = described or dataset.related or np.any(actor[1:] == actor[:-1])
    return {
        "popular": None,
        **dict.fromkeys(["auto", "repeat", "neighbours", "lightgcn", "edgrec", "acf"], likes),
        "spectral": likes if small else f"needs at most {MAX_FOR_SPECTRAL:,} users and items",
        "autoencoder": likes if few else f"needs at most {MAX_FOR_AUTOENCODER:,} items",
        "sasrec": "needs a timestamp or a position" if dataset.ordering == "none" else sequences,
        "content": None if described else "needs an items file with attributes",
        "ex3": None if related else "needs attributes, links, or users with several items",
    }
