"""Export of a model's SNP weights as PGS Catalog and PLINK 2 scoring files."""

import re
import shlex
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from snpcore import _core
from snpcore.data import alleles, chromosomes
from snpcore.data.candidates import NO_ID
from snpcore.data.variants import VARIANT_COLUMNS
from snpcore.errors import SnpcoreError, escape_surrogates, format_examples
from snpcore.io.output_paths import get_content_extension
from snpcore.io.text_files import PathLike, to_path
from snpcore.io.transaction import stage_output
from snpcore.io.writers import create_table_output
from snpcore.prediction.model import Model
from snpcore.prediction.scoring import FREQUENCY_COLUMNS, WEIGHT_COLUMNS, Expert
from snpcore.utils.arguments import check_argument_types, check_choice, check_integer
from snpcore.utils.logging import log

FORMATS = ("pgs", "plink2", "pgs-additive")
#: Genome builds that the PGS Catalog's tools accept, each with a regex of lower-case synonyms.
_GENOME_BUILDS = {
    "GRCh38": r"(grch|hg|b|hs)?38(\.p\d+|dh)?",
    "GRCh37": r"(grch|b|hs)?37(\.p\d+|d5)?|hg19",
    "NCBI36": r"(ncbi|b)?36|hg18",
    "NCBI35": r"(ncbi|b)?35|hg17",
    "NR": r"nr",
}


@dataclass(frozen=True, repr=False)
class Export:
    """Description of the scoring file that `export` wrote.

    Attributes
    ----------
    path : Path
        The scoring file.
    n_snps : int
        Number of SNPs in the file.
    intercept : float
        Added to the file's score, gives the log-odds of `Model.predict` for a sample without
        missing calls.
    note : str
        How the file's scores differ from those of `Model.predict`.
    command : str or None
        For "plink2", the command that scores a cohort. Otherwise None.
    missing_command : str or None
        For "plink2", a second command, whose score corrects for missing calls. Otherwise None.
    missing_intercept : float or None
        For "plink2", added to the sum of both scores, gives the log-odds of any sample. Otherwise
        None.
    """

    path: Path
    n_snps: int
    intercept: float
    note: str
    command: str | None = None
    missing_command: str | None = None
    missing_intercept: float | None = None

    def __repr__(self) -> str:
        lines = [f"Wrote the weights of {self.n_snps:,} SNPs to {escape_surrogates(self.path)}"]
        if self.command and self.missing_command:
            lines += [self.command, f"log-odds = SCORE1_SUM + ({self.intercept!r})", self.note]
            lines += [self.missing_command]
            lines += [f"log-odds = the sum of both SCORE1_SUM + ({self.missing_intercept!r})"]
        else:
            lines += [f"log-odds = the sum of the weights + ({self.intercept!r})", self.note]
        return "\n".join(lines)


@check_argument_types
def export(
    model: Model,
    path: PathLike,
    *,
    format: str = "pgs",
    expert: int = 1,
    genome_build: str = "NR",
) -> Export:
    """Export a model's SNP weights as a polygenic score file for other tools.

    The file's score plus an intercept is the model's log-odds. Covariates and the weights of
    missing calls are not exported.

    Parameters
    ----------
    model : Model
        Model to export.
    path : path
        Output file. A final .gz, .bz2 or .xz extension compresses it, and "-" is standard output.
    format : {"pgs", "pgs-additive", "plink2"}
        File format: "pgs" is a PGS Catalog scoring file with a dominant and a recessive row per
        SNP; "pgs-additive" has one approximate, additive row per SNP; "plink2" is for plink2
        --score.
    expert : int
        Which of the two experts of a "published" model to export: 1 or 2.
    genome_build : str
        Genome build for the PGS Catalog header: GRCh37, GRCh38, NCBI35, NCBI36, a synonym such as
        hg19, or NR (not reported).

    Returns
    -------
    Export
        The `intercept`, the PLINK commands, and a `note` on how the scores differ from the model's.

    Examples
    --------
    >>> import snpcore
    >>> study = snpcore.simulate(200, 200, 100, causal=3, heritability=0.6)
    >>> model = snpcore.fit(study, groups=None)
    >>> snpcore.export(model, "score.txt", genome_build="GRCh38").path.name
    'score.txt'
    """
    check_choice("format", format, FORMATS)
    check_integer("expert", expert, 1, len(model.experts))
    path, build = to_path("path", path), _normalize_build(genome_build)
    if get_content_extension(path) == ".csv":
        raise SnpcoreError(f"{path}: expected .txt or .tsv (tab-delimited), found .csv")
    snps, intercept = _merge_snps(model.experts[expert - 1])
    # Without a recorded autosome count, no chromosome number is mapped to X, Y or MT.
    recorded_count = model.details.get("autosomes")
    n_autosomes = recorded_count if isinstance(recorded_count, int) else chromosomes.MAX_AUTOSOMES
    snps["chrom"] = [chromosomes.normalize_name(name, n_autosomes) for name in snps["chrom"]]
    if format == "plink2":
        lines, result = _format_plink2(snps, intercept, path, n_autosomes)
    else:
        lines, result = _format_pgs(snps, intercept, path, build, format == "pgs-additive")
    with stage_output(create_table_output(path)) as temporary_path:
        temporary_path.write_bytes("".join(f"{line}\n" for line in lines).encode())
    if model.covariates:
        log.warning("The file contains only the SNP weights; the covariates are not exported.")
    if model.remedy_band:
        log.warning(
            f"The file contains expert {expert} of 2, without the remedy that combines them or "
            "the weights of missing calls."
        )
    return result


