"""Downloads the objects that an s3:// URL stands for."""

import glob
from pathlib import Path
from typing import Any

from endcap.errors import InputError
from endcap_training.data.local_file import LocalFile
from endcap_training.inputs.copies import mark_saved
from endcap_training.inputs.urls import open_bucket
from endcap_training.reading import files


def download(url: str, folder: Path) -> list[LocalFile]:
    """An object, a glob's matches, or a prefix as a folder. Each copy counts as saved when its object was."""
    bucket, _ = open_bucket(url)
    path = url.removeprefix("s3://").rstrip("/")
    with bucket.reached():
        if not url.endswith("/") and bucket.filesystem.isfile(path):
            objects = {path: bucket.filesystem.info(path)}
        elif glob.has_magic(path):
            objects = _data_files(bucket.filesystem.glob(path, detail=True))
        else:
            objects = _data_files(bucket.filesystem.find(f"{path}/", detail=True))
        for key, details in objects.items():
            copy = folder / key
            copy.parent.mkdir(parents=True, exist_ok=True)
            bucket.filesystem.get_file(key, str(copy))
            mark_saved(copy, details["LastModified"].timestamp())
    if not objects:
        raise InputError(f"There is no data file at {url}.")
    if path in objects or glob.has_magic(path):
        return [LocalFile(folder / key, f"s3://{key}") for key in sorted(objects)]
    mark_saved(folder / path, max(details["LastModified"].timestamp() for details in objects.values()))
    return [LocalFile(folder / path, url)]


def _data_files(objects: dict[str, Any]) -> dict[str, Any]:
    """Without the keys that would be written outside the folder."""
    stems = (*files.EVENTS_STEMS, *files.ITEMS_STEMS)
    return {
        key: details
        for key, details in objects.items()
        if details["type"] == "file"
        and not key.endswith("/")
        and ".." not in key.split("/")
        and (files.is_data(Path(key)) or files.stem(Path(key)) in stems)
    }
