import shutil

import pytest
import redis
from hypothesis import settings

import shop
from harness import free_port, redis_server, require, serving

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def needs_redis():
    require("redis-server")


@pytest.fixture(scope="session")
def redis_port(needs_redis):
    with redis_server(port := free_port()):
        yield port


@pytest.fixture
def redis_url(redis_port):
    """An empty Redis."""
    with redis.Redis("127.0.0.1", redis_port) as client:
        client.flushall()
    return f"redis://127.0.0.1:{redis_port}/0"


@pytest.fixture(params=["sqlite", "redis"])
def store_url(request):
    """Runs a test on both stores. SQLite's URL is empty."""
    return request.getfixturevalue("redis_url") if request.param == "redis" else ""


@pytest.fixture(scope="session")
def shop_release(tmp_path_factory):
    """The shop with every model, trained once. Don't serve or change it: `home` is a copy."""
    return shop.trained(tmp_path_factory.mktemp("shop"), shop.events(), shop.items())


@pytest.fixture
def home(shop_release, tmp_path):
    return shutil.copytree(shop_release, tmp_path / "home")


@pytest.fixture
def client(home, store_url):
    """The shop in a server process of its own, on each store."""
    with serving(home, "--store", store_url) as client:
        yield client


@pytest.fixture(scope="session")
def shared_client(shop_release, tmp_path_factory):
    """One server for the tests that change no item and no trained user."""
    with serving(shutil.copytree(shop_release, tmp_path_factory.mktemp("shared") / "home")) as client:
        yield client
