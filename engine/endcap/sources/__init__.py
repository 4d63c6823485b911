"""Sources propose items for a batch of histories, and score any item."""

from collections.abc import Callable

from endcap.sources.base import Source
from endcap.sources.counts import Popular, Trending
from endcap.sources.related import Related
from endcap.sources.sparse import Neighbours, Repeat
from endcap.sources.vectors import Content, Neural

# Each is called with its folder in the release and the manifest's `serving` arguments.
KINDS: dict[str, Callable[..., Source]] = {
    "neural": Neural,
    "neighbours": Neighbours,
    "repeat": Repeat,
    "content": Content,
    "popular": Popular,
    "trending": Trending,
    "related": Related,
}
