"""How much interest an event shows. Files and live events follow the same rules."""

DEFAULT_EVENT_TYPE = "event"
IMPRESSION = "impression"
PURCHASE = "purchase"
RETURN = "return"

EVENT_WEIGHTS = {
    IMPRESSION: 0.0,
    RETURN: 0.0,
    "dislike": 0.0,
    "remove_from_cart": 0.0,
    DEFAULT_EVENT_TYPE: 1.0,
    "view": 1.0,
    "click": 1.0,
    "rating": 1.0,
    "like": 2.0,
    "cart": 2.0,
    PURCHASE: 3.0,
}

SYNONYMS = {
    **dict.fromkeys(["buy", "bought", "order", "purchased", "transaction"], PURCHASE),
    **dict.fromkeys(["add_to_cart", "addtocart", "add_to_basket"], "cart"),
    **dict.fromkeys(["viewed", "view_item", "page_view", "pageview", "detail", "pv", "watch", "play"], "view"),
    **dict.fromkeys(["favorite", "favourite", "wishlist", "add_to_wishlist"], "like"),
    **dict.fromkeys(["refund", "returned"], RETURN),
}


def event_type_of(spelling: str | None) -> str:
    """The one name for a type, however it was spelt: `Add To Cart` is `cart`."""
    name = "_".join((spelling or "").lower().replace("-", " ").split()) or DEFAULT_EVENT_TYPE
    return SYNONYMS.get(name, name)


def event_weight(event_type: str, rating: float | None, liked_from: float | None) -> float:
    """Zero means no interest. A type that isn't listed counts as a view."""
    if rating is not None and liked_from is not None and rating < liked_from:
        return 0.0
    return EVENT_WEIGHTS.get(event_type, 1.0)
