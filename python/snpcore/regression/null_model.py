"""The null model: status fitted on everything but the SNP under test."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import TYPE_CHECKING, Self

import numpy as np

from snpcore.data.study import Study
from snpcore.errors import SnpcoreError, format_examples
from snpcore.io.column_types import read_covariates, read_labels
from snpcore.regression.design_checks import (
    check_covariates_present,
    check_design,
    compute_max_columns,
    reject_status_covariate,
)
from snpcore.regression.design_matrix import (
    MAX_LEVELS,
    MIN_GROUP_SIZE,
    CovariateTerm,
    build_design_matrix,
    flag_rare_terms,
    list_terms,
)
from snpcore.regression.glm import compute_log_odds, fit_logistic, is_in_span
from snpcore.regression.mixed_model import MixedModel
from snpcore.regression.null_fit import NullFit
from snpcore.regression.risk_strata import split_by_risk
from snpcore.structure.allele_counts import MIN_HARD_CALL_QUALITY, find_autosomes, mask_well_imputed
from snpcore.structure.families import group_families
from snpcore.structure.pca import MAX_COMPONENTS, get_pc_scores
from snpcore.structure.sample_structure import (
    MIN_INDEPENDENT_SNPS,
    SampleStructure,
    StructureFinding,
)
from snpcore.structure.screening import needs_structure_search
from snpcore.structure.sex import infer_sex
from snpcore.utils.arguments import check_choice, check_integer
from snpcore.utils.arrays import BoolArray, FloatArray, Int8Array, IntArray, TableLike
from snpcore.utils.logging import log, suppress_logging
from snpcore.utils.runner import limit_blas_threads

if TYPE_CHECKING:
    import pandas as pd

#: The value of `groups` that groups duplicates and first-degree relatives.
RELATIVES = "relatives"
#: The values of `structure`: adjust for the ancestry and relatedness that are found, or do not.
STRUCTURE_MODES = DEFAULT_STRUCTURE, NO_STRUCTURE = "auto", "none"


@dataclass(frozen=True, eq=False)
class NullModel:
    """Logistic regression of status on covariates, principal components and strata.

    In a study with ancestry or relatedness, association tests add a polygenic random effect, which
    is `mixed_model`. Learners do not, since it is signal to them.

    A public function parses its arguments once, with `from_study`, and every analysis takes the
    result. Each array has a row for each sample of `study`, all of which have a status. The fit is
    computed on first use, so a subset is refitted on its own samples.
    """

    study: Study
    #: Relatives and ancestry, estimated on all the SNPs even if `study` has since been restricted.
    structure: SampleStructure
    #: The columns of `terms`, then those that adjust training only: `rare_terms`, `n_components`
    #: principal components, and indicators of `input_strata`.
    design: FloatArray
    #: Samples with the same group code share a fold.
    groups: IntArray | None = None
    #: The warnings about relatives that were logged when they were grouped.
    group_warning: str = ""
    input_strata: IntArray | None = None
    terms: tuple[CovariateTerm, ...] = ()
    #: Terms that apply to so few samples that saving them in a model would identify those samples.
    rare_terms: tuple[CovariateTerm, ...] = ()
    n_components: int = 0
    #: The result of the search for ancestry and relatedness, or None if it was not requested.
    finding: StructureFinding | None = None
    #: Whether the components are those of `structure.ancestry`, and not a number that was given.
    has_ancestry_components: bool = False
    #: Codes of sex (0 if unknown), or None if `study` has only autosomal SNPs.
    sex: Int8Array | None = None
    #: Whether `input_strata` are split by `sex`. If not, X is tested under `adjust_for_sex`.
    is_sex_adjusted: bool = False

    @classmethod
    def from_study(
        cls,
        study: Study,
        covariates: TableLike = None,
        strata: TableLike = None,
        groups: TableLike = None,
        n_folds: int = 1,
        threads: int | None = None,
        *,
        for_scan: bool = False,
    ) -> Self:
        """Read the tables, and keep the samples whose status, covariates and stratum are known.

        With `groups="relatives"`, each family must fit in one of `n_folds` folds. `for_scan` keeps
        the SNPs that only single-SNP tests use, which `select_training_snps` drops.
        """
        subset, has_status = study.subset_for_analysis(includes_x=for_scan), study.status >= 0
        terms: tuple[CovariateTerm, ...] = ()
        design = np.empty((subset.n_samples, 0))
        incomplete_names: list[str] = []
        if covariates is not None:
            table = read_covariates(study, covariates)[has_status]
            check_covariates_present(table, subset.status)
            terms = list_terms(table)
            design = build_design_matrix(table, terms)
            incomplete_names += [str(name) for name, values in table.items() if values.isna().any()]
        is_complete = np.asarray(~np.isnan(design).any(axis=1))
        stratum_ids = group_ids = None
        if strata is not None:
            stratum_ids = read_labels(study, strata, "strata")[has_status]
            is_complete &= stratum_ids >= 0
            incomplete_names += ["strata"] * bool((stratum_ids < 0).any())
        use_kinship = isinstance(groups, str) and groups == RELATIVES
        if groups is not None and not use_kinship:
            codes = read_labels(study, groups, "groups")[has_status]
            group_ids = np.where(codes < 0, codes.max() + 1 + np.arange(len(codes)), codes)
        structure = SampleStructure(subset, threads)
        model = cls(subset, structure, design, group_ids, "", stratum_ids, terms)
        if not is_complete.all():
            log.warning(
                f"{(~is_complete).sum():,} samples lack a covariate or stratum and are excluded "
                f"({format_examples(incomplete_names, 10)})."
            )
            model = model.subset(is_complete)
            model.study.require_both_classes()
        reject_status_covariate(model.terms, model.design, model.study.status)
        model = model._split_rare_terms()._with_strata_columns()
        model._check_design()
        model = model._with_sex()
        model = model if for_scan else model.select_training_snps()
        return model._with_family_groups(n_folds) if use_kinship else model

    def subset(self, samples: BoolArray | IntArray) -> Self:
        """Return the null model of some samples, given as a mask or as indices."""
        study, design = self.study.subset(samples), self.design[samples]
        groups, strata = (x if x is None else x[samples] for x in (self.groups, self.input_strata))
        model = replace(self, study=study, design=design, groups=groups, input_strata=strata)
        sex = None if self.sex is None else self.sex[samples]
        return replace(model, structure=replace(self.structure, study=study), sex=sex)

    def select_snps(self, snps: BoolArray | IntArray) -> Self:
        """Return the null model for testing some SNPs, given as a mask or as indices."""
        model = replace(self, study=self.study.subset(snps=snps))
        # No fit depends on the SNPs under test, so the cached ones are kept.
        vars(model).update(vars(self) | vars(model))
        return model

    def select_training_snps(self) -> Self:
        """Drop poorly imputed SNPs, and X unless the model is adjusted for sex."""
        study, model = self.study, self
        if not self.is_sex_adjusted and (autosomes := find_autosomes(study)) is not None:
            model = self.select_snps(autosomes)
        if study.packed.is_imputed and not (is_kept := mask_well_imputed(model.study)).all():
            log.info(
                f"{np.count_nonzero(~is_kept):,} SNPs imputed at an r² below "
                f"{MIN_HARD_CALL_QUALITY} are left out of the steps that need hard calls."
            )
            model = model.select_snps(is_kept)
        if not model.study.n_snps:
            raise SnpcoreError(
                f"{study.name}: expected autosomal SNPs with an imputation r² of "
                f"{MIN_HARD_CALL_QUALITY} or more, found none. sex_chromosomes=True uses X too, "
                "and hard_call_threshold= ignores the r²"
            )
        return model

    def adjust_for_sex(self) -> Self:
        """Return the model of the samples of known sex, whose strata are split by sex."""
        assert self.sex is not None
        model = self if self.sex.all() else self.subset(self.sex > 0)
        assert model.sex is not None
        levels, codes = np.unique(model.sex, return_inverse=True)
        if len(levels) < 2:
            return replace(model, is_sex_adjusted=True)
        design, columns = model.design, (codes[:, None] == np.arange(1, len(levels))).astype(float)
        # A second copy of a covariate would take part of its coefficient out of a saved model.
        if not is_in_span(columns, design):
            design = np.hstack([design, columns])
        strata = codes if model.input_strata is None else model.input_strata * len(levels) + codes
        return replace(model, design=design, input_strata=strata, is_sex_adjusted=True)

    def split_by_adjustment(self) -> list[tuple[IntArray | None, Self]]:
        """Return the indices of the SNPs that each model tests, where None stands for all.

        X is tested with sex as a covariate, and that does not change the autosomes' tests.
        """
        if self.is_sex_adjusted or (autosomes := find_autosomes(self.study)) is None:
            return [(None, self)]
        x_snps = np.delete(np.arange(self.study.n_snps), autosomes)
        parts = (autosomes, self), (x_snps, self.adjust_for_sex())
        return [part for part in parts if len(part[0])]

    def with_hard_calls(self) -> Self:
        return replace(self, study=replace(self.study, uses_dosages=False))

    def with_status(self, status: Int8Array) -> Self:
        return replace(self, study=self.study.with_status(status))

    def with_structure(self, mode: str, components: int | None, screen: bool = False) -> Self:
        """Also adjust for ancestry and relatedness, as the arguments `structure` and `components`.

        With `screen`, the search is skipped if a quicker check shows that they inflate no test.
        """
        check_structure_options(mode, components)
        structure, finding = self.structure, None
        if mode != NO_STRUCTURE:
            is_needed = not screen or needs_structure_search(structure.study, structure.threads)
            finding = structure.finding if is_needed else "none"
        is_inferred = components is None and finding == "structure"
        model = replace(self, finding=finding, has_ancestry_components=is_inferred)
        if components or is_inferred:
            scores = get_pc_scores(structure.compute_components(components))
            if is_inferred:
                n_free_columns = compute_max_columns(self.study.status) - self.design.shape[1]
                scores = scores[:, : max(n_free_columns, 0)]
            design = np.insert(self.design, [self._n_term_columns], scores, axis=1)
            model = replace(model, design=design, n_components=scores.shape[1])
            model._check_design()
        if finding:
            log_message = log.warning if finding == "too few SNPs" else log.info
            log_message("%s", model.describe_structure())
        return model

    def list_components(self) -> "pd.DataFrame":
        """Return the principal components in `design`, as `principal_components` does."""
        n_components = None if self.has_ancestry_components else self.n_components
        return self.structure.compute_components(n_components).iloc[:, : 2 + self.n_components]

    def describe_structure(self) -> str:
        """State what the search for structure found, and what the analysis adjusts for."""
        if self.finding == "too few SNPs":
            return (
                f"With under {MIN_INDEPENDENT_SNPS} independent common SNPs, ancestry and "
                "relatedness cannot be estimated, and may confound the results."
            )
        if not self.has_random_effect:
            return f"Ancestry and relatedness were not {'found' if self.finding else 'tested'}."
        return (
            "Distant SNPs are correlated, which shows ancestry or relatedness. Association tests "
            f"use a mixed model. Principal components to adjust for: {self.n_components}."
        )

    def remove_adjustment(self) -> "NullModel":
        """Return the model of the same samples and groups that adjusts only for sex, if needed."""
        model = NullModel(self.study, self.structure, self.design[:, :0], self.groups, sex=self.sex)
        return model.adjust_for_sex() if self.is_sex_adjusted else model

    def permute_status(self, rng: "np.random.Generator") -> Int8Array:
        """Return the status, permuted within strata."""
        status = self.study.status
        strata = np.zeros(len(status)) if self.strata is None else self.strata
        shuffled_order = np.lexsort((rng.random(len(status)), strata))
        status[np.argsort(strata, kind="stable")] = status[shuffled_order]
        return status

    def split_labels(self, codes: IntArray) -> list[Int8Array]:
        """Return one label array for each distinct value of the per-sample `codes`."""
        study, status = self.study, self.study.status
        return [study.scatter_labels(np.where(codes == i, status, -1)) for i in np.unique(codes)]

    @property
    def labels(self) -> list[Int8Array]:
        """The labels of each stratum, as the core takes them."""
        strata = self.strata
        return [self.study.scatter_labels()] if strata is None else self.split_labels(strata)

    @property
    def given_design(self) -> FloatArray:
        """The columns of `design` that come from the covariates and strata."""
        return np.delete(self.design, self._component_indices, axis=1)

    @property
    def has_random_effect(self) -> bool:
        return self.finding == "structure"

    @property
    def is_adjusted(self) -> bool:
        """Whether association tests adjust for anything."""
        return bool(self.design.shape[1]) or self.has_random_effect

    @property
    def has_only_strata(self) -> bool:
        return self.input_strata is not None and not (self._n_term_columns or self.n_components)

    @cached_property
    def coefficients(self) -> FloatArray:
        """The intercept and slopes of status on the design alone."""
        return fit_logistic(self.design, self.study.status)

    @cached_property
    def offset(self) -> FloatArray | None:
        """Each sample's log-odds from `design` alone, or None if it has no columns."""
        return compute_log_odds(self.design, self.coefficients) if self.design.shape[1] else None

    @cached_property
    def fit(self) -> NullFit:
        """The fit of `design`, in the form that the score tests take."""
        return NullFit.from_design(self.study, self.design, self.coefficients)

    @cached_property
    def mixed_model(self) -> MixedModel | None:
        """The model with a polygenic random effect, or None if no structure was found."""
        if not self.has_random_effect:
            return None
        indices = self._component_indices if self.has_ancestry_components else []
        design, ancestry = np.delete(self.design, indices, axis=1), self.design[:, indices]
        return MixedModel.from_design(self.structure, self.study, design, ancestry)

    @cached_property
    def strata(self) -> IntArray | None:
        """Stratum codes from 0: `input_strata`, each split into groups of similar `offset`."""
        return None if self.offset is None else split_by_risk(self.offset, self.input_strata)

    @property
    def _n_term_columns(self) -> int:
        return len(self.terms + self.rare_terms)

    @property
    def _component_indices(self) -> list[int]:
        return list(range(self._n_term_columns, self._n_term_columns + self.n_components))

    @limit_blas_threads()
    def _check_design(self) -> None:
        if self.offset is not None:
            names = [f"covariate '{term.column}'" for term in self.terms + self.rare_terms]
            names += ["the principal components"] * self.n_components
            names += ["strata or sex" if self.is_sex_adjusted else "strata"] * (
                self.design.shape[1] - len(names)
            )
            status, is_stratified = self.study.status, self.has_only_strata
            check_design(names, self.design, status, self.offset, check_size=not is_stratified)

    def _split_rare_terms(self) -> Self:
        is_rare = flag_rare_terms(self.design, self.terms)
        if not is_rare.any():
            return self
        rare_terms = tuple(compress(self.terms, is_rare))
        log.info(
            f"Values of {format_examples(dict.fromkeys(term.column for term in rare_terms))} in "
            f"fewer than {MIN_GROUP_SIZE} samples are adjusted for, but excluded from any model."
        )
        design = self.design[:, np.argsort(is_rare, kind="stable")]
        terms = tuple(compress(self.terms, ~is_rare))
        return replace(self, design=design, terms=terms, rare_terms=rare_terms)

    def _with_strata_columns(self) -> Self:
        if self.input_strata is None:
            return self
        levels = np.unique(self.input_strata)
        if len(levels) > MAX_LEVELS:
            raise SnpcoreError(
                f"strata: expected at most {MAX_LEVELS}, found {len(levels):,}; "
                "pass a continuous variable as a covariate"
            )
        indicators = self.input_strata[:, None] == levels[1:]
        return replace(self, design=np.hstack([self.design, indicators]))

    def _with_sex(self) -> Self:
        """Find the sex of the samples if any SNP needs it, and drop those SNPs if that fails."""
        study = self.study
        if (autosomes := find_autosomes(study)) is None:
            return self
        sex = infer_sex(study, self.structure.threads).stratum_codes
        model, n_snps = replace(self, sex=sex), study.n_snps - len(autosomes)
        try:
            if len(np.unique(study.status[sex > 0])) < 2:
                raise SnpcoreError(
                    "sex is not recorded for both cases and controls, and cannot be inferred "
                    "from X; sex= (--sex) gives it"
                )
            adjusted_model = model.adjust_for_sex()
            with suppress_logging():
                adjusted_model._check_design()
        except SnpcoreError as error:
            message = f"{n_snps:,} SNPs on sex chromosomes cannot be adjusted for sex ({error})"
            if not len(autosomes):
                raise SnpcoreError(f"{study.name}: expected SNPs to test, but {message}") from error
            log.warning(f"{message}, so they are excluded.")
            return self.select_snps(autosomes)
        if n_unknown := np.count_nonzero(sex == 0):
            scope = "the analysis" if study.sex_chromosomes else "the tests of X"
            log.warning(f"{n_unknown:,} samples of unknown sex are excluded from {scope}.")
        return adjusted_model if study.sex_chromosomes else model

    def _with_family_groups(self, n_folds: int) -> Self:
        groups, warnings = group_families(self.structure, n_folds)
        for message in warnings:
            log.warning("%s", message)
        family_groups = groups if groups.max() + 1 < len(groups) else None
        return replace(self, groups=family_groups, group_warning=" ".join(warnings))


def check_structure_options(mode: str, components: int | None) -> None:
    check_choice("structure", mode, STRUCTURE_MODES)
    if components is not None:
        check_integer("components", components, 0, MAX_COMPONENTS)
