import json
from dataclasses import replace

import numpy as np
import pytest

import shop
from endcap.errors import InputError
from endcap.pipeline.request import Options
from endcap.release.release import Release
from endcap.release.repository import LocalRepository
from endcap_training.config import TrainConfig
from endcap_training.jobs.evaluate import evaluate
from endcap_training.reading import ReadOptions
from endcap_training.report import evaluation as evaluation_text
from endcap_training.validation.scoring import release_lists
from endcap_training.validation.splits import hold_out, hold_out_rows, with_test_file
from harness import endcap, serving, write_csv


def bought(**histories):
    """Each letter is an item, and a capital is held out."""
    return [
        {"user_id": user, "item_id": letter.lower(), "position": step + 100 * letter.isupper()}
        for user, letters in histories.items()
        for step, letter in enumerate(letters)
    ]


def capitals_held(dataset):
    return hold_out_rows(dataset, "time", dataset.events.time >= 100)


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
    queries = replace(holdout, task="next_item", live=live.test).queries("hide")
    release = Release(LocalRepository(data_dir).folder(LocalRepository(data_dir).current()))
    with serving(data_dir) as client:
        client.record(*sent)
        for model in release.manifest.models:
            lists = release_lists(release, queries, Options(model=model), 5, excluded.test)
            asked = {"model": model, "k": 5, "exclude": "hit-0", "seen": "hide"}
            for actor, items in zip(queries.actors, lists, strict=True):
                served = client.items("/next-item", user_id=train.user_ids[actor], **asked)
                assert [train.item_ids[item] for item in items] == served, model


def test_buy_again_ranks_by_count_then_recency_and_fills_with_bestsellers(log):
    dataset = log(bought(often="aabcA", lately="abcC", filled="bA", fan="a"))
    evaluation = evaluate(capitals_held(dataset), TrainConfig(["popular"], seen="allow"), 2)
    again, popular = (evaluation.models[name].metrics["mrr"].mean for name in ("repeat", "popular"))
    assert (again, popular) == pytest.approx([(1 + 1 + 1 / 2) / 3, (1 + 0 + 1) / 3])


def test_what_could_not_be_shown_is_left_out_but_an_unknown_item_is_a_miss(log):
    rows = bought(one="aABCZ", other="abc", newcomer="AB")
    dataset = log(rows, [{"item_id": item, "available": str(item != "c")} for item in "abc"])
    evaluation = evaluate(capitals_held(dataset), TrainConfig(["popular"], seen="hide"), 10)
    assert evaluation.left_out == {"newcomers": 2, "already_seen": 1, "unavailable": 1}
    assert (evaluation.users, evaluation.models["popular"].metrics["recall"].mean) == (1, 0.5)
    assert evaluation.unknown_share == 0.5
    assert "2 of people with no earlier events" in "\n".join(evaluation_text.lines(evaluation))


def test_a_later_dislike_is_no_target_and_changes_no_training_event(log):
    history = [("a", "like", 0), ("b", "dislike", 1), ("c", "view", 100), ("d", "like", 101), ("b", "view", 102)]
    history += [("a", "dislike", 103), ("c", "dislike", 104)]
    rows = [{"user_id": "u", "item_id": item, "event_type": kind, "position": step} for item, kind, step in history]
    holdout = capitals_held(log(rows, [{"item_id": item, "colour": "red"} for item in "abcd"]))
    assert (holdout.train.events.weight > 0).tolist() == [True, False]
    assert [holdout.train.item_ids[item] for item in holdout.queries("allow").target_items] == ["d"]


def test_guests_are_asked_about_with_their_sessions(log):
    sessions = [{"session_id": row.pop("user_id")} | row for row in shop.events() if row["item_id"] not in shop.HITS]
    evaluation = evaluate(hold_out(log(sessions, shop.items())), TrainConfig(["content"]), 50)
    assert (evaluation.route, evaluation.users) == ("next_item", 240)
    assert "content beats bestsellers" in list(evaluation_text.lines(evaluation))[-1]


def test_the_longest_name_of_a_model_stands_apart_from_its_figures(log):
    evaluation = evaluate(capitals_held(log(bought(one="abC", two="abc"))), TrainConfig(["cooccurrence"]), 1)
    rows = [line.split()[:2] for line in evaluation_text.lines(evaluation)]
    assert ["cooccurrence", "1.0000"] in rows


def test_held_out_events_change_no_list(log):
    rows = bought(one="abcD", two="abE", three="bdeA")
    other = [row | {"item_id": "f"} if row["position"] >= 100 else row for row in rows]
    scores = [
        evaluate(capitals_held(log(each)), TrainConfig(["popular"]), 2).models["popular"] for each in (rows, other)
    ]
    assert scores[0].metrics["average_popularity"] == scores[1].metrics["average_popularity"]
    assert scores[0].metrics["ndcg"].mean > scores[1].metrics["ndcg"].mean == 0


@pytest.mark.parametrize("name", ["time", "random", "leave-one-out"])
def test_a_log_of_lone_orders_is_refused(log, name):
    rows = [
        {"order_id": order, "item_id": item, "timestamp": shop.START} for order in range(9) for item in np.arange(3)
    ]
    with pytest.raises(InputError, match="Nothing can be scored"):
        evaluate(hold_out(log(rows), name), TrainConfig(), 10)


def test_a_split_and_a_test_file_are_not_both_taken():
    done = endcap("evaluate", "events.csv", "--split", "time", "--test", "test.csv", check=False)
    assert (done.returncode, done.stderr) == (1, "Error: Give --split or --test, not both.\n")