def _normalize_build(build: object) -> str:
    for name, pattern in _GENOME_BUILDS.items():
        if re.fullmatch(pattern, str(build).strip().lower()):
            return name
    raise SnpcoreError(
        f"genome_build: expected a build that the PGS Catalog's tools accept "
        f"({', '.join(_GENOME_BUILDS)}), found {build!r}"
    )


def _merge_snps(expert: Expert) -> tuple[pd.DataFrame, float]:
    """Sum duplicate SNPs, and move the weights of constant SNPs into the intercept."""
    aggregations = dict.fromkeys(WEIGHT_COLUMNS, "sum") | dict.fromkeys(FREQUENCY_COLUMNS, "first")
    snps = expert.snps.groupby(VARIANT_COLUMNS, sort=False, as_index=False).agg(aggregations)
    is_constant = (snps["weight_0"] == snps["weight_1"]) & (snps["weight_1"] == snps["weight_2"])
    intercept = expert.intercept + float(snps["weight_0"][is_constant].sum())
    snps = snps[~is_constant]
    if snps.empty:
        raise SnpcoreError("model: expected SNPs to export, found none: it predicts the base rate")
    a1, a2 = alleles.encode_alleles(snps["a1"].to_numpy(object), snps["a2"].to_numpy(object))
    if (is_unnamed := (a1 == alleles.NA_CODE) | (a2 == alleles.NA_CODE) | (a1 == a2)).any():
        raise SnpcoreError(
            "model: expected two named alleles for each SNP, found fewer for "
            f"{format_examples(snps['id'][is_unnamed])}. Train on files that name both"
        )
    return snps.copy(), intercept


def _format_pgs(
    snps: pd.DataFrame, intercept: float, path: Path, build: str, is_additive: bool
) -> tuple[list[str], Export]:
    """Return the lines of a PGS Catalog scoring file (format 2.0) and their description."""
    weights = snps[WEIGHT_COLUMNS[:3]].to_numpy()
    frequencies = snps[FREQUENCY_COLUMNS[:3]].to_numpy()
    frequencies = frequencies / np.maximum(frequencies.sum(axis=1, keepdims=True), 1e-300)
    mean_copies = frequencies @ np.arange(3)
    has_position, has_id = (snps["pos"] > 0) & (snps["chrom"] != "0"), ~snps["id"].isin(NO_ID)
    if not (has_position | has_id).all():
        raise SnpcoreError("model: expected an ID or a position for each SNP, found neither")
    table = pd.DataFrame(
        {
            "rsID": snps["id"].where(has_id, ""),
            "chr_name": snps["chrom"].where(has_position, ""),
            "chr_position": snps["pos"].astype(str).where(has_position, ""),
            "effect_allele": snps["a1"].str.upper(),
            "other_allele": snps["a2"].str.upper(),
            "allelefrequency_effect": (mean_copies / 2).round(6),
        }
    )
    message = "A missing call has no weight in the file, so each tool imputes it in its own way."
    if is_additive:
        # Regress the weights on the allele count, weighted by the training genotype frequencies.
        means = (frequencies * weights).sum(axis=1)
        copies, deviations = np.arange(3) - mean_copies[:, None], weights - means[:, None]
        covariances = (frequencies * copies * deviations).sum(axis=1)
        slopes = covariances / np.maximum((frequencies * copies**2).sum(axis=1), 1e-300)
        table = table.assign(effect_weight=slopes)
        intercept += float((means - slopes * mean_copies).sum())
        fraction = slopes @ covariances / ((frequencies * deviations**2).sum() or 1)
        message += f" Additive weights are approximate, with {fraction:.0%} of the SNPs' variance."
    else:
        # One copy adds the dominant row's weight, and a second copy adds the recessive row's.
        table = table.iloc[np.arange(len(table)).repeat(2)].assign(
            effect_weight=np.diff(weights).ravel(),
            is_dominant=["TRUE", "FALSE"] * len(snps),
            is_recessive=["FALSE", "TRUE"] * len(snps),
        )
        intercept += float(weights[:, 0].sum())
        message += " pgsc_calc drops a SNP that has two rows, so give it the format pgs-additive."
    name = re.sub(r"[^\w-]+", "_", escape_surrogates(path.name.split(".")[0])).strip("-") or "score"
    metadata = {
        # The PGS Catalog's parser requires `pgs_id`, and accepts any value for a custom score.
        **dict.fromkeys(("pgs_id", "pgs_name"), name),
        "trait_reported": "NR",
        "genome_build": build,
        "variants_number": len(table),
        "weight_type": "log(OR)",
    }
    lines = [
        "###PGS CATALOG SCORING FILE - see https://www.pgscatalog.org/downloads/",
        "#format_version=2.0",
        "##POLYGENIC SCORE (PGS) INFORMATION",
        *(f"#{key}={value}" for key, value in metadata.items()),
        "##SOURCE INFORMATION",
        f"#software=snpcore {_core.__version__}",
        f"#intercept={intercept!r}",
        *_join_cells([table.columns, *table.astype(object).itertuples(index=False)]),
    ]
    return lines, Export(path, len(snps), intercept, message)


