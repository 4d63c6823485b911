"""The webhooks' plain evaluator of layouts agrees with the file reader's SQL on the same documents."""

from itertools import product as combinations

from endcap.layouts.documents import rows_of
from endcap.layouts.event_names import EventNames
from endcap.layouts.layout import Layout, known_layouts
from endcap_training.reading import ReadOptions, read_dataset
from exports import as_json_lines
from webhook_documents import LATER, line, order, product, track, variant


def test_orders(write, events_of):
    layout = known_layouts()["shopify-orders-json"]
    cases = combinations(
        ["a@example.com", None], ["paid", "Refunded", "voided", "partially_refunded"], [None, LATER], [False, True]
    )
    lines = [line(" MUG "), line(None, name="Tee - S / Red"), line("", name="Cap"), line("'007"), line("N/A")]
    orders = [
        order(number, email, *lines, financial_status=status, cancelled_at=cancelled_at, test=is_test)
        for number, (email, status, cancelled_at, is_test) in enumerate(cases)
    ]
    rows = [row for each in orders for row in rows_of(layout, each) if not row.label(layout.skip)]
    states = {"cancel": layout.cancelled, "return": layout.refunded}
    evaluated = [(row.column("user_id"), row.item_id(), row.label(states) or "purchase") for row in rows]
    read = events_of(read_dataset([write(as_json_lines(orders), "orders.jsonl")]))
    assert len(evaluated) == 80
    assert sorted(evaluated, key=str) == [event[:3] for event in read]


def test_products(write, items_of):
    layout = known_layouts()["shopify-products-json"]
    cases = combinations([-1, 0, 2], ["shopify", None], ["deny", "continue"], ["active", "draft"], [LATER, None])
    products = []
    for number, (stock, tracker, policy, status, published_at) in enumerate(cases):
        stocked = {"stock": stock, "inventory_management": tracker, "inventory_policy": policy}
        variants = [variant(f"S{number}", "S", **stocked), variant(None, "M", **stocked), variant("", **stocked)]
        products.append(
            product(number, f"h{number}", f"Tee {number}", *variants, status=status, published_at=published_at)
        )
    evaluated = {
        row.item_id(): (not row.holds(layout.unavailable), row.number("price"), row.label(layout.labels["Inventory"]))
        for each in products
        for row in rows_of(layout, each)
    }
    read = items_of(read_dataset([], write(as_json_lines(products), "products.jsonl")))
    assert len(evaluated) == 144
    assert evaluated == {name: (item["available"], item["price"], item.get("Inventory")) for name, item in read.items()}


def test_calls_under_a_layout_of_the_users_own(write, events_of):
    by_sku = {"based_on": "segment", "columns": {"item_id": ["properties.products.sku", "properties.sku"]}}
    products = [{"product_id": 1, "sku": "A"}, {"product_id": 2, "sku": "B"}, {"product_id": "C"}]
    calls = [
        track("m1", "Product List Viewed", "u1", products=products[:2]),
        track("m2", "product viewed", None, **products[0]),
        track("m3", "Saved", "u2", **products[1]),
        track("m4", "Order Completed", "u1", order_id=5, products=products),
        track("m5", "Signed Up", "u3"),
    ]
    for layout, count in ((known_layouts()["segment"], 7), (Layout.model_validate(by_sku), 6)):
        options = ReadOptions(layouts={"segment": layout}, event_names={"Saved": "like"})
        names = EventNames(options.event_names, [layout], [])
        rows = [row for call in calls for row in rows_of(layout, call) if row.item_id()]
        evaluated = [(row.column("user_id"), row.item_id(), names.type_of(row.column("event_type"))) for row in rows]
        read = events_of(read_dataset([write(as_json_lines(calls), "calls.jsonl")], options=options))
        assert len(evaluated) == count
        assert sorted(evaluated, key=str) == [event[:3] for event in read]
