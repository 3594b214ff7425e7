"""A fast approximate search for duplicates and first-degree relatives in large studies."""

from dataclasses import dataclass

import numpy as np

from snpcore import _core
from snpcore.data.study import Study
from snpcore.structure.allele_counts import GenotypeCounts
from snpcore.structure.kinship import FIRST_DEGREE, KinshipPairs
from snpcore.structure.marker_panel import select_evenly_spaced
from snpcore.utils.arrays import FloatArray
from snpcore.utils.runner import create_runner

_MAX_SEARCH_SNPS, _MIN_SEARCH_MAF = 4095, 0.15
#: The SD of the kinship of unrelated samples, times the root of the number of independent SNPs.
_KINSHIP_SD = 0.6


@dataclass(frozen=True, eq=False)
class CloseRelatives:
    """Duplicates and first-degree relatives."""

    pairs: KinshipPairs
    #: For each sample, the highest kinship with an unrelated sample that sampling error explains.
    noise_floor: FloatArray

    @property
    def warnings(self) -> list[str]:
        """Warnings about the samples with too few calls to detect relatives."""
        underpowered_masks = {
            "duplicates or relatives": self.noise_floor >= 0.5,
            "first-degree relatives reliably": (self.noise_floor < 0.5) & (self.noise_floor > 0.2),
        }
        return [
            f"{mask.sum():,} of {len(mask):,} samples have too few calls at common, "
            f"independent SNPs to detect {relation}."
            for relation, mask in underpowered_masks.items()
            if mask.any()
        ]


def find_close_relatives(panel: Study, n_independent: float, threads: int | None) -> CloseRelatives:
    """Find the pairs with kinship above 0.177 and above sampling error, on a marker `panel`.

    `n_independent` is the effective number of independent SNPs in `panel`.
    """
    # The largest kinship that chance gives among all the pairs. In one region, unrelated samples
    # often share both haplotypes.
    max_z = np.sqrt(2 * np.log(max(panel.n_samples**2 / 2, 2)))
    min_kinship = _KINSHIP_SD * max_z / np.sqrt(max(n_independent, 1))
    if min_kinship >= 0.5:
        return CloseRelatives(KinshipPairs.create_empty(), np.full(panel.n_samples, np.inf))
    maf = GenotypeCounts.from_study(panel, threads).maf
    n_common = max(_MAX_SEARCH_SNPS, int(np.count_nonzero(maf >= _MIN_SEARCH_MAF)))
    # The IBS0 prefilter reads the first SNPs first. Ascending MAF order spreads them over the
    # genome, and starts with those at which a minor homozygote most often gives IBS0.
    common_snps = np.argsort(maf, kind="stable")[-n_common:]
    panel = panel.subset(snps=common_snps[select_evenly_spaced(len(common_snps), _MAX_SEARCH_SNPS)])
    with create_runner(threads, "Finding relatives") as runner:
        pairs, noise_floor = _core.structure.find_close_relatives(
            runner, panel.packed, panel.sample_indices, max(FIRST_DEGREE, min_kinship)
        )
    return CloseRelatives(KinshipPairs(*pairs), np.maximum(noise_floor, min_kinship))
