"""ProbSNP's last step: single-locus and two-locus models among the representative SNPs."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, takewhile
from typing import TYPE_CHECKING, Any

import numpy as np

from snpcore import _core
from snpcore.association.pair_adjustment import PairAdjustment
from snpcore.association.pair_search import CELL_COLUMNS, PairSearch, select_top_pairs
from snpcore.association.probsnp_options import ProbSnpOptions
from snpcore.data.study import Study
from snpcore.regression.null_model import NullModel
from snpcore.structure.allele_counts import mask_well_imputed
from snpcore.structure.ld import compute_coordinates
from snpcore.utils.arrays import FloatArray, IntArray
from snpcore.utils.logging import log
from snpcore.utils.p_values import adjust_bonferroni, make_p_columns
from snpcore.utils.runner import create_runner

if TYPE_CHECKING:
    import pandas as pd

#: Family-wise error rate, applied separately to single-locus and two-locus models.
_ALPHA = 0.025
_FISHER_TOP_K = 12
#: A pair at an unknown distance counts as local if r² and n r² (p < 0.001) both reach these.
_MIN_LD_R2, _MIN_LD_CHI2 = 0.01, 10.83
_PAIRS_PER_SEARCH = 1000
#: Major allele dosage indexed by copies of a1, when a1 is the major and the minor allele.
_MAJOR_DOSAGES = ([0, 1, 2], [2, 1, 0])
_DTYPES: dict[str, Any] = {
    "id1": "str",
    "id2": "str",
    **dict.fromkeys(["probability", "log10_probability", "p_value", "log10_p"], float),
    **dict.fromkeys(["p_adjusted", "p_fisher", "r2", "d_prime", "distance"], float),
    "local": bool,
}


def find_disease_models(
    null_model: NullModel,
    study: Study,
    ln_probability: FloatArray,
    ln_p: FloatArray,
    n_scanned: int,
    options: ProbSnpOptions,
    threads: int | None,
) -> "pd.DataFrame":
    """Build the table of disease models. `study` has the representative SNPs, in rank order."""
    import pandas as pd

    p_adjusted = adjust_bonferroni(ln_p, n_scanned)
    counts = study.counts(threads=threads)
    p_fisher = _compute_fisher_p(2 * counts[:, 2] + counts[:, 1], 2 * counts[:, :3].sum(axis=1))
    n_single = study.n_snps if options.is_published else int(np.sum(p_adjusted <= _ALPHA))
    if isinstance(options.n_single, str):
        n_single = n_single and 1 + int(np.argmin(p_fisher[: min(n_single, _FISHER_TOP_K)]))
    elif options.n_single is not None or options.is_published:
        n_single = min(n_single, 1 if options.n_single is None else options.n_single)
    single_models = {
        "id1": study.get_snps(np.arange(n_single))["id"],
        **make_p_columns(ln_probability[:n_single], "probability", "log10_probability"),
        **make_p_columns(ln_p[:n_single]),
        "p_adjusted": p_adjusted[:n_single],
        "p_fisher": p_fisher[:n_single],
    }
    rows = [
        dict(zip(single_models, values, strict=True), id2="", local=False)
        for values in zip(*single_models.values(), strict=True)
    ]
    rows += _find_pair_models(null_model, study, options, threads)
    columns = {name: [row.get(name, np.nan) for row in rows] for name in _DTYPES}
    return pd.DataFrame({name: pd.array(columns[name], dtype) for name, dtype in _DTYPES.items()})


def _compute_fisher_p(counts: IntArray, totals: IntArray) -> FloatArray:
    """Test haplotype counts against status. Both arguments have rows of (controls, cases)."""
    tables = np.stack([counts, totals - counts], axis=1).astype(np.uint32)
    return np.exp(_core.stats.compute_fisher_ln_p(tables.ravel()))


def _find_pair_models(
    null_model: NullModel, study: Study, options: ProbSnpOptions, threads: int | None
) -> list[Any]:
    study = study.subset(snps=mask_well_imputed(study))
    if options.k == 0 or study.n_snps < 2:
        return []
    if study.n_snps > options.pair_snps:
        log.warning(
            "Pairs are tested among the top %s of %s representative SNPs (see pair_snps).",
            f"{options.pair_snps:,}",
            f"{study.n_snps:,}",
        )
        study = study.subset(snps=np.arange(options.pair_snps))
    adjustment = PairAdjustment.from_null_model(null_model, threads)
    k = 3 if options.is_published and options.k is None and options.delta is None else options.k
    pairs = islice(_iter_disjoint_pairs(study, adjustment, options.is_published, threads), k)
    models = list(islice(pairs, 1))
    sort_key = "probability" if options.is_published else "p_value"
    delta = np.inf if options.delta is None else options.delta
    models += takewhile(lambda pair: pair[sort_key] - models[0][sort_key] <= delta, pairs)
    if not models:
        return []
    tables = np.reshape([[model[name] for name in CELL_COLUMNS] for model in models], (-1, 2, 3, 3))
    dosages = np.where([model["a1_is_major"][:, None] for model in models], *_MAJOR_DOSAGES)
    n_major = np.einsum("msab,ma,mb->ms", tables, dosages[:, 0], dosages[:, 1]) / 2
    p_fisher = _compute_fisher_p(np.rint(n_major).astype(int), 2 * tables.sum(axis=(2, 3)))
    models = [model | {"p_fisher": p} for model, p in zip(models, p_fisher, strict=True)]
    if not options.is_published and any(model["may_be_local"] for model in models):
        log.warning("Some SNPs in pair models have no position, so they may be in local LD.")
    return models if options.is_published else sorted(models, key=lambda model: model["log10_p"])


def _iter_disjoint_pairs(
    candidates: Study, adjustment: PairAdjustment | None, published: bool, threads: int | None
) -> Iterator[Any]:
    """Yield pairs in rank order, skipping those that share a SNP with a yielded pair."""
    used_snps: set[int] = set()
    rejected_pairs: set[tuple[int, ...]] = set()
    n_tested = 0
    while True:
        study = candidates.subset(snps=~np.isin(candidates.rows, list(used_snps)))
        top = _PAIRS_PER_SEARCH + len(rejected_pairs)
        search = PairSearch.from_study(
            study,
            adjustment,
            by_probability=published,
            top=top,
            threshold=1,
            local=published,
            threads=threads,
        )
        if not search.n_pairs:
            return
        n_tested = n_tested or search.n_pairs
        if not published:
            search = replace(search, threshold=_ALPHA / n_tested)
        with create_runner(threads, "Scanning pairs") as runner:
            hits = select_top_pairs(search.run(runner), top)
        has_position = compute_coordinates(search.study)[1]
        chromosomes = search.study.encode_chromosomes()[0]
        indices = hits[["row", "column"]].to_numpy()
        for i, rows in enumerate(map(tuple, search.study.rows[indices].tolist())):
            if used_snps.intersection(rows) or rows in rejected_pairs:
                continue
            pair, ln_p = hits.iloc[i].to_dict(), hits["log10_p"].iat[i] * np.log(10)
            may_be_local = not (has_position[indices[i]].all() or np.ptp(chromosomes[indices[i]]))
            is_in_ld = pair["r2"] >= max(_MIN_LD_R2, _MIN_LD_CHI2 / pair["n"])
            if may_be_local and is_in_ld and not published:
                rejected_pairs.add(rows)
                continue
            used_snps.update(rows)
            pair["p_adjusted"] = float(adjust_bonferroni(ln_p, n_tested))
            a1_is_major = search.a1_is_major[indices[i]]
            yield pair | {"a1_is_major": a1_is_major, "may_be_local": may_be_local}
        if len(hits) < top:
            return
