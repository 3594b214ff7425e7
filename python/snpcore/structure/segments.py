"""Division of the genome into the segments that the mixed model leaves out one at a time."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from snpcore.data.study import Study
from snpcore.structure.ld import CHROMOSOME_STRIDE, compute_coordinates
from snpcore.utils.arrays import BoolArray, IntArray

#: A chromosome with a larger fraction of the markers is split, since too few would remain.
_MAX_CHROMOSOME_FRACTION, _N_SUBSEGMENTS = 0.6, 16
#: Consecutive scaffolds are merged until they have this fraction of the markers.
_MIN_SEGMENT_FRACTION = 0.01


@dataclass(frozen=True, eq=False)
class Segments:
    """Chromosomes, or the subsegments of a study's only large chromosome."""

    #: The markers, in genome order.
    markers: Study
    #: The smallest sort key of each segment.
    start_keys: IntArray
    #: The start and stop index of the markers in LD with each segment. For a subsegment,
    #: they include half of each adjacent subsegment.
    marker_ranges: IntArray

    @classmethod
    def from_markers(cls, markers: Study) -> Self:
        keys = _compute_sort_keys(markers)
        order = np.argsort(keys, kind="stable")
        keys, n_markers = keys[order], len(keys)
        chromosome_keys, starts = np.unique(keys - keys % CHROMOSOME_STRIDE, return_index=True)
        rows: list[list[int]] = []
        min_size = _MIN_SEGMENT_FRACTION * n_markers
        for key, (start, stop) in zip(chromosome_keys, pairwise([*starts, n_markers]), strict=True):
            if stop - start > _MAX_CHROMOSOME_FRACTION * n_markers:
                bounds = np.linspace(start, stop, 2 * _N_SUBSEGMENTS + 1).astype(int)
                start_keys = [key, *keys[bounds[2:-1:2]]]
                ranges = [start, *bounds[1:-2:2]], [*bounds[3::2], stop]
                rows += np.column_stack([start_keys, *ranges]).tolist()
            elif rows and rows[-1][2] - rows[-1][1] < min_size:
                rows[-1][2] = stop
            else:
                rows.append([key, start, stop])
        table = np.array(rows, np.int64)
        return cls(markers.subset(snps=order), table[:, 0], table[:, 1:])

    def __len__(self) -> int:
        return len(self.start_keys)

    def assign_snps(self, study: Study) -> IntArray:
        """Return the segment index of each SNP of `study`, which has the markers' variant table."""
        return np.maximum(
            np.searchsorted(self.start_keys, _compute_sort_keys(study), "right") - 1, 0
        )

    def mask_unlinked(self) -> BoolArray:
        """Return whether each pair of segments is too far apart for LD."""
        is_before = self.marker_ranges[:, 1, None] <= self.marker_ranges[:, 0]
        return np.asarray(is_before | is_before.T)


def _compute_sort_keys(study: Study) -> IntArray:
    """Return genome-wide coordinates, with the row in the file in place of a missing position."""
    coordinates, has_position = compute_coordinates(study)
    return np.where(has_position, coordinates, coordinates + study.rows)
