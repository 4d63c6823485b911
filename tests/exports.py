"""One shop, written as each platform and tracker exports it.

`lines` are dicts of `user_id` (None for a guest), `order_id`, `item_id` and `timestamp` in seconds, and `products` are
dicts of `item_id`, `title` and `price`.
"""

import csv
import io
import json
from datetime import UTC, datetime
from itertools import groupby
from xml.sax.saxutils import escape


def as_csv(records, **dialect):
    out = io.StringIO()
    names = list(dict.fromkeys(name for record in records for name in record))
    writer = csv.DictWriter(out, names, **{"lineterminator": "\n", **dialect})
    writer.writeheader()
    writer.writerows(records)
    return out.getvalue()


def as_json_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def _orders(lines, products):
    """Each order's first line, its time, and its products."""
    by_id = {product["item_id"]: product for product in products}
    for _, group in groupby(lines, key=lambda line: line["order_id"]):
        group = list(group)
        yield group[0], datetime.fromtimestamp(group[0]["timestamp"], UTC), [by_id[line["item_id"]] for line in group]


def _email(order):
    return f"{order['user_id']}@example.com" if order["user_id"] else ""


def shopify_orders(lines, products):
    return as_csv(
        [
            {
                "Name": f"#{order['order_id']}",
                "Email": _email(order),
                "Financial Status": "" if number else "paid",
                "Total": "" if number else "19.00",
                "Created at": f"{time:%Y-%m-%d %H:%M:%S %z}",
                "Lineitem quantity": 1,
                "Lineitem name": product["title"],
                "Lineitem price": product["price"],
                "Lineitem sku": product["item_id"],
                "Cancelled at": "",
                "Id": "" if number else 5550001,
                "Receipt Number": "",
            }
            for order, time, bought in _orders(lines, products)
            for number, product in enumerate(bought)
        ]
    )


def shopify_products(products):
    return as_csv(
        [
            {
                "Handle": f"product-{number}",
                "Title": product["title"],
                "Published": "true",
                "Option1 Name": "Title",
                "Option1 Value": "Default Title",
                "Variant SKU": product["item_id"],
                "Variant Inventory Tracker": "shopify",
                "Variant Inventory Qty": 4,
                "Variant Inventory Policy": "deny",
                "Variant Price": product["price"],
                "Status": "active",
            }
            for number, product in enumerate(products)
        ]
    )


def woocommerce_orders(lines, products):
    return as_csv(
        [
            {
                "order_id": order["order_id"],
                "order_date": f"{time:%Y-%m-%d %H:%M:%S}",
                "status": "completed",
                "transaction_id": "ch_1",
                "customer_id": order["user_id"] or 0,
                "billing_email": _email(order),
                "item_id": 900 + number,
                "item_product_id": 100 + products.index(product),
                "item_name": product["title"],
                "item_sku": product["item_id"],
                "item_quantity": 1,
                "item_refunded_qty": 0,
            }
            for order, time, bought in _orders(lines, products)
            for number, product in enumerate(bought)
        ]
    )


def woocommerce_products(products):
    return as_csv(
        [
            {
                "ID": 100 + number,
                "Type": "simple",
                "SKU": product["item_id"],
                "Name": product["title"],
                "Published": 1,
                "In stock?": 1,
                "Sale price": "",
                "Regular price": product["price"],
                "Parent": "",
            }
            for number, product in enumerate(products)
        ]
    )


def magento_orders(lines, products):
    return as_csv(
        [
            {
                "increment_id": order["order_id"],
                "customer_id": order["user_id"] or "NULL",
                "state": "complete",
                "created_at": f"{time:%Y-%m-%d %H:%M:%S}",
                "item_id": 900 + number,
                "parent_item_id": "NULL",
                "sku": product["item_id"],
                "name": product["title"],
                "qty_ordered": "1.0000",
                "qty_refunded": "0.0000",
                "price": f"{product['price']:.4f}",
            }
            for order, time, bought in _orders(lines, products)
            for number, product in enumerate(bought)
        ]
    )


