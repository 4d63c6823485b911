"""Cut-off files that a release's totals don't show."""

import endcap
import shop
from endcap.manifest import Manifest
from endcap.release.repository import LocalRepository
from harness import write_csv


def held_back(folder, events, items=None):
    events_file = write_csv(folder / "events.csv", events)
    items_file = items and write_csv(folder / "items.csv", items)
    release = shop.retrained(folder, None, [events_file], items_file, force=False)
    return Manifest.read(LocalRepository(folder).folder(release)).held_back


def rows(users, items=40):
    return [{"user_id": f"u{user}", "item_id": f"i{(user + n) % items}"} for user in range(users) for n in range(4)]


def test_a_cut_off_export_is_held_back_though_live_events_outnumber_it(tmp_path):
    assert held_back(tmp_path, rows(120)) is None
    with endcap.load(tmp_path) as recommender:
        for user in range(3):
            recommender.record([{"user_id": f"live{user}-{n}", "item_id": f"i{n % 40}"} for n in range(1000)])
    assert held_back(tmp_path, rows(120)) is None
    assert ": 12 users in its files against 120, 48 events in its files against 480." in held_back(tmp_path, rows(12))


def test_a_cut_off_items_file_is_held_back_but_a_first_one_is_not(tmp_path):
    items = [{"item_id": f"i{n}", "price": n} for n in range(40)]
    discontinued = [{"user_id": "u0", "item_id": f"old{n}"} for n in range(40)]
    events = rows(120) + discontinued
    assert held_back(tmp_path, events) is None
    assert held_back(tmp_path, events, items) is None
    assert ": 24 listed items against 40." in held_back(tmp_path, events, items[:24])