def _format_plink2(
    snps: pd.DataFrame, intercept: float, path: Path, n_autosomes: int
) -> tuple[list[str], Export]:
    """Return the lines of a file for `plink2 --score` and their description.

    With the `dominant` modifier, an allele's line counts once if the sample carries the allele. A
    heterozygote gets both lines and a homozygote one, which with a per-SNP constant represents any
    three weights. A missing call must not get that constant, so a second, additive score of the
    column CALLED adds it for non-missing calls only.
    """
    ids = snps["id"]
    if len(invalid_ids := ids[ids.duplicated() | (ids == ".") | ids.str.contains(r"\s")]):
        raise SnpcoreError(
            "model: expected a distinct one-word ID for each SNP, since plink2 matches by ID, "
            f"found {format_examples(invalid_ids.unique())}. Use plink2 --set-all-var-ids"
        )
    if len(invalid_ids := ids[~snps["chrom"].map(chromosomes.is_autosome)]):
        raise SnpcoreError(
            "model: expected autosomal SNPs, since plink2 has no dominant score on X and counts "
            f"haploid calls differently; found {format_examples(invalid_ids)} on X, Y or MT. Use "
            "the format 'pgs', or snpcore predict"
        )
    constants = snps["weight_0"] + snps["weight_2"] - snps["weight_1"]
    complete_intercept = intercept + float(constants.sum())
    rows = snps[["id", "a1", "a2", *WEIGHT_COLUMNS[:3]]].assign(constant=constants).astype(object)
    lines = _join_cells(
        (snp_id, allele, weight_1 - noncarrier_weight, complete_intercept, constant / 2)
        for snp_id, a1, a2, weight_0, weight_1, weight_2, constant in rows.itertuples(index=False)
        for allele, noncarrier_weight in ((a1, weight_0), (a2, weight_2))
    )
    base_command = "plink2 --bfile COHORT"
    if n_autosomes != chromosomes.HUMAN_AUTOSOMES and n_autosomes <= 95:
        base_command += f" --chr-set {n_autosomes}"
    if not snps["chrom"].str.isdecimal().all():
        base_command += " --allow-extra-chr"
    command = f"{base_command} --score {shlex.quote(escape_surrogates(path))} 1 2"
    options = "no-mean-imputation cols=+scoresums"
    return ["ID\tALLELE\tWEIGHT\tINTERCEPT\tCALLED", *lines], Export(
        path,
        len(snps),
        complete_intercept,
        "That is exact only without missing calls or absent SNPs, each of which shifts the score. "
        "For any other cohort, also run:",
        f"{command} 3 header dominant {options}",
        f"{command} 5 header {options} --out called",
        intercept,
    )


def _join_cells(rows: Iterable[Iterable[object]]) -> list[str]:
    return ["\t".join(map(str, row)) for row in rows]
