"""Reads users' files into a `Dataset`. Importing the package or its options needs nothing from the train extra."""

from typing import TYPE_CHECKING

from endcap_training.reading.options import ReadOptions

if TYPE_CHECKING:
    from endcap_training.reading.reader import read_dataset
else:

    def __getattr__(name: str) -> object:
        if name != "read_dataset":
            raise AttributeError(name)
        from endcap_training.reading.reader import read_dataset

        return read_dataset


__all__ = ["ReadOptions", "read_dataset"]
