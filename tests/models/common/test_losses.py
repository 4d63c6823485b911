import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from endcap_models.common import losses
from endcap_models.common.dropout import Dropout


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.bfloat16, 3e-2)])
def test_loss_and_gradients_are_those_of_plain_cross_entropy(monkeypatch, dtype, tolerance):
    monkeypatch.setattr(losses, "fast_dtype", lambda device: dtype)
    monkeypatch.setattr(losses, "LOGITS_PER_BLOCK", 1)
    torch.manual_seed(0)
    queries, items = (torch.randn(rows, 8).mul(0.7).requires_grad_() for rows in (600, 30))
    rows = torch.randint(600, (2000,)).sort().values
    targets = torch.randint(30, (2000,))
    weights = torch.rand(2000)
    counts = torch.randint(1, 50, (30,))
    each = F.cross_entropy((queries @ items.T + 0.5 * counts.log())[rows], targets, reduction="none")
    own = [rows == row for row in rows.unique()]
    sizes = torch.tensor([mine.sum() ** 0.5 for mine in own])
    plain = torch.stack([each[mine] @ weights[mine] / weights[mine].sum() for mine in own]) @ sizes / sizes.sum()

    fast = losses.softmax_loss(queries, items, rows, targets, counts, 30, weights, logit_adjustment=0.5)

    assert fast.item() == pytest.approx(plain.item(), rel=tolerance)
    for got, wanted in zip(*(torch.autograd.grad(3 * loss, [queries, items]) for loss in (fast, plain)), strict=True):
        assert_close(got, wanted, rtol=0, atol=tolerance * float(wanted.abs().max()))


def test_a_sample_holds_the_targets_and_stands_in_for_the_catalogue():
    torch.manual_seed(0)
    counts = 5000 // torch.arange(1, 5001)
    scores = torch.rand(5000)
    targets = torch.tensor([4999, 7, 4999])
    sums = []
    for _ in range(100):
        chosen, places, bias = losses.sample_catalogue(targets, counts, 200)
        assert len(chosen) < 260
        assert chosen[places].equal(targets)
        sums.append(scores[chosen] @ bias.exp())
    assert torch.stack(sums).mean().item() == pytest.approx(scores.sum().item(), rel=0.04)


def test_dropout_drops_its_share_and_keeps_the_mean():
    torch.manual_seed(0)
    dropout = Dropout(0.25)
    ones = torch.ones(333, 301)
    assert dropout(ones).unique().tolist() == pytest.approx([0, 4 / 3])
    assert dropout(ones).mean() == pytest.approx(1, abs=0.01)
    assert dropout.eval()(ones) is ones
