"""Compare the scan with gaston's logistic mixed model, given the same relationship matrices.

Usage: python benches/gaston_agreement.py DIRECTORY MOUSE_PREFIX [DESIGN ...]
It needs R with gaston. Each design has one trait of calibration.py, tested on chromosomes 1 to 4.
"""

import logging
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

import snpcore
from calibration import create_study
from snpcore.association.scan import scan_snps
from snpcore.regression.mixed_model import MixedModel
from snpcore.regression.null_model import NullModel
from timing import run_process

CHROMOSOMES = "1", "2", "3", "4"
DEFAULT_DESIGNS = "mice", "sibships", "two populations", "three populations", "admixture"


def run_gaston(directory: Path, model: MixedModel, study: snpcore.Study) -> np.ndarray:
    """Return gaston's heritability, then the z-scores of `study`, which has one chromosome."""
    markers, prefix = model.segments.markers, directory / "gaston"
    calls = markers.subset(snps=markers.snps["chrom"] != study.snps["chrom"][0]).to_numpy()
    frequencies = calls.mean(axis=0) / 2
    values = (calls - 2 * frequencies) / np.sqrt(2 * frequencies * (1 - frequencies))
    (values @ values.T / values.shape[1]).tofile(prefix.with_suffix(".grm"))
    design = np.column_stack([study.status, np.ones(len(calls)), model.design])
    np.savetxt(prefix.with_suffix(".design"), design)
    snpcore.write_plink(study, prefix, overwrite=True)
    output = run_process("Rscript", Path(__file__).with_suffix(".R"), prefix)
    return np.array(output.split(), float)


def scan_at_heritability(null_model: NullModel, heritability: float) -> np.ndarray:
    model, null_model = null_model.mixed_model, replace(null_model)
    system = replace(model.system, heritability=heritability)
    vars(null_model)["mixed_model"] = replace(model, system=system)
    return scan_snps(null_model).columns["chi2_trend"]


def main(directory: str, mice: str, *names: str) -> None:
    logging.disable(logging.WARNING)
    header = "Design | z-scores | Chi-squares | `h` | gaston's `h` | Chi-squares at gaston's `h`"
    print(f"| {header} |\n" + "|---" * 6 + "|")
    for name in names or DEFAULT_DESIGNS:
        study, _, draw_status = create_study(Path(directory), mice, name)
        null_model = NullModel.from_study(study.with_status(draw_status()[0]))
        null_model = null_model.with_structure("auto", None)
        model, table = null_model.mixed_model, scan_snps(null_model).to_frame().dropna()
        groups = [table.index[table["chrom"] == x].to_numpy() for x in CHROMOSOMES]
        outputs = [
            run_gaston(Path(directory), model, null_model.study.subset(snps=x)) for x in groups
        ]
        snps, expected = np.concatenate(groups), np.concatenate([x[1:] for x in outputs])
        heritability = np.mean([x[0] for x in outputs])
        z_scores = (np.sign(table["log_odds_ratio"]) * np.sqrt(table["chi2_trend"]))[snps]
        matched_chi2 = scan_at_heritability(null_model, heritability)[snps]
        pairs = (z_scores, expected), (z_scores**2, expected**2), (matched_chi2, expected**2)
        correlations = [f"{np.corrcoef(*pair)[0, 1]:.3f}" for pair in pairs]
        heritabilities = [f"{x:.2f}" for x in (model.system.heritability, heritability)]
        cells = name, *correlations[:2], *heritabilities, correlations[2]
        print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
