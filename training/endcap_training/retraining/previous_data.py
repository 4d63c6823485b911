"""A release's `history/`: every event and link, guests' too, so that a later training can go on from it alone."""

from pathlib import Path

import numpy as np
import orjson

from endcap.arrays import mapped, offsets_of
from endcap.catalogue.catalogue import Catalogue
from endcap.catalogue.columns import as_type
from endcap.release.checksums import verify
from endcap.release.repository import ReleaseRepository
from endcap.vocabulary import Vocabulary
from endcap_training.data.dataset import Dataset, Events


def write_history(folder: Path, dataset: Dataset) -> None:
    events = dataset.events
    Vocabulary.write(folder / "users", dataset.user_ids)
    Vocabulary.write(folder / "sessions", dataset.session_ids)
    (folder / "sign-ins.json").write_bytes(orjson.dumps(dataset.sign_ins))
    np.save(folder / "events.npy", dataset.records_of(events))
    np.save(folder / "offsets.npy", offsets_of(np.bincount(events.actor, minlength=dataset.actors)))
    np.save(folder / "baskets.npy", events.order)
    if events.key.any():
        np.save(folder / "keys.npy", events.key)
    for relation, links in dataset.related.items():
        np.save(folder / f"related-{relation}.npy", links)


def released_dataset(repository: ReleaseRepository) -> Dataset:
    """What the current release was trained on."""
    manifest = verify(folder := repository.folder(repository.require_current()))
    history, catalogue = folder / "history", Catalogue(folder, manifest.attributes)
    records, sizes = mapped(history / "events.npy"), np.diff(mapped(history / "offsets.npy"))
    items = range(catalogue.released)
    return Dataset(
        events=Events(
            actor=np.repeat(np.arange(len(sizes), dtype=np.int32), sizes),
            item=records["item"].copy(),
            time=records["time"].copy(),
            order=np.array(mapped(history / "baskets.npy")),
            event_type=records["kind"].astype(np.int32),
            rating=records["rating"].copy(),
            weight=(records["weight"] * manifest.usual_strength).round(3),
            key=mapped(keys) if (keys := history / "keys.npy").exists() else np.zeros(len(records), np.uint64),
        ),
        user_ids=Vocabulary(history / "users").all(),
        session_ids=Vocabulary(history / "sessions").all(),
        sign_ins=list(map(tuple, orjson.loads((history / "sign-ins.json").read_bytes()))),
        item_ids=list(map(catalogue.id_of, items)),
        actors=len(sizes),
        event_types=manifest.event_types,
        ordering=manifest.order,
        liked_from=manifest.liked_from,
        attributes={
            name: [as_type(column.get(item), column.dtype) for item in items]
            for name, column in catalogue.columns.items()
            if name != "item_id"
        },
        related={path.stem.removeprefix("related-"): np.array(mapped(path)) for path in history.glob("related-*.npy")},
        columns=manifest.columns,
        summary=manifest.summary | {"notes": [], "live_events": 0},
    )
