"""Sources propose items for a batch of histories, and score any item."""

from collections.abc import Callable

from endcap.sources.base import Source
from endcap.sources.content import Content
from endcap.sources.embedding import EmbeddingSource
from endcap.sources.item_item import Neighbours
from endcap.sources.popularity import Popular, Trending
from endcap.sources.precomputed import Related
from endcap.sources.repeat import Repeat

# Each is called with its folder in the release and the manifest's `serving` arguments.
KINDS: dict[str, Callable[..., Source]] = {
    "embedding": EmbeddingSource,
    "item_item": Neighbours,
    "repeat": Repeat,
    "content": Content,
    "popular": Popular,
    "trending": Trending,
    "precomputed": Related,
}
