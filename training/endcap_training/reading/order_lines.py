"""What order lines say about the items: titles, prices, and which lines aren't products at all."""

import re
from collections.abc import Mapping

import numpy as np

from endcap.arrays import Bools
from endcap_training.data.dataset import Value
from endcap_training.reading.categorical import Categorical
from endcap_training.reading.numbers import numbers
from endcap_training.reading.rows import Rows

# Titles are matched whole, so that CARRIAGE is a fee and BABY CARRIAGE is a product.
SERVICE = "postage|shipping|freight|fees?|commissions?|surcharges?"
CHARGE = (
    "carriage|delivery|handling|charges?|costs?|discounts?|coupons?|adjust|adjustments?|rounding|tax|taxes|vat|tips?"
    "|gratuity|refunds?|debt"
)
QUALIFIER = (
    "standard|express|next|same|day|free|home|international|bank|card|service|packing|packaging|and|manual|order"
    "|price|stock|sales|bad|re|flat|rate|insurance|protection"
)
NON_PRODUCT = re.compile(
    rf"manual|samples|(\w+ )?({SERVICE})|(({QUALIFIER}) )*({SERVICE}|{CHARGE})( ({SERVICE}|{CHARGE}|{QUALIFIER}))*"
)


def is_non_product(title: str) -> bool:
    return len(title) < 60 and bool(NON_PRODUCT.fullmatch(" ".join(re.findall(r"[^\W_]+", title.lower()))))


def catalogue_in_lines(rows: Rows, item: Categorical, quantity: Categorical) -> dict[str, dict[str, Value]]:
    """Each item's usual title and price: attribute -> item id -> value."""
    if "title" not in rows and "price" not in rows:
        return {}
    price = numbers(rows, "price", required=False)
    # On lines that sell nothing, the title is often a stock note such as "damaged".
    sales = rows.kept & price.spread(np.greater(price.values, 0), True, bool)
    sales &= quantity.spread(np.greater(quantity.values, 0), True, bool)
    title = rows.text("title")
    titles = _commonest(item, title, sales)
    # Discounts and write-offs are never sold, and have to be recognised all the same.
    for item_id, name in _commonest(item, title, rows.kept & ~sales).items():
        if is_non_product(str(name)):
            titles.setdefault(item_id, name)
    columns = {"title": titles, "price": _commonest(item, price, sales)}
    return {name: column for name, column in columns.items() if column}


def _commonest(item: Categorical, column: Categorical, rows: Bools) -> dict[str, Value]:
    rows = rows & (column.codes >= 0)
    pairs, counts = np.unique(item.codes[rows].astype(np.int64) << 32 | column.codes[rows], return_counts=True)
    # The commonest comes last, and so stays.
    pairs = pairs[np.argsort(counts, kind="stable")]
    return {item.values[pair >> 32]: column.values[pair & 0xFFFFFFFF] for pair in pairs.tolist()}


def find_non_products(rows: Rows, item_ids: list[str], titles: Mapping[str, Value]) -> list[str]:
    if rows.options.non_products is not None:
        return sorted(set(rows.options.non_products))
    # Only shops have such lines. Elsewhere, "Delivery" is a film.
    if "order_id" not in rows and "quantity" not in rows:
        return []
    return [item_id for item_id in item_ids if is_non_product(str(titles.get(item_id) or item_id))]
