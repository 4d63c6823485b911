"""`endcap.check`."""

from typing import Any

from endcap_training.api.keywords import entry_point, read_options
from endcap_training.inputs.local_inputs import Inputs, local_inputs
from endcap_training.reading.reader import read_dataset
from endcap_training.reading.summary import Summary, describe
from endcap_training.sources.registry import missing_data


@entry_point
def check(events: Inputs = None, items: Inputs = None, related: Inputs = None, **reading: Any) -> Summary:
    """Read the data as `train` would, and say how it was read: the columns, the counts and the rejected rows.

    Each input is a pandas, Polars or Arrow table, a list of dicts, a path or a URL, and `events` may be a list of
    these. `reading` takes the options of `endcap check`, such as `columns={"item_id": "StockCode"}` and `sql`.
    """
    options = read_options(reading)
    with local_inputs(events, items, related, options) as files:
        dataset = read_dataset(files.events, files.items, files.related, options)
    return describe(dataset, missing_data(dataset))