def magento_products(products):
    return as_csv(
        [
            {
                "sku": product["item_id"],
                "store_view_code": "",
                "product_type": "simple",
                "name": product["title"],
                "product_online": 1,
                "visibility": "Catalog, Search",
                "price": f"{product['price']:.6f}",
                "is_in_stock": 1,
            }
            for product in products
        ]
    )


def _offers(products):
    return [
        {
            "id": product["item_id"],
            "title": product["title"],
            "gtin": 4000000000000 + number,
            "price": f"{product['price']:.2f} EUR",
            "availability": "in_stock",
        }
        for number, product in enumerate(products)
    ]


def merchant_tsv(products):
    return as_csv(_offers(products), delimiter="\t")


def merchant_xml(products):
    items = "".join(
        "<item>" + "".join(f"<g:{name}>{escape(str(value))}</g:{name}>" for name, value in offer.items()) + "</item>\n"
        for offer in _offers(products)
    )
    return f'<?xml version="1.0"?>\n<rss xmlns:g="http://base.google.com/ns/1.0"><channel>{items}</channel></rss>'


def ga4(lines, products):
    return as_json_lines(
        {
            "event_date": f"{time:%Y%m%d}",
            "event_timestamp": str(int(time.timestamp()) * 10**6),
            "event_name": "purchase",
            "user_id": order["user_id"],
            "user_pseudo_id": f"{order['order_id']}.17",
            "ecommerce": {"transaction_id": order["order_id"]},
            "items": [{"item_id": each["item_id"], "item_name": each["title"], "quantity": "1"} for each in bought],
        }
        for order, time, bought in _orders(lines, products)
    )


def segment(lines, products):
    return as_json_lines(
        {
            "type": "track",
            "event": "Order Completed",
            "messageId": f"m{order['order_id']}",
            "anonymousId": f"a{order['order_id']}",
            "userId": order["user_id"],
            "timestamp": f"{time:%Y-%m-%dT%H:%M:%S}.000Z",
            "properties": {
                "order_id": order["order_id"],
                "products": [{"product_id": each["item_id"], "name": each["title"]} for each in bought],
            },
        }
        for order, time, bought in _orders(lines, products)
    )


def snowplow(lines, products):
    schema = "com_snowplowanalytics_snowplow_ecommerce"
    return as_csv(
        [
            {
                "event_id": f"e{order['order_id']}",
                "event": "unstruct",
                "user_id": order["user_id"],
                "domain_userid": f"d{order['order_id']}",
                "domain_sessionid": f"s{order['order_id']}",
                "derived_tstamp": f"{time:%Y-%m-%d %H:%M:%S}.000",
                f"unstruct_event_{schema}_snowplow_ecommerce_action_1": json.dumps({"type": "transaction"}),
                f"contexts_{schema}_transaction_1": json.dumps([{"transaction_id": order["order_id"]}]),
                f"contexts_{schema}_product_1": json.dumps([{"id": each["item_id"]} for each in bought]),
            }
            for order, time, bought in _orders(lines, products)
        ]
    )


EVENTS_FILES = {
    "orders_export.csv": shopify_orders,
    "woocommerce-orders.csv": woocommerce_orders,
    "magento-orders.csv": magento_orders,
    "ga4-events.jsonl": ga4,
    "segment-events.jsonl": segment,
    "snowplow-events.csv": snowplow,
}
ITEMS_FILES = {
    "products_export.csv": shopify_products,
    "wc-product-export.csv": woocommerce_products,
    "catalog_product.csv": magento_products,
    "feed.tsv": merchant_tsv,
    "feed.xml": merchant_xml,
}


def write_exports(folder, lines, products):
    for name, export in EVENTS_FILES.items():
        (folder / name).write_text(export(lines, products), encoding="utf-8")
    for name, export in ITEMS_FILES.items():
        (folder / name).write_text(export(products), encoding="utf-8")
