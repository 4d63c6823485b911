"""Where a result is written: a file, or an object in S3."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath

from endcap.errors import InputError
from endcap.scratch import scratch_folder
from endcap_training.inputs.urls import open_bucket, scheme_of


@contextmanager
def output_file(out: str) -> Iterator[Path]:
    """A local draft to write, with the same suffix. It appears at `out` whole, or not at all."""
    scheme = scheme_of(out)
    if scheme is None:
        path = Path(out)
        if not path.parent.is_dir():
            raise InputError(f"--out {path}: there is no folder {path.parent}.")
        with scratch_folder(path.parent) as folder:
            yield folder / path.name
            (folder / path.name).replace(path)
    elif scheme == "s3":
        bucket, key = open_bucket(out)
        # A wrong bucket or endpoint is found before the work. Keys that may only write can't look at the bucket.
        with bucket.reached(), suppress(PermissionError):
            bucket.filesystem.call_s3("head_bucket", Bucket=bucket.url.removeprefix("s3://"))
        with scratch_folder() as folder:
            draft = folder / f"draft{PurePosixPath(key).suffix}"
            yield draft
            bucket.upload(draft, key)
    else:
        raise InputError(f"--out takes a file or an s3:// URL, not {scheme}://.")
