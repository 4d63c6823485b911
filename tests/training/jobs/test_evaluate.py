import json
from dataclasses import replace

import numpy as np
import pytest
from rich.progress import Progress

import shop
from endcap.errors import InputError
from endcap.pipeline.request import Options
from endcap.release.release import Release
from endcap.release.repository import LocalRepository
from endcap_training.config import TrainConfig
from endcap_training.jobs.evaluate import evaluate
from endcap_training.reading import ReadOptions
from endcap_training.report import evaluation_text
from endcap_training.validation.holdout import holding, split, with_test_file
from endcap_training.validation.holdout_queries import HoldoutQueries
from harness import endcap, serving, write_csv

QUIET = Progress(disable=True)


def bought(**histories):
    """Each letter is an item, and a capital is held out."""
    return [
        {"user_id": user, "item_id": letter.lower(), "position": step + 100 * letter.isupper()}
        for user, letters in histories.items()
        for step, letter in enumerate(letters)
    ]


def capitals_held(dataset):
    return holding(dataset, "time", dataset.events.time >= 100)


def test_the_command_finds_the_planted_pattern_and_keeps_nothing(tmp_path):
    events = write_csv(tmp_path / "events.csv", shop.events())
    done = endcap("evaluate", events, "--split", "random", "--models", "lightgcn", "-k", 20, "--json", cwd=tmp_path)
    report = json.loads(done.stdout)
    assert (report["split"], report["k"], report["users"], list(report["models"])) == (
        *("random", 20, 240),
        ["lightgcn", "popular"],
    )
    model = report["models"]["lightgcn"]
    assert model["ndcg_gain"]["popular"]["mean"] > 2 * model["ndcg_gain"]["popular"]["margin"]
    assert model["metrics"].keys() == {
        *("ndcg", "recall", "precision", "map", "map_at_k", "hit_rate", "mrr"),
        *("coverage", "average_popularity", "personalization", "crru"),
    }
    assert list(tmp_path.iterdir()) == [events]


def test_the_lists_are_those_of_the_service(log, data_dir, tmp_path):
    """Each of these users has one live event, and one item excluded."""
    users = {f"{aisle}{number}": (aisle, number) for aisle in shop.AISLES for number in range(3)}
    train = log(shop.events(), shop.items())

    def part(item_of):
        rows = [{"user_id": user, "item_id": item_of(*users[user]), "timestamp": shop.START * 1.05} for user in users]
        return rows, with_test_file(train, write_csv(tmp_path / "part.csv", rows), ReadOptions())

    (sent, live), (_, excluded), (_, holdout) = map(part, [shop.next_step, lambda *_: "hit-0", lambda *_: "new"])
    exam = HoldoutQueries(replace(holdout, task="next_item", live=live.test, excluded=excluded.test), "hide")
    release = Release(LocalRepository(data_dir).folder(LocalRepository(data_dir).current()))
    with serving(data_dir) as client:
        client.record(*sent)
        for model in release.manifest.models:
            lists, asked = (
                exam.lists(release, Options(model=model), 5),
                {"model": model, "k": 5, "exclude": "hit-0", "seen": "hide"},
            )
            for actor, items in zip(exam.actors, lists, strict=True):
                served = client.items("/next-item", user_id=train.user_ids[actor], **asked)
                assert [train.item_ids[item] for item in items] == served, model


def test_buy_again_ranks_by_count_then_recency_and_fills_with_bestsellers(log):
    dataset = log(bought(often="aabcA", lately="abcC", filled="bA", fan="a"))
    evaluation = evaluate(capitals_held(dataset), TrainConfig(["popular"], seen="allow"), 2, QUIET)
    again, popular = (evaluation.models[name].metrics["mrr"].mean for name in ("repeat", "popular"))
    assert (again, popular) == pytest.approx([(1 + 1 + 1 / 2) / 3, (1 + 0 + 1) / 3])


def test_what_could_not_be_shown_is_left_out_but_an_unknown_item_is_a_miss(log):
    rows = bought(one="aABCZ", other="abc", newcomer="AB")
    dataset = log(rows, [{"item_id": "c", "available": "false"}])
    evaluation = evaluate(capitals_held(dataset), TrainConfig(["popular"], seen="hide"), 10, QUIET)
    assert evaluation.left_out == {"newcomers": 2, "already_seen": 1, "unavailable": 1}
    assert (evaluation.users, evaluation.models["popular"].metrics["recall"].mean) == (1, 0.5)
    assert evaluation.unknown_share == 0.5
    assert "2 of people with no earlier events" in "\n".join(evaluation_text.lines(evaluation))


def test_guests_are_asked_about_with_their_sessions(log):
    sessions = [{"session_id": row.pop("user_id")} | row for row in shop.events() if row["item_id"] not in shop.HITS]
    evaluation = evaluate(split(log(sessions, shop.items())), TrainConfig(["content"]), 50, QUIET)
    assert (evaluation.route, evaluation.users) == ("next_item", 240)
    assert "content beats recent bestsellers" in list(evaluation_text.lines(evaluation))[-1]


def test_held_out_events_change_no_list(log):
    rows = bought(one="abcD", two="abE", three="bdeA")
    other = [row | {"item_id": "f"} if row["position"] >= 100 else row for row in rows]
    scores = [
        evaluate(capitals_held(log(each)), TrainConfig(["popular"]), 2, QUIET).models["popular"]
        for each in (rows, other)
    ]
    assert scores[0].metrics["average_popularity"] == scores[1].metrics["average_popularity"]
    assert scores[0].metrics["ndcg"].mean > scores[1].metrics["ndcg"].mean == 0


@pytest.mark.parametrize("name", ["time", "random", "leave-one-out"])
def test_a_log_of_lone_orders_is_refused(log, name):
    rows = [
        {"order_id": order, "item_id": item, "timestamp": shop.START} for order in range(9) for item in np.arange(3)
    ]
    with pytest.raises(InputError, match="Nothing can be scored"):
        evaluate(split(log(rows), name), TrainConfig(), 10, QUIET)


def test_a_split_and_a_test_file_are_not_both_taken():
    done = endcap("evaluate", "events.csv", "--split", "time", "--test", "test.csv", check=False)
    assert (done.returncode, done.stderr) == (1, "Error: Give --split or --test, not both.\n")
