"""Product feeds in XML: RSS, Atom, or any list of `item`, `entry` or `product` elements."""

from collections import defaultdict
from pathlib import Path

import orjson
from lxml import etree

from endcap.errors import InputError
from endcap_training.data.local_file import LocalFile
from endcap_training.reading import files

RECORD_TAGS = ("{*}item", "{*}entry", "{*}product")
MERCHANT_NAMESPACE = "base.google.com/ns/1.0"


def xml_to_json(file: LocalFile, converted: Path) -> None:
    """Write each record as a line of JSON. No entity is expanded, and nothing outside the file is read."""
    with files.open_bytes(file.path) as raw, converted.open("wb") as out:
        elements = etree.iterparse(raw, tag=RECORD_TAGS, resolve_entities=False, no_network=True, load_dtd=False)
        try:
            for _, element in elements:
                if next(element.iter(etree.Entity), None) is not None:
                    raise InputError(f"{file.name} uses XML entities of its own, which Endcap doesn't expand.")
                if next(element.iterancestors(*RECORD_TAGS), None) is None:
                    out.write(orjson.dumps(_fields(element), option=orjson.OPT_APPEND_NEWLINE))
                    element.clear()
        except etree.XMLSyntaxError as error:
            raise InputError(f"{file.name} isn't well-formed XML: {error.msg}.") from None
        if not out.tell():
            raise InputError(f"{file.name} has no <item>, <entry> or <product> elements.")


def _fields(element: etree._Element) -> dict[str, object]:
    """By name, without namespaces. A repeated element gives a list, and Merchant's `g:title` beats a plain `title`."""
    merchant: dict[str, list[object]] = defaultdict(list)
    others: dict[str, list[object]] = defaultdict(list)
    for child in element.iterchildren("*"):
        name = etree.QName(child)
        values = merchant if MERCHANT_NAMESPACE in (name.namespace or "") else others
        values[name.localname].append(_value(child, name.localname))
    children = {name: values if len(values) > 1 else values[0] for name, values in (others | merchant).items()}
    return dict(element.attrib) | children


def _value(element: etree._Element, name: str) -> object:
    has_children = next(element.iterchildren("*"), None) is not None
    if has_children and name not in ("title", "description", "summary", "content"):
        return _fields(element)
    return "".join(element.itertext()).strip() or element.get("href")
