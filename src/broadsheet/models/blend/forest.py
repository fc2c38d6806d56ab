"""LightGBM's trees as flat arrays: quick on a hundred rows, and with a share for each column."""

from typing import Any

import numpy as np

from broadsheet.arrays import Array
from broadsheet.compiled import kernel

_NODE = np.dtype([("threshold", "f4"), ("column", "u4"), ("left", "u4"), ("value", "f4")])
_ROWS_AT_ONCE = 128


class Forest:
    """From LightGBM's text format. The trees must have no categorical splits, and rows no NaN.

    A node's right child follows its left one. A leaf is its own left child and is never left, so
    that all rows can take the same number of steps, side by side and without branches.
    """

    def __init__(self, text: str, columns: int) -> None:
        import lightgbm

        self.text = text
        nodes: list[Any] = []
        roots, depths = [], []
        trees = lightgbm.Booster(model_str=text).dump_model()["tree_info"] if text else []
        for tree in trees:
            roots.append(first := len(nodes))
            waiting = [(tree["tree_structure"], 0)]
            for node, depth in waiting:  # grows as it is walked, breadth first
                if "leaf_value" in node:
                    nodes.append((np.inf, 0, len(nodes), node["leaf_value"]))
                    continue
                left = first + len(waiting)
                nodes.append(
                    (
                        _at_most(node["threshold"]),
                        node["split_feature"],
                        left,
                        node["internal_value"],
                    )
                )
                waiting += [(node["left_child"], depth + 1), (node["right_child"], depth + 1)]
            depths.append(waiting[-1][1])
        self._trees = (
            np.array(nodes, _NODE),
            np.array(roots, np.uint32),
            np.array(depths, np.int64),
        )
        if (self._trees[0]["column"] >= columns).any():
            raise ValueError("a tree reads a column that does not exist")

    def __deepcopy__(self, memo: object) -> "Forest":
        return self

    def __len__(self) -> int:
        return len(self._trees[1])

    def score(self, table: Array) -> Array:
        return _score(np.ascontiguousarray(table), *self._trees)

    def shares(self, table: Array) -> Array:
        """What each split on a row's path changed, by column; the last column is the start."""
        return _shares(np.ascontiguousarray(table), *self._trees)


def _at_most(threshold: float) -> np.float32:
    """The float32 that divides float32 values as the threshold does."""
    rounded = np.float32(min(max(threshold, -1e38), 1e38))
    return rounded if float(rounded) <= threshold else np.nextafter(rounded, np.float32(-np.inf))


@kernel()
def _score(table: Array, nodes: Array, roots: Array, depths: Array) -> Array:
    scores, at = np.zeros(len(table), np.float32), np.empty(_ROWS_AT_ONCE, np.uint32)
    for begin in range(0, len(table), _ROWS_AT_ONCE):
        rows, totals = table[begin : begin + _ROWS_AT_ONCE], scores[begin : begin + _ROWS_AT_ONCE]
        for tree in range(len(roots)):
            at[:] = roots[tree]
            for _ in range(depths[tree]):
                for row in range(len(rows)):
                    node = nodes[at[row]]
                    at[row] = node["left"] + (rows[row, node["column"]] > node["threshold"])
            for row in range(len(rows)):
                totals[row] += nodes[at[row]]["value"]
    return scores


@kernel()
def _shares(table: Array, nodes: Array, roots: Array, depths: Array) -> Array:
    shares = np.zeros((len(table), table.shape[1] + 1))
    for row in range(len(table)):
        for tree in range(len(roots)):
            node = nodes[roots[tree]]
            shares[row, -1] += node["value"]
            for _ in range(depths[tree]):
                child = nodes[node["left"] + (table[row, node["column"]] > node["threshold"])]
                shares[row, node["column"]] += child["value"] - node["value"]
                node = child
    return shares
