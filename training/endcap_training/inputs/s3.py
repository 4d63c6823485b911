"""Downloads the objects that an s3:// URL stands for."""

import glob
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from endcap.errors import InputError
from endcap_training.data.local_file import LocalFile
from endcap_training.inputs.copies import mark_saved
from endcap_training.reading import files

if TYPE_CHECKING:
    from endcap.release.s3.bucket import Bucket

S3_URL = re.compile(r"(s3://[\w.-]+)(?:/(.*))?", re.DOTALL)


def open_bucket(url: str) -> tuple["Bucket", str]:
    """The URL's bucket, and its key there."""
    from endcap.release.s3.bucket import Bucket

    match = S3_URL.fullmatch(url)
    if not match or ".." in url.split("/"):
        raise InputError(
            "An S3 URL must look like s3://bucket/key. The endpoint and the keys go in AWS_ENDPOINT_URL, "
            "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
        )
    return Bucket(match[1]), match[2] or ""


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
