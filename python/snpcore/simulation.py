"""Simulated studies with LD, missing calls and known causal effects."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from snpcore import _core
from snpcore.data.packed import PackedGenotypes
from snpcore.data.samples import SampleMetadata
from snpcore.data.study import Study
from snpcore.data.variants import VariantTable
from snpcore.errors import SnpcoreError
from snpcore.io.output_paths import check_outputs
from snpcore.io.plink_writer import list_fileset_outputs, write_plink
from snpcore.io.text_files import PathLike
from snpcore.utils.arguments import check_choice, check_integer, check_range, check_seed
from snpcore.utils.arrays import FloatArray, IntArray
from snpcore.utils.runner import Runner, create_runner

if TYPE_CHECKING:
    import pandas as pd

_CODINGS = {"additive": (0, 1, 2), "dominant": (0, 1, 1), "recessive": (0, 0, 1)}
_SPACING_BP = 4_000
_BLOCK_SIZE = 10
_MAX_CALLS = 64_000_000_000


@dataclass(frozen=True, eq=False, repr=False)
class SimulatedStudy(Study):
    """A `Study` with the table of its simulated causal effects.

    Attributes
    ----------
    effects : DataFrame
        One row per effect: `kind` (the genetic model, or "pair"), `id1`, `id2` (empty for a single
        SNP) and `variance` (the fraction of the liability variance that it explains).
    """

    effects: "pd.DataFrame" = field(kw_only=True)


def simulate(
    n_cases: int = 1000,
    n_controls: int = 1000,
    n_snps: int = 10_000,
    *,
    causal: int = 0,
    heritability: float = 0.3,
    coding: str = "additive",
    pairs: int = 0,
    pair_heritability: float = 0.1,
    polygenic: float = 0.0,
    ld: float = 0.8,
    missing: float = 0.005,
    min_frequency: float = 0.05,
    out: PathLike | None = None,
    overwrite: bool = False,
    seed: int = 0,
    threads: int | None = None,
) -> SimulatedStudy:
    """Simulate a case-control study under a liability threshold model.

    Each sample has a liability of variance 1, and the samples with the highest are the cases. The
    genotypes have linkage disequilibrium (LD) and missing calls. Without `causal`, `pairs` or
    `polygenic`, status is independent of the genotypes.

    Parameters
    ----------
    n_cases : int
        Number of cases.
    n_controls : int
        Number of controls.
    n_snps : int
        Number of SNPs.
    causal : int
        Number of causal SNPs with a marginal effect.
    heritability : float
        Fraction of the liability variance that the causal SNPs explain together.
    coding : {"additive", "dominant", "recessive", "mixed"}
        Genetic model of the causal SNPs. "mixed" draws one of the other three for each SNP.
    pairs : int
        Number of interacting (epistatic) SNP pairs with no marginal effect.
    pair_heritability : float
        Fraction of the liability variance that the pairs explain together.
    polygenic : float
        Fraction of the liability variance explained by small additive effects of all SNPs.
    ld : float
        Strength of LD: the probability that a haplotype's allele is determined by the previous SNP.
    missing : float
        Fraction of genotype calls that are missing.
    min_frequency : float
        Minimum allele frequency. Frequencies are uniform between this value and 0.5.
    out : path, optional
        Prefix of the PLINK .bed, .bim and .fam files to write.

        None writes no files.
    overwrite : bool
        Replace existing output files.
    seed : int
        Seed of the random number generator.
    threads : int, optional
        Number of threads. Results do not depend on it. Default: all available.

    Returns
    -------
    SimulatedStudy
        A `Study` whose `effects` table has one row per causal effect: `kind` (the genetic model,
        or "pair"), `id1`, `id2` (empty for a single SNP) and `variance` (the fraction of the
        liability variance that it explains).

    Examples
    --------
    >>> import snpcore
    >>> study = snpcore.simulate(100, 100, 50, causal=2, heritability=0.8)
    >>> study.n_cases, study.n_controls, study.n_snps
    (100, 100, 50)
    >>> study.effects.shape
    (2, 4)
    """
    import pandas as pd

    for name, count in ("n_cases", n_cases), ("n_controls", n_controls), ("n_snps", n_snps):
        check_integer(name, count, 1, 50_000_000)
    check_integer("causal", causal, 0, n_snps)
    check_integer("pairs", pairs, 0, (n_snps - causal) // 2)
    check_choice("coding", coding, [*_CODINGS, "mixed"])
    check_range("min_frequency", min_frequency, 0, 0.5)
    check_seed(seed)
    fractions = {"heritability": heritability, "pair_heritability": pair_heritability}
    for name, value in (fractions | {"polygenic": polygenic, "ld": ld, "missing": missing}).items():
        check_range(name, value, 0, 1)
    total_h2 = heritability * bool(causal) + pair_heritability * bool(pairs) + polygenic
    check_range("the sum of the heritabilities", round(total_h2, 12), 0, 1)
    n_samples = n_cases + n_controls
    if (n_calls := n_samples * n_snps) > _MAX_CALLS:
        raise SnpcoreError(f"samples x SNPs: expected at most {_MAX_CALLS:,}, found {n_calls:,}")
    if out is not None:
        check_outputs(list_fileset_outputs(out, "bed"), overwrite=overwrite)

    rng = np.random.default_rng(seed)
    effect_snps = rng.choice(n_snps, causal + 2 * pairs, replace=False)
    main_snps, pair_snps = np.sort(effect_snps[:causal]), effect_snps[causal:].reshape(-1, 2)
    frequencies = _draw_frequencies(rng, n_snps, min_frequency, ld)
    frequencies[pair_snps] = 0.5
    with create_runner(threads, "Simulating") as runner:
        rows = _core.simulation.draw_genotypes(runner, n_samples, frequencies, ld, seed)
    matrix = PackedGenotypes((rows,), n_samples)

    def compute_score(snps: IntArray, weights: FloatArray) -> FloatArray:
        all_weights = np.pad(weights, ((0, 0), (0, 1)))
        scores, _ = _core.genotype.sum_weights(Runner(threads), matrix.select(snps), all_weights)
        return _compute_z_scores(scores)

    kinds = rng.choice(list(_CODINGS), causal) if coding == "mixed" else np.full(causal, coding)
    betas = rng.normal(size=causal)
    liability = np.sqrt(max(1 - total_h2, 0)) * rng.normal(size=n_samples)
    if causal:
        codes = np.array([_CODINGS[kind] for kind in kinds])
        weights = betas[:, None] * _scale_codes(codes, frequencies[main_snps])
        liability += np.sqrt(heritability) * compute_score(main_snps, weights)
    sample_indices = np.arange(n_samples, dtype=np.uint32)
    for pair in pair_snps:
        copies = _core.genotype.unpack_calls(Runner(threads), matrix.select(pair), sample_indices)
        liability += np.sqrt(pair_heritability / pairs) * _compute_z_scores(copies.sum(axis=0) % 2)
    if polygenic:
        additive_codes = _scale_codes(np.array([_CODINGS["additive"]]), frequencies)
        weights = rng.normal(size=(n_snps, 1)) * additive_codes
        liability += np.sqrt(polygenic) * compute_score(np.arange(n_snps), weights)
    if missing:
        _core.simulation.drop_calls(Runner(threads), rows, n_samples, missing, seed)

    variances = heritability * betas**2 / np.sum(betas**2)
    main_effects = zip(kinds, main_snps, variances, strict=True)
    effects = [(kind, f"snp{snp + 1}", "", variance) for kind, snp, variance in main_effects]
    effects += [("pair", f"snp{a}", f"snp{b}", pair_heritability / pairs) for a, b in pair_snps + 1]
    status = np.zeros(n_samples, dtype=np.int8)
    status[np.argsort(liability)[n_controls:]] = 1
    ids = np.array([f"sample{i + 1}" for i in range(n_samples)], dtype=object)
    sample_metadata = SampleMetadata(ids, ids, rng.integers(1, 3, n_samples, dtype=np.int8), status)
    table = pd.DataFrame(effects, columns=["kind", "id1", "id2", "variance"])
    snp_table, name = _build_snp_table(rng, n_snps), "simulated study"
    study = SimulatedStudy(matrix, snp_table, sample_metadata, sample_indices, name, effects=table)
    if out is not None:
        write_plink(study, out, overwrite=overwrite, threads=threads)
    return study


def _draw_frequencies(
    rng: np.random.Generator, n_snps: int, min_frequency: float, ld: float
) -> FloatArray:
    frequencies = rng.uniform(min_frequency, 0.5, n_snps)
    # Strong LD requires similar frequencies, so a SNP takes its block's with probability `ld`.
    block_starts = np.arange(n_snps) // _BLOCK_SIZE * _BLOCK_SIZE
    return np.where(rng.random(n_snps) < ld, frequencies[block_starts], frequencies)


def _scale_codes(codes: IntArray, frequencies: FloatArray) -> FloatArray:
    """Scale the `codes` of 0, 1 and 2 copies to variance 1 under Hardy-Weinberg equilibrium."""
    p = frequencies
    hwe_probs = np.column_stack([(1 - p) ** 2, 2 * p * (1 - p), p**2])
    variance = (hwe_probs * codes**2).sum(axis=1) - (hwe_probs * codes).sum(axis=1) ** 2
    return np.asarray(codes / np.sqrt(np.maximum(variance, 1e-9))[:, None])


def _compute_z_scores(values: FloatArray) -> FloatArray:
    return np.asarray((values - values.mean()) / (values.std() or 1.0))


def _build_snp_table(rng: np.random.Generator, n_snps: int) -> VariantTable:
    # SNPs per chromosome: a multiple of 100, so that no LD block spans two chromosomes.
    chrom_size = -(-n_snps // 2200) * 100
    alleles = rng.choice(["AC", "AG", "CA", "CT", "GA", "GT", "TC", "TG"], n_snps).tolist()
    records = (
        (str(snp // chrom_size + 1), (snp % chrom_size + 1) * _SPACING_BP, f"snp{snp + 1}", a1, a2)
        for snp, (a1, a2) in enumerate(alleles)
    )
    return VariantTable.from_records("simulated study", records)
