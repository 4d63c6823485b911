import secrets

import pytest

from harness import free_port
from servers import aim_at_s3, s3_server

BUCKET = "shop"


@pytest.fixture(autouse=True)
def away_from_aws(monkeypatch, tmp_path):
    """Unless a test has a `bucket`, S3 is a closed port on loopback."""
    aim_at_s3(monkeypatch, free_port())
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        aim_at_s3(patch, port := free_port())
        with s3_server(tmp_path_factory.mktemp("s3"), port, BUCKET) as process:
            patch.undo()
            process.port = port
            yield process


@pytest.fixture
def bucket(s3, away_from_aws, monkeypatch):
    """An empty prefix."""
    aim_at_s3(monkeypatch, s3.port)
    return f"s3://{BUCKET}/{secrets.token_hex(4)}/endcap"
