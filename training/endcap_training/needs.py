"""What each model needs of the data. It imports no torch, so that `endcap check` can ask too."""

from endcap_training.dataset import Dataset

# A filter of a few directions tells little about more users or items than this, and its tables grow with both.
MOST_FOR_SPECTRAL = 250_000
MOST_FOR_AUTOENCODER = 10_000  # it scores every item at every step


def obstacles(dataset: Dataset) -> dict[str, str | None]:
    """For each model, what the data lacks for it, or None."""
    events = dataset.events
    liked = slice(None) if events.strength.all() else events.strength > 0
    owner, time, basket = events.owner[liked], events.time[liked], events.basket[liked]
    same_owner = owner[1:] == owner[:-1]
    follows = same_owner & ((basket[1:] != basket[:-1]) | ((basket[1:] < 0) & (time[1:] != time[:-1])))
    likes = None if len(owner) else "needs liked events"
    sequences = None if follows.any() else "needs someone with liked events at two different times"
    small = max(dataset.owners, len(dataset.item_ids)) <= MOST_FOR_SPECTRAL
    few = len(dataset.item_ids) <= MOST_FOR_AUTOENCODER
    described = dataset.attributes.keys() - {"available", "image"}
    related = described or dataset.related or same_owner.any()
    return {
        "popular": None,
        **dict.fromkeys(["auto", "repeat", "neighbours", "lightgcn", "edgrec", "acf"], likes),
        "spectral": likes if small else f"needs at most {MOST_FOR_SPECTRAL:,} users and items",
        "autoencoder": likes if few else f"needs at most {MOST_FOR_AUTOENCODER:,} items",
        "sasrec": "needs a timestamp or a position" if dataset.order == "none" else sequences,
        "content": None if described else "needs an items file with attributes",
        "ex3": None if related else "needs attributes, links, or users with several items",
    }
