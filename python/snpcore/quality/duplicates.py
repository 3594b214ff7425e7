"""Chooses which copies of a duplicated sample to remove."""

from dataclasses import dataclass

import numpy as np

from snpcore.structure.families import merge_groups
from snpcore.structure.kinship import KinshipPairs
from snpcore.utils.arrays import BoolArray, FloatArray, Int8Array

#: Copies with a few percent of wrong calls reach this. Inbred siblings can pass KING's 0.354.
MIN_DUPLICATE_KINSHIP = 0.44


@dataclass(frozen=True, eq=False)
class Duplicates:
    pairs: KinshipPairs
    #: By sample: whether a better copy is kept, and whether its copies differ in status.
    is_redundant: BoolArray
    has_conflict: BoolArray


def resolve_duplicates(
    relatives: KinshipPairs, is_eligible: BoolArray, status: Int8Array, call_rate: FloatArray
) -> Duplicates:
    """Keep one eligible copy of each sample: one with a status, and then that with most calls."""
    is_duplicate = relatives.kinship > MIN_DUPLICATE_KINSHIP
    pairs = relatives.select(is_duplicate & is_eligible[relatives.counts[:, :2]].all(axis=1))
    edges, n_samples = pairs.counts[:, :2], len(status)
    groups = merge_groups(n_samples, edges, np.ones(len(edges), bool), n_samples)
    has_control, has_case = (np.bincount(groups, status == label) > 0 for label in (0, 1))
    order = np.lexsort((-call_rate, status < 0))
    is_redundant = np.ones(n_samples, bool)
    is_redundant[order[np.unique(groups[order], return_index=True)[1]]] = False
    return Duplicates(pairs, is_redundant, (has_control & has_case)[groups])
