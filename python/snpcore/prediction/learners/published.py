"""Liu et al.'s pipeline as published: Snp2Bin, IterMMPC, OptNBC and SubOptNBC, and the remedy."""

from dataclasses import dataclass, replace

import numpy as np

from snpcore.errors import SnpcoreError
from snpcore.prediction.learners.method import Method
from snpcore.prediction.model import Model
from snpcore.prediction.model_builder import build_expert, build_model
from snpcore.regression.null_model import NO_STRUCTURE, NullModel, check_structure_options
from snpcore.selection.mmpc import MmpcOptions, iter_mmpc
from snpcore.selection.opt_nbc import OptNbcOptions, SelectionPath, opt_nbc
from snpcore.selection.snp2bin import CodedSnps, CodingRule, compute_coding, snp2bin
from snpcore.utils.arguments import check_choice, check_integer
from snpcore.utils.docstrings import inherit_parameters

#: Open interval of the main expert's probability within which the other expert's is used.
REMEDY_BAND = (0.45, 0.55)
#: OptNBC and SubOptNBC, indexed by the rank of the candidate that each adds per step.
EXPERTS = ("opt", "subopt")


@inherit_parameters(snp2bin, iter_mmpc, opt_nbc)
@dataclass(frozen=True)
class Published(MmpcOptions, OptNbcOptions, Method):
    """Options of the "published" learner: Liu et al.'s pipeline as published.

    Snp2Bin codes each SNP as a binary variable, IterMMPC filters the SNPs, and OptNBC and SubOptNBC
    each select a naive Bayes classifier. The remedy uses the second classifier where the main one's
    probability is strictly between 0.45 and 0.55. The pipeline overfits and is not calibrated, so
    do not use it to estimate risk.

    Parameters
    ----------
    main : {"opt", "subopt"}
        Primary classifier: OptNBC or SubOptNBC. The other is used where the primary's probability
        is between 0.45 and 0.55.
    coded : bool
        Apply Snp2Bin. If false, each genotype state is a separate level (an ablation in the paper).
    top : int, optional
        Replace IterMMPC with this number of SNPs with the largest chi-square (an ablation in the
        paper). Default: run IterMMPC.

    References
    ----------
    Liu et al. (2021). Precise diagnosis of three top cancers using dbGaP data.

    Examples
    --------
    >>> import snpcore
    >>> study = snpcore.simulate(200, 200, 100, causal=3, heritability=0.6)
    >>> model = snpcore.fit(study, "published", max_features=10)
    >>> len(model.experts), model.remedy_band
    (2, (0.45, 0.55))
    """

    missing: str = "state"
    rule: str = CodingRule.rule
    main: str = "opt"
    coded: bool = True
    top: int | None = None

    def __post_init__(self) -> None:
        MmpcOptions.__post_init__(self)
        OptNbcOptions.__post_init__(self)
        check_choice("main", self.main, EXPERTS)
        if self.top is not None:
            check_integer("top", self.top, 1)

    def adjust_for_structure(
        self, train_set: NullModel, mode: str, components: int | None
    ) -> NullModel:
        """Adjust only for what was given, since the paper does not look for structure."""
        check_structure_options(mode, components)
        return train_set.with_structure(NO_STRUCTURE, components)

    @property
    def n_group_folds(self) -> None:
        return None

    @property
    def ranks(self) -> list[int]:
        """Search rank of the main expert, then of the other: 0 for OptNBC, 1 for SubOptNBC."""
        return [0, 1] if self.main == EXPERTS[0] else [1, 0]

    def learn(self, train_set: NullModel, *, seed: int, threads: int | None) -> Model:
        candidates = self.screen_snps(train_set, seed, threads)
        paths = self.search_paths(train_set, candidates, seed, threads, ranks=self.ranks)
        return self.assemble_model(train_set, candidates, paths, threads)

    def screen_snps(self, train_set: NullModel, seed: int, threads: int | None) -> CodedSnps:
        """Return the coded SNPs that pass IterMMPC, or the `top` SNPs by chi-square."""
        if not self.coded and (self.top or train_set.offset is not None):
            raise SnpcoreError("coded=False cannot be combined with top=, covariates= or strata=")
        rule = CodingRule(self.missing, self.rule)
        if not self.top:
            candidate_rule = rule if self.coded else None
            return self.select_candidates([train_set], candidate_rule, seed, threads)[0]
        coding = compute_coding(train_set.study, train_set.remove_adjustment(), rule, threads)
        return coding.get_coded_snps(np.sort(np.argsort(-coding.chi2, kind="stable")[: self.top]))

    def assemble_model(
        self,
        train_set: NullModel,
        candidates: CodedSnps,
        paths: list[SelectionPath],
        threads: int | None,
    ) -> Model:
        """Build the model with one expert for each search path in `paths`."""
        experts = [
            build_expert(
                train_set,
                candidates.snps[path.features],
                path.weights[path.is_retained],
                compute_prior(train_set) if train_set.offset is None else 0.0,
                missing_is_state=self.missing == "state" or not self.coded,
                threads=threads,
            )
            for path in paths
        ]
        message = "The published method fits noise too, and its probabilities are not calibrated."
        if not any(len(expert.snps) for expert in experts):
            message = "No SNP survived selection, so the model predicts without them."
        details = {"n_candidates": len(candidates.snps), "main": self.main, "note": message}
        model = build_model(train_set, "published", *experts, details=details)
        return replace(model, threshold=0.5, remedy_band=REMEDY_BAND)


def compute_prior(train_set: NullModel) -> float:
    """Return the log-odds of being a case in `train_set`, with add-one smoothing."""
    return float(np.log((train_set.study.n_cases + 1) / (train_set.study.n_controls + 1)))
