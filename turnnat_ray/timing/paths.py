"""The best path through a table of scores, by Viterbi's algorithm with a cost for each step."""

import numpy as np

from turnnat_ray.arrays import Doubles, Ints


def best_path(votes: Doubles, step_costs: Doubles | float) -> tuple[Ints, float]:
    """Return the path of one column a row that collects the most votes, less its steps' cost."""
    totals, stays, leaders = np.zeros(votes.shape[1]), np.zeros(votes.shape, bool), []
    for row, stayed, cost in zip(votes, stays, np.resize(step_costs, len(votes)), strict=True):
        leaders.append(leader := int(totals.argmax()))
        np.greater_equal(totals, stepped := totals[leader] - cost, out=stayed)
        totals = np.maximum(totals, stepped) + row
    path = [int(totals.argmax())]
    for stayed, leader in zip(stays[:0:-1], leaders[:0:-1], strict=True):
        path.append(path[-1] if stayed[path[-1]] else leader)
    return np.array(path[::-1]), float(totals.max())
