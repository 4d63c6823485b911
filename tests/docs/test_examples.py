"""Runs the commands and calls that the manual shows."""

import json
import re
import shlex
import subprocess
import tomllib
from contextlib import ExitStack

import pytest
from typer.testing import CliRunner

from endcap.release.repository import LocalRepository
from endcap_cli.main import app, configured_defaults
from endcap_service.settings import Settings
from endcap_training.reading import ReadOptions
from harness import require, serving
from manual import PAGES, blocks, commands, lines_of, quoted

ADDRESS, STORE = "http://127.0.0.1:8000", "redis://127.0.0.1:6379/0"


def run(words, models="neighbours"):
    """In this process, which has imported torch already, and with a quick model where the example names none."""
    done = CliRunner().invoke(app, words, env={"ENDCAP_MODELS": models, "ENDCAP_BUDGET": "5s"}, catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done


def curl(line, client):
    require("curl")
    words = shlex.split(line.replace(ADDRESS, str(client.base_url).rstrip("/")), comments=True)
    return json.loads(subprocess.check_output([*words, "--silent", "--fail", "--noproxy", "*"], timeout=60))


def test_the_readme_leads_from_files_to_a_filtered_list_a_retraining_and_a_rollback(folder, monkeypatch):
    monkeypatch.chdir(folder)
    (block,) = [body for page, body in blocks("sh") if page == "README.md" and "endcap train" in body]
    data_dir, served, replies = LocalRepository(folder / "endcap-data"), [], []
    with ExitStack() as stack:
        for line in lines_of(block):
            match shlex.split(line, comments=True):
                case ["endcap", "serve", "&"]:
                    client = stack.enter_context(serving(data_dir.path))
                case ["endcap", *words]:
                    run(words)
                    served.append(data_dir.current())
                case ["curl", *_]:
                    replies.append(curl(line, client))
        client.await_release(data_dir.current())
    assert served[-1] == served[-3] != served[-2]
    assert 0 < max(entry["attributes"]["price"] for entry in replies[0]["items"]) < 5


@pytest.mark.parametrize("line", [line for page, line in commands("endcap") if page != "README.md"])
def test_a_command_works(line, folder, redis_url, monkeypatch):
    monkeypatch.chdir(folder)
    line = re.sub(r"--every \w+", "", line.replace(STORE, redis_url)).replace("0.0.0.0", "127.0.0.1")
    match shlex.split(re.sub(r"--workers \d+", "--workers 2", line), comments=True)[1:]:
        case ["serve", *options]:
            with serving(folder / "endcap-data", *options) as client:
                assert len(client.items("/recommend/17850")) == 10
        case words:
            assert run(words).output


@pytest.mark.parametrize("line", [line for _, line in commands("curl")])
def test_a_curl_call_works(line, manual_client):
    assert curl(line, manual_client)


@pytest.mark.parametrize("path", quoted(r"/[a-z-]+(/\w*\d\w*|[/\w]*\?\w+=\w*\d)[\w?&=,.]*"))
def test_a_page_recipe_gives_items(path, manual_client):
    reply = manual_client.ok("GET", path)
    assert reply.get("items") or reply["groups"]


def test_the_filters_boosts_and_pins_are_taken(manual_client):
    (filters,) = [body for page, body in blocks("") if page == "docs/api.md"]
    rules = [("filter", text) for text in [*lines_of(filters), *quoted(r"\w+ = '\w+'")]]
    rules += [("pin" if "item_id" in text else "boost", text) for text in quoted(r"\w+ = '\w+' => \d")]
    assert len(rules) == 5
    for name, text in rules:
        assert manual_client.items("/recommend/17850", seen="allow", **{name: text})


def test_the_search_results_recipe_is_taken(manual_client):
    (body,) = map(json.loads, re.findall(r"`POST /rank` with `(.*?)`", PAGES["docs/api.md"]))
    assert {entry["item_id"] for entry in manual_client.ok("POST", "/rank", body)["items"]} == set(body["item_ids"])


@pytest.mark.parametrize("text", [body for _, body in blocks("toml")])
def test_a_settings_file_is_taken(text, folder, monkeypatch):
    monkeypatch.chdir(folder)
    (folder / "endcap.toml").write_text(text)
    tables = tomllib.loads(text)
    assert configured_defaults()
    assert Settings(dir=folder, scenarios=tables.get("scenarios", {}), experiments=tables.get("experiments", {}))
    assert ReadOptions(**tables.get("read", {}))
    if models := tables.get("model"):
        columns = ",".join(["item_id", "package_size", "manufacturer_id", "supplier", "commodity_desc", "department"])
        rows = (f"2{number:04},{number} OZ,{number % 3},s,c{number % 4},d{number % 2}" for number in range(28))
        (folder / "items.csv").write_text("\n".join([columns, *rows]))
        run(["train", "events.csv", "--items", "items.csv", "--force"], ",".join(models))
