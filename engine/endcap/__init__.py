"""Endcap's Python API. Each name is imported on first use, so that `import endcap` costs nothing.

The subpackages are the engine: releases, stores and the one ranking path.
"""

import importlib
from typing import TYPE_CHECKING

from endcap.caller_state import imports_contained
from endcap.errors import EndcapError, InputError, NotFoundError, ReleaseError, ServiceError, StoreError
from endcap.extras import naming_extras

if TYPE_CHECKING:
    from endcap.api.client import Client
    from endcap.api.recommender import Recommender, load
    from endcap.api.results import ItemList, ItemSets, Page, Recommendations
    from endcap_training.api import check, evaluate, train

__all__ = [
    "Client",
    "EndcapError",
    "InputError",
    "ItemList",
    "ItemSets",
    "NotFoundError",
    "Page",
    "Recommendations",
    "Recommender",
    "ReleaseError",
    "ServiceError",
    "StoreError",
    "check",
    "evaluate",
    "load",
    "train",
]

_MODULES = {
    "Client": "endcap.api.client",
    "Recommender": "endcap.api.recommender",
    "load": "endcap.api.recommender",
    "ItemList": "endcap.api.results",
    "ItemSets": "endcap.api.results",
    "Page": "endcap.api.results",
    "Recommendations": "endcap.api.results",
    "check": "endcap_training.api",
    "evaluate": "endcap_training.api",
    "train": "endcap_training.api",
}

if not TYPE_CHECKING:  # or a type checker would accept any name

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'endcap' has no attribute {name!r}")
        with imports_contained(), naming_extras():
            globals()[name] = getattr(importlib.import_module(_MODULES[name]), name)
        return globals()[name]


def __dir__() -> list[str]:
    return __all__
