"""The report's figures, as SVG data URLs that are embedded in the page."""

import base64
import io
import warnings
from collections.abc import Callable, Iterator
from functools import partial

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from snpcore import plot
from snpcore.errors import SnpcoreError
from snpcore.plot.drawing import SQUARE_SIZE, WIDE_SIZE
from snpcore.regression.design_matrix import MIN_GROUP_SIZE
from snpcore.report.results import StepResults
from snpcore.selection.snp2bin import CodingRule, compute_coding
from snpcore.structure import ld

#: A figure's name, its size in inches, and the function that draws it on `ax=`.
_PlotSpec = tuple[str, tuple[float, float], Callable[..., Axes]]

#: Keep text as text, so that the browser's fonts render IDs in any writing system.
_PLOT_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "snpcore", "font.size": 10.5}
_N_LD_NEIGHBORS = 20
_draw_pair_risk = partial(plot.pair_risk, min_count=MIN_GROUP_SIZE)


def render_figures(analysis: StepResults) -> dict[str, str]:
    """Return the data URL of each figure that applies to `analysis`, by name."""
    threads = analysis.record.options["threads"]
    sections = (
        _iter_prediction_plots,
        _iter_scan_plots,
        _iter_probsnp_plots,
        _iter_pca_plots,
        _iter_qc_plots,
    )
    with matplotlib.style.context(_PLOT_STYLE, after_reset=True), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        specs = (spec for section in sections for spec in section(analysis, threads))
        return {name: _render_svg(size, draw_figure) for name, size, draw_figure in specs}


def _render_svg(size: tuple[float, float], draw_figure: Callable[..., Axes]) -> str:
    figure, buffer = Figure(size, layout="constrained"), io.BytesIO()
    draw_figure(ax=figure.add_subplot())
    figure.savefig(buffer, format="svg", dpi=160, metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(buffer.getvalue()).decode()}"


def _iter_prediction_plots(analysis: StepResults, threads: int | None) -> Iterator[_PlotSpec]:
    validation = analysis.validation
    yield "roc", SQUARE_SIZE, partial(plot.roc, validation)
    yield "calibration", SQUARE_SIZE, partial(plot.calibration, validation)
    if validation.folds["repeat"].nunique() > 1:
        yield "repeats", SQUARE_SIZE, partial(plot.cross_validation, validation)
    if len(validation.permutation_aucs):
        yield "permutations", SQUARE_SIZE, partial(plot.permutation_null, validation)
    if reproduction := analysis.reproduction:
        yield "forward", SQUARE_SIZE, partial(plot.forward_curve, reproduction)
        yield "apparent", SQUARE_SIZE, partial(plot.cross_validation, reproduction)


def _iter_scan_plots(analysis: StepResults, threads: int | None) -> Iterator[_PlotSpec]:
    study, model, lead_snps = analysis.probsnp.study, analysis.model, analysis.lead_snps
    if not lead_snps.n_tested:
        return
    draw_figure = partial(plot.manhattan, analysis.scan, model, threshold=lead_snps.threshold)
    yield "manhattan", WIDE_SIZE, draw_figure
    yield "qq", SQUARE_SIZE, partial(plot.qq, analysis.scan)
    if len(model.snps):
        coding = compute_coding(study, analysis.null_model, CodingRule(), threads)
        draw_figure = partial(plot.conditional_manhattan, coding, model, threads=threads)
        yield "conditional", WIDE_SIZE, draw_figure
    significant_snps = lead_snps.table.index[lead_snps.table["significant"]]
    if len(significant_snps):
        matrix = ld.ld(study, _find_neighbors(analysis, significant_snps[0]), threads=threads)
        lead_id = lead_snps.table["id"].iloc[0]
        yield "ld", SQUARE_SIZE, partial(plot.ld_heatmap, matrix, mark=lead_id)
    if len(significant_snps) > 1:
        yield "top_loci", SQUARE_SIZE, partial(_draw_pair_risk, study, *significant_snps[:2])


def _find_neighbors(analysis: StepResults, snp_index: int) -> list[int]:
    chromosomes = analysis.probsnp.study.encode_chromosomes()[0]
    indices = np.flatnonzero(chromosomes == chromosomes[snp_index])
    positions = analysis.scan["pos"].to_numpy()[indices]
    if positions.min() > 0:
        indices = indices[np.argsort(positions, kind="stable")]
    rank = int(np.argmax(indices == snp_index))
    return list(indices[max(rank - _N_LD_NEIGHBORS, 0) : rank + _N_LD_NEIGHBORS + 1])


def _iter_probsnp_plots(analysis: StepResults, threads: int | None) -> Iterator[_PlotSpec]:
    result = analysis.probsnp
    yield "probabilities", WIDE_SIZE, partial(plot.probabilities, result)
    if len(result.selected):
        yield "stability", SQUARE_SIZE, partial(plot.stability, result)
    pairs = result.models.loc[result.models["id2"] != "", ["id1", "id2"]].to_numpy()
    if len(pairs):
        lead_snps = np.flatnonzero(result.columns["representative"])
        ids = result.study.get_snps(lead_snps)["id"].to_numpy()
        indices = np.concatenate([lead_snps[ids == snp_id] for snp_id in pairs[0]])
        # Skip the figure if an ID is ambiguous, such as "." shared by several SNPs.
        if len(indices) == 2:
            yield "pair", SQUARE_SIZE, partial(_draw_pair_risk, result.study, *indices)


def _iter_qc_plots(analysis: StepResults, threads: int | None) -> Iterator[_PlotSpec]:
    qc = analysis.qc
    for name, draw_figure, is_informative in (
        ("sex", plot.sex_check, len(qc.sex)),
        ("heterozygosity", plot.heterozygosity, len(qc.heterozygosity)),
        ("relatedness", plot.relatedness, len(qc.duplicates) or qc.relatives["n_snps"].any()),
        ("outliers", plot.ancestry_outliers, len(qc.ancestry_outliers)),
    ):
        if is_informative:
            yield name, SQUARE_SIZE, partial(draw_figure, qc)


def _iter_pca_plots(analysis: StepResults, threads: int | None) -> Iterator[_PlotSpec]:
    study, table = analysis.null_model.study, analysis.components
    if "PC2" not in table:
        try:
            table = analysis.null_model.structure.compute_components(2)
        except SnpcoreError:
            # There are too few usable SNPs for two components.
            return
    yield "components", SQUARE_SIZE, partial(plot.components, table, study)
