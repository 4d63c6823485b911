import shutil
from types import SimpleNamespace

import pytest

import endcap
from harness import serving

SCENARIOS = """
[scenarios.home]
k = 4
filter = "price < 30"
fields = ["title"]
"""


@pytest.fixture(scope="session")
def three_ways(shop_release, tmp_path_factory):
    """One folder and store: over plain HTTP, through the client, and loaded in this process."""
    folder = shutil.copytree(shop_release, tmp_path_factory.mktemp("api") / "home")
    (folder / "endcap.toml").write_text(SCENARIOS)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        loaded = endcap.load(folder)
    with loaded, serving(folder) as http, endcap.Client(str(http.base_url), timeout=60) as client:
        yield SimpleNamespace(http=http, client=client, loaded=loaded)


@pytest.fixture(params=["loaded", "client"])
def recommender(request, three_ways):
    return getattr(three_ways, request.param)
