"""LightGBM's trees as flat arrays: quick on a hundred rows, and with a share for each column."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from broadsheet.arrays import Array
from broadsheet.compiled import kernel

_NODE = np.dtype([("threshold", "f4"), ("column", "u4"), ("left", "u4"), ("value", "f4")])
_ROWS_AT_ONCE = 128
_SIDES = ("left_child", "right_child")
_FIELDS = (*_SIDES, "threshold", "split_feature", "internal_value", "leaf_value")


class Forest:
    """From LightGBM's text format. The trees must have no categorical splits, and rows no NaN.

    A node's right child follows its left one. A leaf is its own left child and is never left, so
    that all rows can take the same number of steps, side by side and without branches.
    """

    def __init__(self, text: str, columns: int) -> None:
        self.text = text
        nodes: list[Any] = []
        roots, depths = [], []
        for tree in _trees_of(text):
            roots.append(first := len(nodes))
            # A leaf is written as the complement of its number.
            waiting = [(0 if tree["threshold"] else ~0, 0)]
            for at, depth in waiting:  # grows as it is walked, breadth first
                if at < 0:
                    nodes.append((np.inf, 0, len(nodes), tree["leaf_value"][~at]))
                    continue
                threshold, column = _at_most(tree["threshold"][at]), int(tree["split_feature"][at])
                nodes.append((threshold, column, first + len(waiting), tree["internal_value"][at]))
                waiting += [(int(tree[side][at]), depth + 1) for side in _SIDES]
                if len(waiting) >= 2 * len(tree["leaf_value"]):
                    raise ValueError("a tree has more branches than leaves")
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


def _trees_of(text: str) -> Iterator[dict[str, list[float]]]:
    """Not with LightGBM's own parser, which trusts the text: it may come from a stranger."""
    for block in text.partition("end of trees")[0].split("\nTree=")[1:]:
        lines = dict(line.partition("=")[::2] for line in block.splitlines())
        tree = {name: [float(number) for number in lines[name].split()] for name in _FIELDS}
        if not np.isfinite(tree["internal_value"] + tree["leaf_value"]).all():
            raise ValueError("a tree holds NaN or infinity")
        yield tree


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
