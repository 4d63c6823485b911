"""The objects under one prefix of a bucket."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from botocore.exceptions import ClientError
from s3fs import S3FileSystem

from endcap.errors import InputError, StoreError

CLIENT_CONFIG = {
    # botocore and s3fs each retry, and with their defaults a dead server takes many minutes to fail.
    "connect_timeout": 3,
    "read_timeout": 15,
    "retries": {"mode": "standard", "total_max_attempts": 3},
    # Google Cloud Storage rejects botocore's default checksums. Releases and the archive have their own.
    "request_checksum_calculation": "when_required",
    "response_checksum_validation": "when_required",
}
ATTEMPTS = 2


def _error_code(error: BaseException) -> str | None:
    cause = error.__cause__
    return cause.response.get("Error", {}).get("Code") if isinstance(cause, ClientError) else None


class Bucket:
    """The endpoint and the credentials are found as AWS's own tools find them. Any method may raise `StoreError`."""

    def __init__(self, url: str) -> None:
        if not re.fullmatch(r"s3://[\w.-]+(/[^/?*\[]+)*/?", url):
            raise InputError(
                "--dir must look like s3://bucket/prefix. The endpoint and the keys go in AWS_ENDPOINT_URL, "
                "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
            )
        self.url = url.rstrip("/")
        self.filesystem = S3FileSystem(config_kwargs=CLIENT_CONFIG, use_listings_cache=False)
        self.filesystem.retries = ATTEMPTS

    @contextmanager
    def reached(self, *passed_on: type[OSError]) -> Iterator[None]:
        """Turn every failure but those of `passed_on` into a `StoreError`."""
        try:
            yield
        except Exception as error:  # s3fs lets out those of botocore, aiohttp and fsspec, which share no other base
            if _error_code(error) == "NoSuchBucket":
                bucket = self.url.split("/")[2]
                raise StoreError(f"Can't use {self.url}: there is no bucket named {bucket!r}.") from error
            if isinstance(error, passed_on):
                raise
            raise StoreError(f"Can't use {self.url}: {str(error) or type(error).__name__}") from error

    def read(self, name: str, timeout: float | None = None) -> bytes:
        with self.reached(FileNotFoundError):
            # In one request, rather than after asking for the size.
            return bytes(self.filesystem.cat_file(f"{self.url}/{name}", max_concurrency=1, timeout=timeout))

    def write(self, name: str, content: bytes) -> None:
        with self.reached():
            self.filesystem.pipe_file(f"{self.url}/{name}", content)

    def names(self, folder: str) -> list[str]:
        """Of the objects at any depth in a folder, from there on."""
        root = f"{self.url}/{folder}/".removeprefix("s3://")
        with self.reached(), suppress(FileNotFoundError):
            return [
                key.removeprefix(root) for key in self.filesystem.find(root) if key.startswith(root) and key[-1] != "/"
            ]
        return []

    def upload(self, path: Path, name: str) -> None:
        with self.reached():
            self.filesystem.put_file(str(path), f"{self.url}/{name}")

    def download(self, folder: str, to: Path) -> None:
        for name in self.names(folder):
            if name.startswith("/") or ".." in name.split("/"):  # not Endcap's, and it would land outside
                continue
            with self.reached():
                (to / name).parent.mkdir(parents=True, exist_ok=True)
                self.filesystem.get_file(f"{self.url}/{folder}/{name}", str(to / name))

    def delete(self, name: str) -> None:
        with self.reached():
            self.filesystem.rm_file(f"{self.url}/{name}")
