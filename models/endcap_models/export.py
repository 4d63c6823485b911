"""What a fitted model hands to serving. An item's score is always `query · items[item]`."""

from dataclasses import dataclass, field, replace
from typing import Self

from torch import Tensor, nn

from endcap_models.common.head_items import Head, ProxyEncoder


@dataclass(frozen=True)
class Export:
    """The query is the user vector or, where there is a network, its output.

    A user who liked n items has the vector `users[user] + Σ weight·fold[item] / √n`. The sum covers the distinct items
    that they liked in training, each with weight 1, and their live events. Unknown users have zeros for `users[user]`.

    The network is exported to ONNX. Its `forward` takes `user` [batch, width] if there are `users`, then `history`
    [batch, length] if there is a `window`. A history holds the last liked items, oldest first, as item number + 1,
    padded on the left with 0. Its length is 1 to `window`, and a row may be all padding.
    """

    items: Tensor  # [items, query width]
    users: Tensor | None = None  # [actors, width]
    fold: Tensor | None = None  # [items, width]
    network: nn.Module | None = None
    window: int = 0
    shares: dict[str, tuple[int, int]] = field(default_factory=dict)  # query slices that a request may turn down
    core: Head | None = None  # if there is one, the tables have only its rows until they are written

    def finished(self, core: Head | None) -> Self:
        """On the CPU and without gradients. `core` is the part of the log that the model learnt from, if not all."""
        items, core = self.items.detach().cpu(), core and core.cpu()
        users, fold = (None if table is None else table.detach().cpu() for table in (self.users, self.fold))
        network = self.network and self.network.cpu().eval().requires_grad_(False)
        if core and network and self.window:
            network = ProxyEncoder(network, core.proxy_items(items))
        return replace(self, items=items, users=users, fold=fold, network=network, core=core)
