"""The objects under one prefix of a bucket."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from s3fs import S3FileSystem

from endcap.errors import InputError, StoreError

# botocore and s3fs each retry, and with their defaults a dead server takes many minutes to fail.
PATIENCE = {"connect_timeout": 3, "read_timeout": 15, "retries": {"mode": "standard", "total_max_attempts": 3}}
ATTEMPTS = 2


class Bucket:
    """The endpoint and the credentials are found as AWS's own tools find them. Any method may raise `StoreError`."""

    def __init__(self, url: str) -> None:
        if not re.fullmatch(r"s3://[\w.-]+(/[^/?*\[]+)*/?", url):
            raise InputError(
                "--dir must look like s3://bucket/prefix. The endpoint and the keys go in AWS_ENDPOINT_URL, "
                "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
            )
        self.url = url.rstrip("/")
        self.filesystem = S3FileSystem(config_kwargs=PATIENCE, use_listings_cache=False)
        self.filesystem.retries = ATTEMPTS

    @contextmanager
    def reached(self, *passed_on: type[OSError]) -> Iterator[None]:
        try:
            yield
        except passed_on:
            raise
        except Exception as error:  # s3fs lets out those of botocore, aiohttp and fsspec, which share no other base
            raise StoreError(f"Can't use {self.url}: {str(error) or type(error).__name__}") from error

    def read(self, name: str, seconds: float | None = None) -> bytes:
        with self.reached(FileNotFoundError):
            # In one request, rather than after asking for the size.
            return bytes(self.filesystem.cat_file(f"{self.url}/{name}", max_concurrency=1, timeout=seconds))

    def write(self, name: str, content: bytes) -> None:
        with self.reached():
            self.filesystem.pipe_file(f"{self.url}/{name}", content)

    def create(self, name: str, content: bytes) -> bool:
        """Write an object unless it exists, and say whether it now has this content."""
        try:
            with self.reached():
                self.filesystem.pipe_file(f"{self.url}/{name}", content, mode="create")
        except StoreError:
            # Servers differ in how they refuse, and an attempt whose answer was lost may have made it.
            with suppress(FileNotFoundError):
                return self.read(name) == content
            raise
        return True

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
