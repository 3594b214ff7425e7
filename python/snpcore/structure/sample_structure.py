"""Relatedness and ancestry of a study's samples, each computed once, on first use."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Literal

from snpcore.data.study import Study
from snpcore.structure.close_relatives import CloseRelatives, find_close_relatives
from snpcore.structure.marker_correlation import count_independent_snps, is_correlated
from snpcore.structure.marker_panel import select_marker_panel
from snpcore.structure.pca import compute_ancestry_pcs, compute_top_pcs, get_pc_scores
from snpcore.structure.pedigree import add_pedigree_pairs
from snpcore.utils.runner import limit_blas_threads

if TYPE_CHECKING:
    import pandas as pd

#: Fewer independent SNPs cannot distinguish ancestry and relatedness from LD.
MIN_INDEPENDENT_SNPS = 100

StructureFinding = Literal["structure", "none", "too few SNPs"]


@dataclass(frozen=True, eq=False)
class SampleStructure:
    """Marker panel, relatives and ancestry components of `study`. Status is not used."""

    study: Study
    threads: int | None
    _top_pcs: "dict[int, pd.DataFrame]" = field(default_factory=dict, init=False)

    @cached_property
    def panel(self) -> Study:
        return select_marker_panel(self.study, self.threads)

    @cached_property
    def n_independent_snps(self) -> float:
        return count_independent_snps(self.panel, self.threads)

    @cached_property
    def relatives(self) -> CloseRelatives:
        return find_close_relatives(self.panel, self.n_independent_snps, self.threads)

    @cached_property
    def ancestry(self) -> "pd.DataFrame":
        """The principal components that reflect ancestry, of which there may be none."""
        return compute_ancestry_pcs(self.panel, self.relatives.pairs, self.threads)

    @cached_property
    @limit_blas_threads()
    def finding(self) -> StructureFinding:
        """Whether the samples show ancestry or relatedness, if the SNPs suffice to tell."""
        if self.n_independent_snps < MIN_INDEPENDENT_SNPS:
            return "too few SNPs"
        has_ancestry = get_pc_scores(self.ancestry).size
        return "structure" if has_ancestry or is_correlated(self.panel, self.threads) else "none"

    @cached_property
    @limit_blas_threads()
    def has_relatedness(self) -> bool:
        """Whether the samples are related beyond what the ancestry components explain."""
        scores = get_pc_scores(self.ancestry)
        return self.finding == "structure" and is_correlated(self.panel, self.threads, scores)

    def compute_components(self, n: int | None) -> "pd.DataFrame":
        """Return the first `n` principal components, or `ancestry` if `n` is None."""
        if n is not None and n not in self._top_pcs:
            self._top_pcs[n] = compute_top_pcs(self.panel, n, self.threads)
        return self.ancestry if n is None else self._top_pcs[n]

    def list_relatives(self) -> "pd.DataFrame":
        """Return the duplicates and first-degree relatives, with the columns of `kinship`."""
        return add_pedigree_pairs(self.relatives.pairs, self.study).to_frame(self.study, self.study)

    def __getstate__(self) -> dict[str, object]:
        # Workers do not use the cached results, which grow with the number of samples.
        return {"study": self.study, "threads": self.threads, "_top_pcs": {}}
