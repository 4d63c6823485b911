"""Which layout a file has, going by its header."""

import re
from collections.abc import Sequence

from endcap.layouts.layout import Layout, plain
from endcap_training.reading.columns import Role, index_names
from endcap_training.reading.options import NO_LAYOUT, ReadOptions


def recognise(header: Sequence[str], role: Role, options: ReadOptions) -> str | None:
    """The name of the first layout that fits. Those of `role` come first."""
    if options.layout == NO_LAYOUT:
        return None
    layouts = options.all_layouts()
    if options.layout and layouts[options.layout].role == role.name:
        return options.layout
    names = index_names(header)
    fitting = [name for name, layout in layouts.items() if _fits(layout, header, names)]
    return min(fitting, key=lambda name: layouts[name].role != role.name, default=None)


def column_names(layout: Layout, header: Sequence[str]) -> list[str]:
    if layout.name_suffix:
        return [re.sub(f"(?:{layout.name_suffix})$", "", name) for name in header]
    return list(header)


def with_other_names(layout: Layout, indices: dict[str, int]) -> dict[str, int]:
    """An index of a header that also has the layout's own names for the columns of other versions."""
    pairs = ((plain(theirs), plain(ours)) for theirs, ours in reversed(layout.other_names.items()))
    return {ours: indices[theirs] for theirs, ours in pairs if theirs in indices} | indices


def _fits(layout: Layout, header: Sequence[str], indices: dict[str, int]) -> bool:
    if layout.name_suffix:
        names = column_names(layout, header)
        if any(name and name == shorter for name, shorter in zip(header, names, strict=True)):
            return False
        indices = index_names(names)
    if not layout.recognise or len(indices) < len(layout.recognise):
        return False
    present = with_other_names(layout, indices).keys()
    has_all = all(not present.isdisjoint(map(plain, choices)) for choices in layout.recognise)
    return has_all and present.isdisjoint(map(plain, layout.not_with))
