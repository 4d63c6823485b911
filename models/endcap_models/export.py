"""What a fitted model hands to serving. An item's score is always `query · items[item]`."""

from dataclasses import dataclass, field, replace
from typing import Self

from torch import Tensor, nn

from endcap_models.common.head_items import Head, ProxyEncoder


@dataclass(frozen=True)
class Export:
    """The query is the user vector or, where there is a network, its output.

    A user's history is folded in: with n positives, the user vector is
    `users[user] + Σ weight·fold_in_vectors[item] / √n`. The sum covers their distinct positives in training, each with
    weight 1, and their live events. Unknown users have zeros for `users[user]`.

    The network is exported to ONNX. Its `forward` takes `user` [batch, width] if there are `users`, then `history`
    [batch, length] if there is a `window`. A history holds the last positives, oldest first, as item index + 1,
    padded on the left with 0. Its length is 1 to `window`, and a row may be all padding.
    """

    items: Tensor  # [items, query width]
    users: Tensor | None = None  # [actors, width]
    fold_in_vectors: Tensor | None = None  # [items, width]
    network: nn.Module | None = None
    window: int = 0
    # The start and end, within the query, of each component of the score that a request may turn down.
    component_slices: dict[str, tuple[int, int]] = field(default_factory=dict)
    head: Head | None = None  # if there is one, the tables have only its rows until they are written

    def for_serving(self, head: Head | None) -> Self:
        """On the CPU and without gradients. `head` is the part of the data that the model learnt from, if not all."""
        items = self.items.detach().cpu()
        head = head and head.cpu()
        network = self.network and self.network.cpu().eval().requires_grad_(False)
        if head and network and self.window:
            network = ProxyEncoder(network, head.proxy_items(items))
        return replace(
            self,
            items=items,
            users=_detach(self.users),
            fold_in_vectors=_detach(self.fold_in_vectors),
            network=network,
            head=head,
        )


def _detach(table: Tensor | None) -> Tensor | None:
    return None if table is None else table.detach().cpu()
