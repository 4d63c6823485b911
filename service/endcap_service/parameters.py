"""TEMPORARY: import these from `endcap.pipeline.parameters`."""

from endcap.pipeline.parameters import MAX_BATCH, MAX_ID, Id, K

__all__ = ["MAX_BATCH", "MAX_ID", "Id", "K"]
