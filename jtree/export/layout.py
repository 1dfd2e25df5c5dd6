"""Where a picture's nodes go, so that subtrees lie close together and never overlap."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from jtree_kernels.contract import Array


def centres(parents: Sequence[int], widths: Array) -> Array:
    """Each node's horizontal centre, with the root's at 0. Nodes are listed depth first.

    A subtree's contour is how far it reaches to the left and right of its root at each depth.
    Each subtree is pushed against the joint contour of its earlier siblings.
    """
    children: list[list[int]] = [[] for _ in parents]
    for node in range(1, len(parents)):
        children[parents[node]].append(node)
    offsets = np.zeros(len(parents))  # from the parent
    contours: dict[int, Array] = {}
    for node in reversed(range(len(parents))):
        joint = np.empty((0, 2))
        for child in children[node]:
            contour = contours.pop(child)
            n_common = min(len(joint), len(contour))
            if n_common:
                offsets[child] = (joint[:n_common, 1] - contour[:n_common, 0]).max()
            contour = contour + offsets[child]
            contour[:n_common, 0] = joint[:n_common, 0]
            joint = np.concatenate([contour, joint[n_common:]])
        middle = offsets[children[node][-1]] / 2 if children[node] else 0
        offsets[children[node]] -= middle
        contours[node] = np.concatenate([[[-widths[node] / 2, widths[node] / 2]], joint - middle])
    for node in range(1, len(parents)):
        offsets[node] += offsets[parents[node]]
    return offsets
