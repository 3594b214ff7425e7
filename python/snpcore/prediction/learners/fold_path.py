"""One inner fold's forward selection path, with genotype weights for the selected SNPs."""

from itertools import pairwise

import numpy as np

from snpcore import _core
from snpcore.data.study import Study
from snpcore.prediction.learners.genotype_weights import compute_genotype_weights
from snpcore.regression.null_model import NullModel
from snpcore.selection.opt_nbc import OptNbcOptions
from snpcore.selection.snp2bin import CodedSnps
from snpcore.utils.arrays import BoolArray, FloatArray, IntArray
from snpcore.utils.runner import Runner


class FoldPath:
    """The SNPs selected on `train_set`, in order. `is_held_out` masks the fold's own samples."""

    def __init__(self, train_set: NullModel, is_held_out: BoolArray, candidates: CodedSnps) -> None:
        self.train_set, self.is_held_out, self._candidates = train_set, is_held_out, candidates
        self._features: list[int] = []
        self.snp_indices: IntArray = candidates.snps[:0]
        self.weights: FloatArray = np.empty((0, 4))

    def extend(self, options: OptNbcOptions, threads: int | None) -> None:
        """Resume the forward search from the end of the path, up to `options.max_features` SNPs."""
        [path] = options.search_paths(self.train_set, self._candidates, 0, threads, self._features)
        self._features = path.feature_indices.tolist()
        self.snp_indices = self._candidates.snps[path.feature_indices]
        self.weights = compute_genotype_weights(self.train_set, self.snp_indices, threads)

    def shrink_weights(self, factors: FloatArray) -> None:
        """Truncate the path to `len(factors)` steps and scale each step's weights by its factor."""
        self.snp_indices = self.snp_indices[: len(factors)]
        self.weights = self.weights[: len(factors)] * factors[: len(self.snp_indices), None]

    def score(self, study: Study, threads: int | None, steps: slice = slice(None)) -> FloatArray:
        """Return each sample's sum of weights over the `steps` of the path."""
        genotypes = study.packed.select(self.snp_indices[steps])
        sums, _ = _core.genotype.sum_weights(Runner(threads), genotypes, self.weights[steps])
        return sums[study.sample_indices]

    def score_prefixes(self, study: Study, lengths: IntArray, threads: int | None) -> FloatArray:
        """Return the scores of the path's prefixes, of shape (`lengths`, held-out samples)."""
        segments = [self.score(study, threads, slice(*ends)) for ends in pairwise([0, *lengths])]
        return np.cumsum([scores[self.is_held_out] for scores in segments], axis=0)
