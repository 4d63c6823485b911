import numpy as np
import pytest

from endcap_training.reading import sorting


@pytest.mark.parametrize("seed", range(30))
@pytest.mark.parametrize("block_rows", [7, sorting.TIE_BLOCK_ROWS])
def test_agrees_with_lexsort(monkeypatch, seed, block_rows):
    monkeypatch.setattr(sorting, "TIE_BLOCK_ROWS", block_rows)
    rng = np.random.default_rng(seed)
    pools = [
        np.array([7], np.int16),
        np.array([-1, 0, 2**31 - 1], np.int32),
        np.array([0, 1, 2**63, 2**64 - 1], np.uint64),
        np.array([-5.0, 0.0, 1.6e9]),
        np.array([-1e300, -0.5, -0.0, 0.0, 1.6e9, 1.6e9 + 1e-6, 2.0**63]),
        rng.integers(0, 2**40, 50),
    ]
    size = [0, 1, 2, 64, 1000][seed % 5]
    columns = [rng.choice(pools[pool], size) for pool in rng.integers(len(pools), size=5)]
    assert np.array_equal(sorting.sort_order(*columns), np.lexsort(columns[::-1]))
