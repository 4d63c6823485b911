"""EX3's Explain step: the assignment of items to groups with the highest total utility."""

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, linear_sum_assignment, milp

from endcap.arrays import Bools, Floats


def b_matching(utility: Floats, size: int, overlap: int) -> Bools:
    """[items, groups] with at most `size` items a group and `overlap` groups an item, and none of utility 0. Exact."""
    items, groups = utility.shape
    chosen = np.zeros(utility.shape, bool)
    if overlap == 1:  # an assignment to the groups' slots, a hundred times quicker than the general program
        rows, slots = linear_sum_assignment(utility.repeat(size, axis=1), maximize=True)
        chosen[rows, slots // size] = True
    elif utility.any():
        each_item = LinearConstraint(sparse.kron(sparse.eye_array(items), np.ones((1, groups))), ub=overlap)
        each_group = LinearConstraint(sparse.kron(np.ones((1, items)), sparse.eye_array(groups)), ub=size)
        # The constraints are totally unimodular, so the linear program's solution is already whole.
        best = milp(-utility.ravel() / utility.max(), bounds=Bounds(0, 1), constraints=[each_item, each_group])
        chosen = np.reshape(best.x, utility.shape) > 0.5  # type: ignore[arg-type]
    return chosen & (utility > 0)
