"""The services of docker-compose.yml, as plain processes on loopback."""

import csv
import json
import re
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
import redis
import yaml

from harness import ENDCAP, endcap, environment, free_port, redis_server, running

ROOT = Path(__file__).parents[2]
SHOPPING = re.compile(
    r"/(recommend|next-item|explain|similar|bought-together|trending|rank|page|events|items|users/.user_id)\b"
)


@pytest.fixture
def services():
    """With `${NAME:-default}` filled in as compose would, in a shell that has set a small budget."""
    shell = {"ENDCAP_BUDGET": "1s"}
    text = (ROOT / "docker-compose.yml").read_text()
    text = re.sub(r"\$\{(\w+):-(.*?)\}", lambda variable: shell.get(variable[1], variable[2]), text)
    return yaml.safe_load(text)["services"]


def test_only_the_service_is_published_and_only_on_loopback(services):
    published = {name: service["ports"] for name, service in services.items() if "ports" in service}
    assert published == {"serve": ["127.0.0.1:8000:8000"]}


@pytest.mark.usefixtures("needs_redis")
def test_the_services_train_once_and_serve_shoppers_without_a_failure(services, tmp_path):
    store_port, port = free_port(), free_port()
    outside = {"/data": str(tmp_path / "data"), "0.0.0.0": "127.0.0.1"}
    outside["redis://redis:6379/0"] = f"redis://127.0.0.1:{store_port}/0"

    def arguments(name):
        return [outside.get(word, word) for word in services[name]["command"]]

    def variables(name):
        return {key: outside.get(value, str(value or "")) for key, value in services[name]["environment"].items()}

    (tmp_path / "customers.txt").write_text("850\n1873\n")
    serving = environment(**variables("serve"), ENDCAP_PORT=str(port), ENDCAP_STORE_TIMEOUT="20s")
    with redis_server(store_port, *arguments("redis")[1:], "--dir", tmp_path):
        for _ in range(2):
            endcap(*arguments("train"), cwd=tmp_path, **variables("train"))
        assert len(list(tmp_path.glob("data/releases/*"))) == 1
        with (
            running([ENDCAP, *arguments("serve")], port, env=serving, cwd=tmp_path),
            httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False) as client,
            redis.Redis("127.0.0.1", store_port) as store,
        ):
            paths = client.get("/openapi.json").json()["paths"]
            shoppers = [
                *[sys.executable, "-m", "locust", "--locustfile", ROOT / "loadtests/locustfile.py", "--headless"],
                *["--host", str(client.base_url), "--users", "8", "--spawn-rate", "8", "--run-time", "3s"],
                *["--stop-timeout", "60", "--customers", "customers.txt", "--csv", "run", "--only-summary"],
            ]
            done = subprocess.run(shoppers, cwd=tmp_path, env=environment(), capture_output=True, text=True)
            assert done.returncode == 0, done.stderr
            assert store.dbsize() > 0
            often = environment(**variables("retrain") | {"ENDCAP_EVERY": "1s", "ENDCAP_MODELS": "popular"})
            with subprocess.Popen(
                [ENDCAP, *arguments("retrain"), "--json"], env=often, stdout=subprocess.PIPE
            ) as retraining:
                made = json.loads(retraining.stdout.readline())
                retraining.terminate()
            assert made["summary"]["live_events"] > 0
            assert store.config_get("appendonly", "maxmemory-policy") == {
                "appendonly": "yes",
                "maxmemory-policy": "noeviction",
            }
    called = {
        (row["Type"], row["Name"]) for row in csv.DictReader((tmp_path / "run_stats.csv").read_text().splitlines())
    }
    assert called >= {(method.upper(), path) for path in paths if SHOPPING.match(path) for method in paths[path]}
