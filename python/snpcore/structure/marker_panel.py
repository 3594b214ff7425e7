"""The marker panel for kinship and PCA: common, LD-pruned SNPs with high call rates."""

import numpy as np

from snpcore.data.study import Study
from snpcore.structure.allele_counts import GenotypeCounts, find_autosomes, mask_well_imputed
from snpcore.structure.ld_pruning import compute_prune_mask, get_genome_order
from snpcore.utils.arrays import IntArray

PANEL_SIZE = 16_384
MIN_MAF = 0.05
#: A study with fewer common SNPs than this, such as an exome, uses the lower MAF threshold.
_MIN_COMMON_SNPS, _FALLBACK_MAF = 2048, 0.01
_MIN_CALL_RATE = 0.9
_PRUNE_R2, _LD_WINDOW, _CHUNK_SIZE = 0.2, 32, 1024


def select_marker_panel(study: Study, threads: int | None) -> Study:
    """Subset `study` to its marker panel: 0 to `PANEL_SIZE` SNPs, in genome order."""
    markers = select_common_snps(study, threads)
    # The null expectation of r² is 1 / n_samples, so raise the threshold in small studies.
    r2 = min(_PRUNE_R2 + 5 / max(markers.n_samples, 1), 1)
    panel = markers.subset(snps=compute_prune_mask(markers, r2, _LD_WINDOW, threads, _CHUNK_SIZE))
    return panel.subset(snps=get_genome_order(panel))


def select_evenly_spaced(length: int, max_count: int) -> IntArray:
    """Return up to `max_count` evenly spaced indices in `range(length)`."""
    return np.arange(length) if length <= max_count else np.arange(max_count) * length // max_count


def select_common_snps(study: Study, threads: int | None, max_count: int = PANEL_SIZE) -> Study:
    """Select common autosomal SNPs with high call rates."""
    return select_reliable_snps(study.subset(snps=find_autosomes(study)), threads, max_count)


def select_reliable_snps(study: Study, threads: int | None, max_count: int) -> Study:
    """Select common, well-imputed SNPs with high call rates. More are counted if too few pass."""
    n_candidates = max_count + max_count // 4
    while study.n_snps:
        candidates = study.subset(snps=select_evenly_spaced(study.n_snps, n_candidates))
        counts = GenotypeCounts.from_study(candidates, threads)
        # Relative to the median SNP, so that samples with low call rates do not exclude all SNPs.
        passes_call_rate = counts.n_called >= _MIN_CALL_RATE * np.median(counts.n_called)
        is_reliable = passes_call_rate & mask_well_imputed(candidates)
        indices = np.flatnonzero(is_reliable & (counts.maf >= MIN_MAF))
        if len(indices) >= max_count // 2 or n_candidates >= study.n_snps:
            if len(indices) < _MIN_COMMON_SNPS:
                indices = np.flatnonzero(is_reliable & (counts.maf >= _FALLBACK_MAF))
                indices = indices[np.argsort(-counts.maf[indices], kind="stable")[:max_count]]
            return candidates.subset(snps=indices[select_evenly_spaced(len(indices), max_count)])
        n_candidates *= 4
    return study
