"""TEMPORARY: `endcap check` is to ask the registry itself."""

from endcap_training.data.dataset import Dataset


def missing_data(dataset: Dataset) -> dict[str, str | None]:
    from endcap_training.sources import registry

    return registry.missing_data(dataset)
