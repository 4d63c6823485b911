import random
import shutil

import pytest

import exports
import shop
from harness import serving, write_csv
from workbooks import workbook

ITEMS = ["85123A", "22423", *(f"2{number:04}" for number in range(28))]
CATALOGUE = [
    {
        "item_id": item,
        "title": f"Ground coffee {number}",
        "price": 2 + number,
        "brand": ["OPI", "Essie", "Own label"][number % 3],
        "category": ["coffee", "tea", "milk", "sugar"][number % 4],
        "genres": "Comedy|Drama",
        "year": 1980 + number,
        "age limit": 12,
    }
    for number, item in enumerate(ITEMS)
]


@pytest.fixture(scope="session")
def manual_shop(tmp_path_factory):
    """A folder with the files, users, items and attributes that the manual's examples name, and a release."""
    folder, lot = tmp_path_factory.mktemp("manual"), random.Random(0)
    rows = [
        {"user_id": user, "order_id": f"{user}-{day}", "item_id": item, "timestamp": shop.START + day * 86400}
        for user in [850, *range(17830, 17860)]
        for day in range(4)
        for item in lot.sample(ITEMS, 2)
    ]
    files = {"orders": rows, "events": rows, "train": rows[::2], "test": rows[1::2], "items": CATALOGUE}
    for name, content in files.items():
        write_csv(folder / f"{name}.csv", content)
    (folder / "products.xlsx").write_bytes(workbook([[*CATALOGUE[0]], *([*row.values()] for row in CATALOGUE)]))
    exports.write_exports(folder, rows, CATALOGUE)
    (folder / "subscribers.txt").write_text("17850\n")
    shop.retrained(folder / "endcap-data", None, [folder / "events.csv"], folder / "items.csv", ["neighbours", "ex3"])
    return folder


@pytest.fixture
def folder(manual_shop, tmp_path):
    return shutil.copytree(manual_shop, tmp_path / "shop")


@pytest.fixture(scope="session")
def manual_client(manual_shop, tmp_path_factory):
    with serving(shutil.copytree(manual_shop / "endcap-data", tmp_path_factory.mktemp("served") / "shop")) as client:
        yield client
