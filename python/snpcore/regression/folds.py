"""Assignment of samples to folds, stratified by status, without splitting any group."""

import numpy as np

from snpcore.errors import SnpcoreError
from snpcore.regression.null_model import NullModel
from snpcore.utils.arrays import IntArray


def assign_folds(
    null_model: NullModel, n_folds: int, rng: np.random.Generator, name: str = "folds"
) -> IntArray:
    """Return each sample's fold index. `name` is the option that set `n_folds`, for errors."""
    study, groups = null_model.study, null_model.groups
    status, class_sizes = study.status, np.array([study.n_controls, study.n_cases])
    if class_sizes.min() < n_folds:
        raise SnpcoreError(
            f"{name}={n_folds}: expected at least {n_folds} cases and {n_folds} controls to split, "
            f"found {class_sizes[1]:,} cases and {class_sizes[0]:,} controls; use fewer {name}"
        )
    order = rng.permutation(len(status))
    folds, counts = np.full(len(status), -1), np.zeros((n_folds, 2))
    if groups is not None:
        _, starts, group_ids = np.unique(groups[order], return_index=True, return_inverse=True)
        sizes = np.bincount(2 * group_ids + status[order], minlength=2 * len(starts)).reshape(-1, 2)
        fold_of_group = np.full(len(starts), -1)
        group_order = np.lexsort((starts, -sizes.sum(axis=1)))
        for i in group_order[: np.count_nonzero(sizes.sum(axis=1) > 1)]:
            fold_of_group[i] = np.argmin(counts @ (sizes[i] / class_sizes**2))
            counts[fold_of_group[i]] += sizes[i]
        folds[order] = fold_of_group[group_ids]
    if null_model.input_strata is not None:
        order = order[np.argsort(null_model.input_strata[order], kind="stable")]
    for label in (0, 1):
        singletons = order[(folds[order] < 0) & (status[order] == label)]
        # Assign each ungrouped sample in turn to the fold with the fewest samples of its class.
        ranks = counts[:, label] + np.arange(len(singletons))[:, None]
        folds[singletons] = np.argsort(ranks, axis=None, kind="stable")[: len(singletons)] % n_folds
    n_nonempty = len(np.unique(folds))
    if n_nonempty < n_folds or min(len(np.unique(folds[status == label])) for label in (0, 1)) < 2:
        raise SnpcoreError(
            f"groups: expected enough to fill {n_folds} {name} and put each class in two, found "
            f"too few, which fill {n_nonempty}; use fewer {name} or smaller groups"
        )
    return folds
