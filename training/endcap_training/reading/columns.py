"""Which of a file's columns is which: the usual names, and the user's own mapping."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from endcap.errors import InputError

# The names of a column, likeliest first, as `plain` writes them.
ITEM = (
    "itemid productid stockcode sku movieid articleid bookid isbn asin parentasin variantsku lineitemsku productsku"
    " productcode itemcode itemno itemnumber articleno productnumber variantid contentid videoid trackid songid"
    " artistid gameid animeid recipeid businessid offerid ean gtin upc barcode iid item product article movie"
)
USER = (
    "userid customerid visitorid reviewerid clientid memberid accountid householdid householdkey shopperid buyerid"
    " personid profileid subscriberid custid customerno customernumber membernumber uid user customer visitor"
    " username customeremail email"
)
TIME = (
    "timestamp eventtimestamp eventtime unixreviewtime unixtime datetime invoicedate orderdate transactiontimestamp"
    " transactiondate purchasedate eventdate occurredat orderedat purchasedat createdat paidat tdat ts date time"
)
TITLE = "title producttitle productname itemname itemtitle lineitemname booktitle movietitle"
PRICE = "price unitprice itemprice productprice lineitemprice variantprice"


def plain(name: str) -> str:
    """`Customer ID`, `customer_id` and `CustomerID` are one name."""
    return re.sub(r"[\W_]", "", name.casefold())


@dataclass(frozen=True)
class Role:
    """What a file is for, and so which columns it has."""

    name: str
    prefix: str  # of its columns in `--column` and in the release
    usual_names: dict[str, str]
    required: tuple[tuple[str, ...], ...]  # one column out of each group

    @cached_property
    def aliases(self) -> dict[str, list[str]]:
        return {column: names.split() for column, names in self.usual_names.items()}

    def chosen(self, columns: Mapping[str, str]) -> dict[str, str]:
        """The part of a mapping that is meant for this kind of file alone."""
        return {column: columns[self.prefix + column] for column in self.aliases if self.prefix + column in columns}

    def given(self, columns: Mapping[str, str]) -> dict[str, str]:
        """What `--column` says about this kind of file. A name without a prefix speaks of every kind."""
        return {column: name for column, name in columns.items() if column in self.aliases} | self.chosen(columns)

    def lacking(self, found: Mapping[str, int]) -> tuple[str, ...]:
        return next((group for group in self.required if found.keys().isdisjoint(group)), ())


EVENTS = Role(
    "events",
    "",
    {
        "user_id": USER,
        "session_id": "sessionid usersession session visitid sessionkey",
        "order_id": "orderid invoiceno invoice invoiceid invoicenumber orderno ordernumber transactionid basketid"
        " receiptid receiptno billno",
        "item_id": ITEM,
        "timestamp": TIME,
        "time_of_day": "timeofday",
        "elapsed_ms": "elapsedms timeframe",
        "position": "position sequence seq",
        "event_type": "eventtype event eventname action actiontype interactiontype interaction behavior behaviour"
        " behaviortype",
        "event_id": "eventid",
        "rating": "rating bookrating userrating overall stars starrating reviewscore",
        "event_value": "eventvalue",
        "quantity": "quantity qty lineitemquantity",
        "title": f"{TITLE} description",
        "price": PRICE,
    },
    required=(("item_id",), ("user_id", "session_id", "order_id")),
)
ITEMS = Role(
    "items",
    "items.",
    {
        "item_id": f"{ITEM} id",
        "title": f"{TITLE} name description",
        "image": "image imageurl imagelink imagesrc imageurlm imurl img imgurl thumbnail thumbnailurl poster",
        "available": "available isavailable instock availability",
        "group_id": "groupid itemgroupid parentid parentsku",
        "price": PRICE,
    },
    required=(("item_id",),),
)
RELATED = Role(
    "related",
    "related.",
    {
        "item_id": ITEM,
        "related_item_id": "relateditemid relatedproductid relatedid relatedsku relatedasin relateditem related",
        "relation": "relation relationtype linktype type",
    },
    required=(("item_id",), ("related_item_id",), ("relation",)),
)
SETTABLE = dict.fromkeys(
    prefix + column for role in (EVENTS, ITEMS, RELATED) for prefix in ("", role.prefix) for column in role.aliases
)


def match(role: Role, header: Sequence[str], given: Mapping[str, str], remembered: Mapping[str, str]) -> dict[str, int]:
    """Our name -> its place in `header`. What the user gave beats what is remembered, which beats the usual names."""
    places = {plain(name): place for place, name in reversed(list(enumerate(header))) if plain(name)}
    found: dict[str, int] = {}
    ignored = set()

    def take(column: str, place: int | None) -> None:
        if place is not None and column not in found and column not in ignored and place not in found.values():
            found[column] = place

    for column, name in [*role.given(given).items(), *role.chosen(remembered).items()]:
        if not name:
            ignored.add(column)
        take(column, header.index(name) if name in header else places.get(plain(name)))
    for column, aliases in role.aliases.items():
        for alias in filter(places.__contains__, aliases):
            take(column, places[alias])
    # Tills write the day and the clock time in two columns.
    if "timestamp" in found and (day := plain(header[found["timestamp"]])).endswith("date"):
        take("time_of_day", places.get(day.removesuffix("date") + "time"))
    return found


def missing_column(file: str, role: Role, header: Sequence[str], lacking: Sequence[str]) -> InputError:
    shown = ", ".join(repr(name[:40]) for name in header[:20])
    return InputError(
        f"{file} has no column that Endcap recognises as {' or '.join(lacking)}. Its columns are {shown}. "
        f"Name the right one with --column {role.prefix}{lacking[0]}=NAME."
    )
