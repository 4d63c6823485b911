"""Reading and changing items in the live catalogue."""

from collections.abc import Sequence

from endcap.catalogue.catalogue import Catalogue
from endcap.catalogue.item_changes import Changed, Item, ItemChange, check_changes
from endcap.errors import InputError, NotFoundError
from endcap.events.changes import Change
from endcap.live.recommender import Recommender


def describe_item(catalogue: Catalogue, item: int) -> Item:
    return Item.model_construct(
        item_id=catalogue.id_of(item), available=catalogue.is_available(item), attributes=catalogue.attributes(item)
    )


async def read_item(recommender: Recommender, item_id: str) -> Item:
    catalogue = await recommender.catalogue()
    item = catalogue.find(item_id)
    if item < 0:
        raise NotFoundError(f"There is no item {item_id!r}.")
    return describe_item(catalogue, item)


async def change_items(recommender: Recommender, items: Sequence[ItemChange]) -> Changed:
    """Make all the changes or, if one is wrong, none."""
    (result,) = await change_items_together(recommender, [items])
    if isinstance(result, InputError):
        raise result
    return result


async def change_items_together(
    recommender: Recommender, calls: Sequence[Sequence[ItemChange]]
) -> list[Changed | InputError]:
    """Several callers' changes, with one look at the store: a look for each would keep lists waiting for theirs."""
    catalogue = await recommender.catalogue()
    types = {name: column.dtype for name, column in catalogue.columns.items()}
    results: list[Changed | InputError] = []
    changes: list[Change] = []
    named: set[str] = set()
    for items in calls:
        try:
            types |= check_changes(items, types)
        except InputError as error:
            results.append(error)
            continue
        changes += [Change(item.item_id, name, value) for item in items for name, value in item.values().items()]
        item_ids = {item.item_id for item in items}
        added = sum(catalogue.find(item_id) < 0 for item_id in item_ids - named)
        results.append(Changed(added=added, changed=len(item_ids) - added))
        named |= item_ids
    if changes:
        await recommender.store.change(changes)
    return results
