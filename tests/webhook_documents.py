"""Documents in the shapes that Shopify and Segment send."""

ORDERED_AT = "2024-03-20T10:00:00-04:00"
LATER = "2024-03-22T09:00:00-04:00"


def line(sku, quantity=1, price="10.00", name=None, discounts=()):
    return {
        "sku": sku,
        "name": name or f"{sku} by name",
        "quantity": quantity,
        "price": price,
        "discount_allocations": [{"amount": amount} for amount in discounts],
        "properties": [{"name": "Engraving", "value": "For Wilhelmina"}],
    }


def order(number, email, *lines, **fields):
    address = {"name": "Wilhelmina Quux", "address1": "9 Gasworks Lane"}
    return {
        "id": 820982911946150000 + number,
        "name": f"#{number}",
        "email": email or "",
        "customer": {"id": 7, "email": email, "first_name": "Wilhelmina"} if email else None,
        "created_at": ORDERED_AT,
        "updated_at": LATER,
        "cancelled_at": None,
        "financial_status": "paid",
        "test": False,
        "billing_address": address,
        "shipping_address": address,
        "line_items": list(lines),
        "refunds": [],
    } | fields


def refund(number, of_order, *lines_and_units):
    refunded = [{"quantity": units, "line_item": of_order["line_items"][index]} for index, units in lines_and_units]
    return {"id": number, "order_id": of_order["id"], "created_at": LATER, "refund_line_items": refunded}


def variant(sku, title="Default Title", stock=3, **fields):
    stocked = {"inventory_quantity": stock, "inventory_policy": "deny"}
    return {"sku": sku, "title": title, "option1": title, "price": "19.90", **stocked, **fields}


def product(number, handle, title, *variants, **fields):
    return {
        "id": number,
        "handle": handle,
        "title": title,
        "body_html": "<p>Soft &amp; <b>warm</b></p>",
        "vendor": "Dune",
        "product_type": "",
        "tags": "new, wool",
        "status": "active",
        "published_at": ORDERED_AT,
        "updated_at": LATER,
        "options": [{"name": "Size"}],
        "image": {"src": "https://cdn.example.com/first.jpg"},
        "variants": list(variants),
    } | fields


def track(message_id, event, user_id=None, **properties):
    return {
        "type": "track",
        "event": event,
        "messageId": message_id,
        "anonymousId": f"device-{user_id}",
        "userId": user_id,
        "timestamp": "2024-03-20T14:00:00.000Z",
        "context": {"traits": {"name": "Wilhelmina Quux", "address": {"street": "9 Gasworks Lane"}}},
        "properties": properties,
    }
