"""A lock in a bucket. Nothing there notices that a process has died, so the lock lapses unless it is renewed."""

import secrets
import threading
import time
from contextlib import suppress
from typing import Self

from endcap.errors import ReleaseError, StoreError
from endcap.release.s3.bucket import Bucket

LASTS, RENEWED_EVERY = 120, 20  # seconds


class Lease:
    """Each holder makes the next of the objects `locks/1`, `locks/2`…, which says when it lapses. The highest counts.

    So taking over needs no more of the server than to refuse a name that exists.
    """

    def __init__(self, bucket: Bucket) -> None:
        self._bucket = bucket
        self._number = 0
        self._over = threading.Event()
        self._renewing = threading.Thread(target=self._renew, daemon=True)

    def __enter__(self) -> Self:
        earlier = self._numbers()
        self._number = max(earlier, default=0) + 1
        if (earlier and self._is_held(max(earlier))) or not self._bucket.create(self._name, _lapsing_in(LASTS)):
            raise ReleaseError(
                f"Another training is running in {self._bucket.url}. If it has died, its lock lapses within {LASTS} s."
            )
        self.check()
        for number in earlier:
            self._bucket.delete(f"locks/{number}")
        self._renewing.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._over.set()
        self._renewing.join()
        self._write(b"0")

    def check(self) -> None:
        """Call it before each change: a process that stalled may have lost the lock."""
        if max(self._numbers(), default=0) != self._number:
            raise ReleaseError(f"Another training has taken over in {self._bucket.url}.")

    @property
    def _name(self) -> str:
        return f"locks/{self._number}"

    def _is_held(self, number: int) -> bool:
        with suppress(FileNotFoundError):  # which means that a later holder has cleared it away
            return float(self._bucket.read(f"locks/{number}").split()[0]) > time.time()
        return True

    def _numbers(self) -> list[int]:
        return [int(name) for name in self._bucket.names("locks") if name.isdecimal()]

    def _renew(self) -> None:
        while not self._over.wait(RENEWED_EVERY):
            self._write(_lapsing_in(LASTS))

    def _write(self, content: bytes) -> None:
        with suppress(StoreError):
            self._bucket.write(self._name, content)


def _lapsing_in(seconds: float) -> bytes:
    """With a random word, by which the writer knows it for its own."""
    return f"{time.time() + seconds} {secrets.token_hex(8)}".encode()
