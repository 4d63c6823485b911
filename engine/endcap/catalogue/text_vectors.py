"""What each item means, as one vector: from its text by the sentence encoder, and from the user's own vector."""

from collections.abc import Mapping, Sequence
from functools import reduce
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import orjson
from pydantic import BaseModel
from xxhash import xxh3_64_hexdigest

from endcap.arrays import Floats, mapped, unit_vectors
from endcap.catalogue.own_vectors import pack_vector, unpack_vectors
from endcap.catalogue.values import text_of
from endcap.events.changes import ENCODED, VECTOR, Value
from endcap.retrieval.index import ItemIndex
from endcap.text.encoder import TextEncoder

FOLDER = "text"
WORDING_FILE = "wording.json"
# A new item may have these even if no item of the release has.
USUAL_WEIGHTS = {"title": 1.0, "description": 0.5}

Columns = Mapping[str, Sequence[Value]]
Fields = Mapping[str, Value]


class Wording(BaseModel, frozen=True):
    """Which attributes say what an item is."""

    weights: dict[str, float] = {}  # each counts by its weight, however long its text is
    whole: str | None = None  # the one that is encoded as a whole too, beside its words

    def encode(self, encoder: TextEncoder, columns: Columns, stored_only: bool = False) -> Floats:
        """[items, the model's width] unit vectors."""
        parts = [
            weight * encoder.encode(list(map(text_of, columns[name])), name == self.whole, stored_only)
            for name, weight in self.weights.items()
        ]
        return unit_vectors(reduce(np.add, parts))


class Projection(NamedTuple):
    """Takes from vectors what the catalogue's have in common, and keeps their principal components.

    Subtracting the mean would do the same for those items, but would make all items alike that are unlike them.
    """

    common: Floats  # [width before] the mean's direction
    axes: Floats  # [width before, width after]

    def apply(self, vectors: Floats) -> Floats:
        """Unit vectors, but for those that were zero."""
        return unit_vectors((vectors - np.outer(vectors @ self.common, self.common)) @ self.axes)

    @classmethod
    def load(cls, path: Path) -> Self | None:
        if not path.exists():
            return None
        table = mapped(path)
        return cls(table[:, 0], table[:, 1:])

    def save(self, path: Path) -> None:
        np.save(path, np.column_stack(self).astype(np.float32))


class TextSpace(NamedTuple):
    """How an item's vector is made. Where there are both, the text and the user's vector each fill half of it."""

    encoder: TextEncoder | None
    wording: Wording
    of_text: Projection | None
    of_own_vectors: Projection | None

    @classmethod
    def load(cls, folder: Path) -> Self:
        of_text = Projection.load(folder / "text-projection.npy")
        wording = Wording.model_validate_json((folder / WORDING_FILE).read_bytes())
        encoder = TextEncoder(folder) if of_text else None
        return cls(encoder, wording, of_text, Projection.load(folder / "own-projection.npy"))

    def save(self, folder: Path) -> None:
        """Beside the encoder, which has been written there."""
        folder.mkdir(exist_ok=True)
        (folder / WORDING_FILE).write_bytes(self.wording.model_dump_json().encode())
        if self.of_text:
            self.of_text.save(folder / "text-projection.npy")
        if self.of_own_vectors:
            self.of_own_vectors.save(folder / "own-projection.npy")

    def project(self, encoded: Floats | None, own_vectors: Sequence[Value]) -> Floats:
        """[items, width] from what `Wording.encode` gave, and the users' vectors as they are stored."""
        parts = []
        if self.of_text and encoded is not None:
            parts.append(self.of_text.apply(encoded))
        if self.of_own_vectors:
            parts.append(self.of_own_vectors.apply(unpack_vectors(own_vectors, self.own_width)))
        return unit_vectors(np.hstack(parts))

    @property
    def own_width(self) -> int:
        """Of the users' vectors; 0 if there were none."""
        return len(self.of_own_vectors.common) if self.of_own_vectors else 0


class TextVectors:
    """A new item is encoded once, by the worker that it was sent to, which stores the result in its `ENCODED` field.

    That value starts with a digest of the model and the text. A worker that finds another encodes the item itself.
    """

    def __init__(self, folder: Path) -> None:
        self.index = ItemIndex.load(folder)
        self.space = TextSpace.load(folder)
        wording = self.space.wording
        self._wording = Wording(weights=USUAL_WEIGHTS | wording.weights, whole=wording.whole)

    @classmethod
    def load(cls, release_folder: Path) -> Self | None:
        return cls(release_folder / FOLDER) if (release_folder / FOLDER).exists() else None

    @staticmethod
    def write(release_folder: Path, space: TextSpace, vectors: Floats) -> None:
        space.save(release_folder / FOLDER)
        ItemIndex.build(np.ascontiguousarray(vectors, np.float32)).save(release_folder / FOLDER)

    def embed(self, items: Sequence[Fields]) -> Floats:
        """[items, width] for items that the release doesn't have."""
        encoded = None
        if self.space.encoder:
            encodings = dict(enumerate(str(item.get(ENCODED)) for item in items)) | self.new_encodings(items)
            packed = [encoding.partition(" ")[2] for encoding in encodings.values()]
            encoded = unpack_vectors(packed, self.space.encoder.width)
        return self.space.project(encoded, [item.get(VECTOR) for item in items])

    def new_encodings(self, items: Sequence[Fields]) -> dict[int, str]:
        """By position, the `ENCODED` of each item whose own is missing or out of date. One takes about 1 ms."""
        encoder = self.space.encoder
        if not encoder:
            return {}
        recipe = encoder.card.digest, self._wording.model_dump()
        texts = [[text_of(item.get(name)) for name in self._wording.weights] for item in items]
        digests = [xxh3_64_hexdigest(orjson.dumps([recipe, each])) for each in texts]
        rows = [row for row, item in enumerate(items) if not str(item.get(ENCODED)).startswith(digests[row])]
        if not rows:
            return {}
        columns = {name: [items[row].get(name) for row in rows] for name in self._wording.weights}
        vectors = self._wording.encode(encoder, columns)
        return {row: f"{digests[row]} {pack_vector(vector)}" for row, vector in zip(rows, vectors, strict=True)}
