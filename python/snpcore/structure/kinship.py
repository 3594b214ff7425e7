"""KING-robust kinship, within a study and between two."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from snpcore import _core
from snpcore.data.harmonization import match_snps
from snpcore.data.study import Study
from snpcore.errors import SnpcoreError
from snpcore.structure.allele_counts import GenotypeCounts, find_autosomes, require_genotypes
from snpcore.structure.marker_panel import select_evenly_spaced
from snpcore.utils.arguments import check_argument_types, check_range
from snpcore.utils.arrays import BoolArray, FloatArray, IndexArray
from snpcore.utils.logging import log
from snpcore.utils.runner import create_runner

if TYPE_CHECKING:
    import pandas as pd

#: KING's lower kinship bound for each degree of relatedness.
DUPLICATE, FIRST_DEGREE, SECOND_DEGREE, THIRD_DEGREE = 0.354, 0.177, 0.0884, 0.0442
_RELATIONS = ["unrelated", "third degree", "second degree", "first degree", "duplicate"]

_MAX_SHARED_SNPS = 50_000
#: With fewer heterozygous calls per sample, sampling error can reach second-degree kinship.
_MIN_HET_CALLS = 1000


@dataclass(frozen=True, eq=False)
class KinshipPairs:
    """Pairs of samples and their kinship."""

    #: One row per pair: the two sample indices, then the numbers of SNPs that are called in both,
    #: heterozygous in both, and opposite homozygotes (IBS0).
    counts: IndexArray
    kinship: FloatArray

    @classmethod
    def create_empty(cls) -> "KinshipPairs":
        return cls(np.empty((0, 5), np.uint32), np.empty(0))

    def to_frame(self, first: Study, second: Study) -> "pd.DataFrame":
        """Build the `kinship` table, with sample IDs from the `first` and `second` study."""
        import pandas as pd

        indices1, indices2, n_snps, n_hethet, n_ibs0 = self.counts.T
        sides = ("1", first, indices1), ("2", second, indices2)
        ids = {
            name + suffix: study.samples[name].array.take(indices)
            for suffix, study, indices in sides
            for name in ("fid", "iid")
        }
        cutoffs = [THIRD_DEGREE, SECOND_DEGREE, FIRST_DEGREE, DUPLICATE]
        codes = np.where(np.isnan(self.kinship), -1, np.searchsorted(cutoffs, self.kinship))
        n_called = np.maximum(n_snps, 1)
        statistics = {
            "n_snps": n_snps.astype(np.int64),
            "hethet": n_hethet / n_called,
            "ibs0": n_ibs0 / n_called,
            "kinship": self.kinship,
            "relation": pd.Categorical.from_codes(codes, pd.Index(_RELATIONS)),
        }
        return pd.DataFrame(ids | statistics, copy=False)

    def select(self, is_selected: BoolArray) -> "KinshipPairs":
        return KinshipPairs(self.counts[is_selected], self.kinship[is_selected])

    def select_unrelated_samples(
        self, n_samples: int, call_rate: FloatArray | None = None
    ) -> BoolArray:
        """Greedily select a maximal set of samples that contains no pair, as a mask.

        Samples with fewer relatives take priority, then those with a higher `call_rate`.
        """
        edges = self.counts[:, :2].astype(np.int64)
        edges = np.concatenate([edges, edges[:, ::-1]])
        relatives = edges[np.argsort(edges[:, 0]), 1]
        degree = np.bincount(edges[:, 0], minlength=n_samples)
        stops = np.cumsum(degree)
        order = np.lexsort((np.zeros(n_samples) if call_rate is None else -call_rate, degree))
        is_kept = np.ones(n_samples, bool)
        for sample in order[degree[order] > 0]:
            if is_kept[sample]:
                is_kept[relatives[stops[sample] - degree[sample] : stops[sample]]] = False
        return is_kept


@check_argument_types
def kinship(
    study: Study, threshold: float | None = None, *, threads: int | None = None
) -> "pd.DataFrame":
    """Estimate the KING-robust kinship coefficient of every pair of samples.

    Use it to find duplicates and cryptic relatedness. All autosomal SNPs are used, so time grows
    with SNPs times pairs. A table of more than 50 million pairs is an error.

    Parameters
    ----------
    study : Study
        Genotypes and case-control status.
    threshold : float, optional
        Minimum kinship of a reported pair. Default: all pairs.
    threads : int, optional
        Number of threads. Results do not depend on it. Default: all available.

    Returns
    -------
    DataFrame
        One row per pair of samples, with these columns:

        - `fid1`, `iid1`, `fid2`, `iid2`: the sample IDs.
        - `n_snps`: number of SNPs called in both samples.
        - `hethet`, `ibs0`: fraction of those that are heterozygous in both, and opposite
          homozygotes.
        - `kinship`: 0.5 for duplicates and 0.25 for siblings. Negative for samples of different
          ancestry, and NaN if a sample has no heterozygous call.
        - `relation`: "duplicate" (above 0.354), "first degree" (0.177), "second degree" (0.0884),
          "third degree" (0.0442) or "unrelated".

    Examples
    --------
    >>> import snpcore
    >>> pairs = snpcore.kinship(snpcore.simulate(5, 5, 200))
    >>> len(pairs), pairs.columns[4:].tolist()
    (45, ['n_snps', 'hethet', 'ibs0', 'kinship', 'relation'])
    """
    return compute_kinship(study, threshold, threads).to_frame(study, study)


def compute_kinship(study: Study, threshold: float | None, threads: int | None) -> KinshipPairs:
    study = study.subset(snps=find_autosomes(study))
    require_genotypes(study, "autosomal SNPs")
    _check_threshold(threshold)
    with create_runner(threads, "Kinship") as runner:
        pairs = _core.structure.compute_kinship(
            runner, study.packed, study.sample_indices, None, threshold
        )
    return KinshipPairs(*pairs)


@check_argument_types
def shared_samples(
    study_a: Study,
    study_b: Study,
    threshold: float | None = SECOND_DEGREE,
    *,
    threads: int | None = None,
) -> "pd.DataFrame":
    """Find sample overlap between two studies: duplicates and relatives, by KING kinship.

    A model overestimates its accuracy on its training samples and their relatives, so check an
    external cohort first. SNPs and alleles are matched as for scoring, and the 50,000 with the
    highest heterozygosity are used. Sample IDs are not used for matching.

    Parameters
    ----------
    study_a : Study
        The first study.
    study_b : Study
        The second study.
    threshold : float or None
        Minimum kinship of a reported pair.

        None reports all pairs.
    threads : int, optional
        Number of threads. Results do not depend on it. Default: all available.

    Returns
    -------
    DataFrame
        The columns of `kinship`, by descending kinship. `fid1` and `iid1` are from `study_a`, and
        `fid2` and `iid2` from `study_b`.

    Examples
    --------
    >>> import snpcore
    >>> study = snpcore.simulate(5, 5, 5000)
    >>> shared = snpcore.shared_samples(study, study.subset([0]), threshold=0.354)
    >>> shared[["iid1", "iid2", "relation"]].to_numpy().tolist()
    [['sample1', 'sample1', 'duplicate']]
    """
    _check_threshold(threshold)
    first, second = (study.subset(snps=find_autosomes(study)) for study in (study_a, study_b))
    require_genotypes(first, "autosomal SNPs")
    require_genotypes(second, "autosomal SNPs")
    first, second, is_swapped = _match_studies(first, second, threads)
    with create_runner(threads, "Kinship") as runner:
        other_genotypes = second.packed, second.sample_indices, is_swapped
        pairs = _core.structure.compute_kinship(
            runner, first.packed, first.sample_indices, other_genotypes, threshold
        )
    table = KinshipPairs(*pairs).to_frame(study_a, study_b)
    return table.sort_values("kinship", ascending=False, kind="stable", ignore_index=True)


def _match_studies(
    first: Study, second: Study, threads: int | None
) -> tuple[Study, Study, BoolArray]:
    """Subset both studies to their shared SNPs, and flag those with swapped alleles."""
    n_candidates = 2 * _MAX_SHARED_SNPS
    while True:
        candidates = select_evenly_spaced(first.n_snps, n_candidates)
        match = match_snps(first.get_snps(candidates), second)
        matched_rows = np.flatnonzero(match.table["used"])
        if len(matched_rows) >= _MAX_SHARED_SNPS or n_candidates >= first.n_snps:
            break
        n_candidates *= 4
    study_names = f"{first.name} and {second.name}"
    if not len(matched_rows):
        raise SnpcoreError(f"{study_names}: expected SNPs in common, by ID or position, found none")
    n_het = GenotypeCounts.from_study(first.subset(snps=candidates[matched_rows]), threads).n_het
    # SNPs with the highest heterozygosity are the most informative.
    top_indices = np.sort(np.argsort(-n_het, kind="stable")[:_MAX_SHARED_SNPS])
    matched_rows = matched_rows[top_indices]
    log.info("Kinship is estimated from %s SNPs in common.", f"{len(matched_rows):,}")
    if n_het[top_indices].sum() < _MIN_HET_CALLS * first.n_samples:
        log.warning(
            "%s have only %s SNPs in common, so unrelated samples may appear related.",
            study_names,
            f"{len(matched_rows):,}",
        )
    first = first.subset(snps=candidates[matched_rows])
    return first, second.subset(snps=match.indices[matched_rows]), match.is_swapped[matched_rows]


def _check_threshold(threshold: float | None) -> None:
    if threshold is not None:
        check_range("threshold", threshold, -1, 0.5)
