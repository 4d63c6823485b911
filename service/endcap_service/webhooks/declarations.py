"""The operator's layouts and event names, which give deliveries the same ids and types as files."""

from collections.abc import Mapping

from pydantic import BaseModel

from endcap.layouts.layout import Layout, known_layouts


class Declarations(BaseModel, frozen=True):
    """From the `[read]` table of `endcap.toml`, whose other keys are about files alone."""

    layouts: dict[str, Layout] = {}
    event_names: dict[str, str] = {}

    def all_layouts(self) -> dict[str, Layout]:
        return known_layouts() | self.layouts

    def layout(self, name: str, release_columns: Mapping[str, str]) -> Layout:
        """With the columns that `--column` chose for the files of this layout, which a release remembers."""
        layout = self.all_layouts()[name]
        prefix = f"{name}:items." if layout.role == "items" else f"{name}:"
        chosen = {
            column.removeprefix(prefix): (path,) if path else ()
            for column, path in release_columns.items()
            if column.startswith(prefix)
        }
        return layout.model_copy(update={"columns": layout.columns | chosen})
