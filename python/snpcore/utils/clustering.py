"""One-dimensional k-means, solved exactly on a grid by dynamic programming."""

import numpy as np

from snpcore.utils.arrays import FloatArray, IntArray

_N_BINS = 128


def cluster_values(values: FloatArray, max_clusters: int, tolerance: float = 0) -> IntArray:
    """Return cluster codes from 0, in ascending order of `values`.

    The clusters are the fewest, up to `max_clusters`, whose sum of squares is within `tolerance` of
    that of the `_N_BINS` intervals of equal width from which they are built.
    """
    scaled_values = (values - values.min()) / (np.ptp(values) or 1)
    bins = np.rint(scaled_values * (_N_BINS - 1)).astype(np.int64)
    is_used = np.bincount(bins) > 0
    bins = (np.cumsum(is_used) - 1)[bins]
    bin_sizes, bin_sums = np.bincount(bins), np.bincount(bins, values - values.mean())
    sizes, sums = (np.append(0, np.cumsum(x)) for x in (bin_sizes, bin_sums))
    # gains[start, stop] is the sum of squares that a cluster of those bins explains.
    range_sizes = sizes - sizes[:, None]
    gains = np.where(
        range_sizes > 0, (sums - sums[:, None]) ** 2 / np.maximum(range_sizes, 1), -np.inf
    )
    best_gains = gains[0]
    starts: list[IntArray] = []
    min_gain = (bin_sums**2 / bin_sizes).sum() - tolerance
    while len(starts) + 1 < min(max_clusters, len(bin_sizes)) and best_gains[-1] < min_gain:
        totals = best_gains[:, None] + gains
        starts.append(totals.argmax(axis=0))
        best_gains = totals.max(axis=0)
    is_start, stop = np.zeros(len(bin_sizes), bool), len(bin_sizes)
    for best_starts in reversed(starts):
        stop = best_starts[stop]
        is_start[stop] = True
    return np.asarray(np.cumsum(is_start)[bins])
