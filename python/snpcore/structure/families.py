"""Groups of relatives that must share a cross-validation fold."""

from typing import NamedTuple

import numpy as np

from snpcore.structure.kinship import DUPLICATE, FIRST_DEGREE
from snpcore.structure.pedigree import add_pedigree_pairs
from snpcore.structure.sample_structure import SampleStructure
from snpcore.utils.arrays import BoolArray, IndexArray, IntArray

_BATCH_SIZE = 16_384


class FamilyGroups(NamedTuple):
    #: Group index of each sample, numbered from 0 in order of first appearance.
    groups: IntArray
    #: Messages for the user. Empty if no samples are related and the SNPs suffice to detect it.
    warnings: list[str]


def group_families(structure: SampleStructure, folds: int) -> FamilyGroups:
    """Group duplicates and first-degree relatives, with at most n_samples / `folds` per group.

    Relatives come from the genotypes and from the pedigree columns of the sample file.
    Pairs are merged in descending order of kinship, so an oversized family is split at its pairs of
    lowest kinship. Duplicates are always merged. Status is not used.
    """
    study, pairs = structure.study, structure.relatives.pairs
    all_pairs = add_pedigree_pairs(pairs, study)
    order = np.argsort(-all_pairs.kinship, kind="stable")
    edges, is_duplicate = all_pairs.counts[order, :2], all_pairs.kinship[order] > DUPLICATE
    groups = merge_groups(study.n_samples, edges, is_duplicate, study.n_samples // folds)
    sizes, warnings = np.bincount(groups), []
    if len(family_sizes := sizes[sizes > 1]):
        warnings.append(
            f"{family_sizes.sum():,} samples are duplicates or close relatives (kinship above "
            f"{FIRST_DEGREE}{', or by pedigree' * (len(edges) > len(pairs.kinship))}). "
            "Each group stays in one fold, and the largest has "
            f"{family_sizes.max():,} samples."
        )
        codes, names = structure.panel.encode_chromosomes()
        if len(pairs.kinship) and np.ptp(codes) == 0 and names[codes[0]] != "0":
            warnings[0] += " The SNPs are on one chromosome, so shared haplotypes may explain this."
    if n_cut := np.count_nonzero(groups[edges[:, 0]] != groups[edges[:, 1]]):
        warnings.append(
            f"Families too large for one fold were cut at their lowest-kinship pairs ({n_cut:,} of "
            f"{len(edges):,}), so some relatives are in different folds."
        )
    return FamilyGroups(groups, warnings + structure.relatives.warnings)


def merge_groups(
    n_samples: int, edges: IndexArray, is_forced: BoolArray, max_size: int
) -> IntArray:
    """Merge the groups of each edge in order, up to `max_size` samples unless `is_forced`."""
    groups, sizes = np.arange(n_samples), np.ones(n_samples, int)
    group_samples: dict[int, list[int]] = {}
    for start in range(0, len(edges), _BATCH_SIZE):
        batch, forced_mask = (x[start : start + _BATCH_SIZE] for x in (edges, is_forced))
        # Vectorized prefilter: most edges of a large family cannot change any group.
        roots = groups[batch]
        is_active = (roots[:, 0] != roots[:, 1]) & (forced_mask | (sizes[roots].sum(1) <= max_size))
        for i, j, is_forced_edge in np.column_stack([batch, forced_mask])[is_active].tolist():
            source, target = sorted((groups.item(i), groups.item(j)), key=sizes.item)
            if source != target and (is_forced_edge or sizes[source] + sizes[target] <= max_size):
                samples = group_samples.pop(source, [source])
                groups[samples] = target
                sizes[target] += len(samples)
                group_samples.setdefault(target, [target]).extend(samples)
    _, first_indices, inverse_indices = np.unique(groups, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first_indices))[inverse_indices]
