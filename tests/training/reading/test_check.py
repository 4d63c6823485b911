import json
import subprocess
import sys

import pytest
from typer import Typer
from typer.testing import CliRunner

from endcap.errors import InputError
from endcap_cli.check import check
from endcap_training.sources.registry import SOURCES


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    app = Typer()
    app.command()(check)
    return lambda *arguments: CliRunner().invoke(app, arguments, catch_exceptions=False)


def test_json_is_the_summary_alone(run, write):
    write("who,what\n1,A\n1,B\n" + "1,A\n" * 2 + "2,\n")
    summary = json.loads(run("events.csv", "--column", "user_id=who", "--column", "item_id=what", "--json").stdout)
    assert [summary[name] for name in ("events", "users", "items", "rejected")] == [4, 1, 2, 1]
    assert (summary["models"]["lightgcn"], summary["models"]["sasrec"]) == (None, "needs a timestamp or a position")


def test_it_knows_what_every_model_needs(run, write):
    write("user_id,item_id\n1,A")
    assert json.loads(run("events.csv", "--json").stdout)["models"].keys() >= set(SOURCES)


def test_the_report_shows_users_text_as_text(run, write):
    write("CustomerID,sku,date,event\n1,A,2021-01-29,[/bold]\x1b[2j\n1,,2021-01-30,view\n")
    shown = run("events.csv", "--max-rejected", "0.5")
    for part in ("user_id = CustomerID", "2 read = 1 kept + 1 rejected", "2021-01-29", r"[/bold]\x1b[2j"):
        assert part in shown.stdout
    assert "line 3" in shown.stderr
    assert "line 3" not in shown.stdout


def test_the_report_names_the_layout_and_shows_rows_as_they_were_read(run, write):
    titles = [*["Mug"] * 10, "CafÃ©", *["Cap"] * 30]
    write(
        "id,title,availability\n" + "".join(f"{n:02},{title},in stock\n" for n, title in enumerate(titles)), "feed.csv"
    )
    write("user_id,item_id,event\nann,03,Saved\n")
    shown = run("events.csv", "--items", "feed.csv", "--event-name", "Saved=like").stdout
    for part in ("merchant-feed", "item_id=10, title=CafÃ©", "user_id=ann, item_id=03, event_type=like"):
        assert part in shown


def test_a_layout_is_declared_in_the_settings_file(run, write):
    write("who,what,did\n1,A,K\n")
    declared = 'recognise = ["did"]\ncolumns = {user_id = "who", item_id = "what", event_type = "did"}'
    write(f'[read.layouts.till]\n{declared}\nevent_names = {{K = "purchase"}}\n', "endcap.toml")
    assert json.loads(run("events.csv", "--json").stdout)["event_types"] == {"purchase": 1}


def test_the_command_line_adds_to_the_settings_file(run, write):
    write("who,what,rating\n1,A,2\n")
    write('[read]\nliked_from = 5\ncolumns = {user_id = "who"}\n', "endcap.toml")
    assert json.loads(run("events.csv", "--column", "item_id=what", "--liked-from", "2", "--json").stdout)["liked"] == 1


@pytest.mark.parametrize(
    ("option", "value", "message"),
    [
        ("--column", "StockCode", "--column item_id=StockCode"),
        ("--column", "StockCode=item_id", "left of the ="),
        ("--encoding", "rot13", "isn't a text encoding"),
        ("--date-format", "dd/mm/yyyy", "day-first"),
        ("--layout", "shopfy", "shopify-orders"),
        ("--decimal", ",", "'point' or 'comma'"),
    ],
)
def test_a_wrong_option_says_what_is_right(option, value, message, run):
    with pytest.raises(InputError, match=message):
        run("events.csv", option, value)


def test_the_command_loads_without_the_train_extra():
    code = "import sys, endcap_cli.check; print({'duckdb', 'torch', 'chardet'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
