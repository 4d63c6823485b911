import time
import traceback
from datetime import UTC, datetime

import pytest

import databases
import endcap
from databases import PASSWORD
from endcap.errors import InputError

NOON = datetime(2024, 3, 1, 12, tzinfo=UTC).timestamp()
BIG = 2**53 + 1
ORDERS = "SELECT * FROM orders WHERE sku LIKE '%'; -- all of them"
TYPES = {
    "postgresql": {"time": "timestamptz", "tags": "text[]", "value": "'{red,\"a, b\"}'"},
    "mysql": {"time": "timestamp", "tags": "json", "value": """'["red", "a, b"]'"""},
}


@pytest.fixture(scope="module", params=[databases.postgresql, databases.mariadb])
def database(request):
    """Its own time zone is nine hours ahead of UTC."""
    with request.param() as database:
        types = TYPES[database.scheme]
        database.execute(f"CREATE TABLE orders (customer_id bigint, sku text, ordered_at {types['time']})")
        rows = [(BIG + number % 20, ["007", "7", "é🙂"][number % 3], "2024-03-01 21:00:00") for number in range(50)]
        database.execute("INSERT INTO orders VALUES (%s, %s, %s)", rows)
        columns = f"sku text, title text, price decimal(9, 3), in_stock boolean, tags {types['tags']}"
        database.execute(f"CREATE TABLE products ({columns})")
        database.execute(
            f"""INSERT INTO products VALUES ('007', 'A "big",\ntent', 1.234, true, {types["value"]}),
            ('7', 'Stove', NULL, false, NULL), ('é🙂', 'Mug', 20, true, NULL)"""
        )
        yield database


def test_rows_are_read_exactly(read, database):
    dataset = read(database.url(), sql=ORDERS, items_sql="SELECT * FROM products")
    assert dataset.user_ids == [str(BIG + number) for number in range(20)]
    assert dataset.item_ids == ["007", "7", "é🙂"]
    assert dataset.events.time.tolist() == [NOON] * 50
    assert dataset.attributes == {
        "title": ['A "big",\ntent', "Stove", "Mug"],
        "price": [1.234, None, 20],
        "available": [True, False, True],
        "tags": [["red", "a, b"], None, None],
    }


def test_it_trains_a_release_that_holds_no_password(database, tmp_path):
    endcap.train(database.url(), sql=ORDERS, items_sql="SELECT * FROM products", dir=tmp_path, models=["neighbours"])
    with endcap.load(tmp_path) as recommender:
        assert sorted(recommender.recommend(BIG, seen="allow").item_ids) == ["007", "é🙂"]
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()]


def test_a_catalogue_is_as_new_as_its_query(saved_at, database):
    before = time.time()
    assert before - 1e-3 <= saved_at(database.url(), items_sql="SELECT * FROM products") <= time.time()


def test_the_password_can_come_from_the_environment(read, database, monkeypatch):
    monkeypatch.setenv("SECRET", PASSWORD)
    monkeypatch.setenv("DATABASE_URL", database.url().replace("://", "+driver://"))
    assert len(read(database.url("X").replace(":X@", ":${SECRET}@"), sql=ORDERS).events) == 50
    assert len(read("${DATABASE_URL}", sql=ORDERS).events) == 50
    monkeypatch.setenv("PGPASSWORD" if database.scheme == "postgresql" else "MYSQL_PWD", PASSWORD)
    assert len(read(database.url(None), sql=ORDERS).events) == 50


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM orders RETURNING *",
        "DROP TABLE orders",
        "SELECT 1; COMMIT; DELETE FROM orders",
        "SELECT * FROM orders FOR UPDATE",
    ],
)
def test_a_query_cannot_write(read, database, query):
    with pytest.raises(InputError, match="can't be read"):
        read(database.url(), sql=query)
    assert database.execute("SELECT count(*) FROM orders")[0][0] == 50


@pytest.mark.parametrize(
    ("password", "query", "message"),
    [
        ("hunter2-wrong", ORDERS, "password"),
        (PASSWORD, "SELECT * FROM nothing", "nothing.* exist"),
        (PASSWORD, "SELECT * FROM orders WHERE false", "no rows in the query on"),
        (PASSWORD, "SELECT * FROM orders JOIN products ON orders.sku = products.sku", "two columns named 'sku'"),
    ],
)
def test_a_failure_names_its_cause_and_no_password(read, database, password, query, message):
    with pytest.raises(InputError, match=message) as caught:
        read(database.url(password), sql=query)
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))
