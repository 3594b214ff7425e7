"""Genome-wide plots with one point per SNP."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.typing import ColorType
from scipy.special import betaincinv

from snpcore.association.probsnp import ProbSnpResult
from snpcore.data import chromosomes
from snpcore.data.harmonization import match_snps
from snpcore.data.study import Study
from snpcore.errors import SnpcoreError, format_examples
from snpcore.plot import drawing
from snpcore.plot.drawing import BLUE, DARK, LIGHT_GRAY, ORANGE, REFERENCE_LINE, SKY_BLUE, WIDE_SIZE
from snpcore.prediction.model import Model
from snpcore.selection.mmpc import ci_test
from snpcore.selection.snp2bin import Coding, to_coding
from snpcore.utils.arguments import check_argument_types, check_integer, check_range
from snpcore.utils.arrays import FloatArray, IntArray
from snpcore.utils.logging import suppress_logging

_MINUS_LOG10 = "\N{MINUS SIGN}log\N{SUBSCRIPT ONE}\N{SUBSCRIPT ZERO}"
#: The columns of a scan and of ProbSNP that hold log10 p.
_LOG_P_COLUMNS = ("log10_p_trend", "log10_p")
_MAX_TESTED_SNPS = 20_000
#: A Bayesian model may include most SNPs, and highlighting all would be uninformative.
_MAX_MARKED_SNPS = 300


@dataclass(frozen=True)
class _GenomeAxis:
    """X coordinates of SNPs on one axis, with the chromosomes concatenated."""

    x: FloatArray
    #: Each SNP's chromosome, as an index into `names`.
    chromosome_codes: IntArray
    names: list[str]
    #: Start coordinate of each chromosome, followed by the end of the last.
    edges: FloatArray
    unit: str

    @classmethod
    def from_table(cls, snps: pd.DataFrame) -> Self:
        if missing_columns := {"chrom", "pos"} - set(snps.columns):
            raise SnpcoreError(
                f"expected a table with chrom and pos, found no {format_examples(missing_columns)}"
            )
        codes, input_names = snps["chrom"].factorize(use_na_sentinel=False)
        keys = pd.Index([_normalize_name(str(name)) for name in input_names])
        names = list(map(str, input_names[~keys.duplicated()]))
        return cls.from_codes(keys.factorize()[0][codes], names, snps["pos"].to_numpy(np.float64))

    @classmethod
    def from_study(cls, study: Study) -> Self:
        codes, names = study.encode_chromosomes()
        return cls.from_codes(codes, names, study.snp_table.get_positions(study.rows))

    @classmethod
    def from_codes(cls, codes: IntArray, names: list[str], positions: Any) -> Self:
        has_positions = bool(np.mean(positions > 0) > 0.5) if len(codes) else False
        if has_positions:
            # A SNP with no position takes that of the preceding SNP.
            x = positions / 1e6
            if positions.min() <= 0:
                x = pd.Series(x).where(x > 0).groupby(codes).ffill().fillna(0).to_numpy()
        else:
            x = pd.Series(codes).groupby(codes).cumcount().to_numpy(np.float64)
        order = sorted(np.flatnonzero(np.bincount(codes)), key=lambda i: _make_sort_key(names[i]))
        rank_by_code = np.zeros(len(names), dtype=np.intp)
        rank_by_code[order] = np.arange(len(order))
        ranks, names = rank_by_code[codes], [names[code] for code in order]
        unit = "position (Mb)" if has_positions else "SNP number"
        if len(names) < 2:
            return cls(x, ranks, names, np.zeros(1), unit)
        lengths = np.zeros(len(names))
        np.maximum.at(lengths, ranks, x)
        gap = (lengths.sum() or 1) / 10 / max(len(names), 20)
        edges = np.append(0, np.cumsum(lengths + gap))
        return cls(x + edges[ranks] + gap / 2, ranks, names, edges, unit)

    def draw_snps(self, ax: Axes, y: FloatArray, colors: Sequence[str] = (BLUE, SKY_BLUE)) -> None:
        plot_rows = drawing.select_visible_points(self.x, y)
        for parity, color in enumerate(colors):
            indices = plot_rows[self.chromosome_codes[plot_rows] % 2 == parity]
            drawing.draw_points(ax, self.x[indices], y[indices], color)

    def mark_snps(self, ax: Axes, y: FloatArray, snps: IntArray, name: str) -> None:
        if len(snps):
            style = {"markeredgecolor": DARK, "markeredgewidth": 0.4, "label": name}
            drawing.draw_points(ax, self.x[snps], y[snps], ORANGE, 4.5, **style)

    def label_axes(self, ax: Axes, y_label: str) -> Axes:
        ax.set_ylabel(y_label)
        ax.set_ylim(0, max(ax.get_ylim()[1], 1))
        if len(self.names) < 2:
            ax.set_xlabel(f"Chromosome {drawing.format_label(''.join(self.names))}, {self.unit}")
        else:
            centers, ticks = (self.edges[:-1] + self.edges[1:]) / 2, [0]
            for i in range(1, len(centers)):
                min_spacing = 0.011 * self.edges[-1] * max(len(self.names[i]), 2)
                if centers[i] - centers[ticks[-1]] > min_spacing:
                    ticks.append(i)
            ax.set_xticks(centers[ticks], drawing.format_labels(self.names[i] for i in ticks))
            ax.set(xlabel="Chromosome", xlim=(0, self.edges[-1]))
        drawing.add_legend(ax)
        return ax


@check_argument_types
def manhattan(
    scan: pd.DataFrame,
    model: Model | None = None,
    *,
    threshold: float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a Manhattan plot of a genome-wide association study (GWAS).

    Parameters
    ----------
    scan : DataFrame
        Table returned by `snpcore.scan`, or the `snps` table of `snpcore.probsnp`.
    model : Model, optional
        Model whose SNPs are highlighted, up to the 300 that contribute most. Default: none.
    threshold : float, optional
        P-value at which the significance line is drawn. Default: 0.05 after Bonferroni correction.
    ax : matplotlib.axes.Axes, optional
        Axes to draw on. Default: those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that hold the plot.

    Examples
    --------
    >>> import snpcore
    >>> study = snpcore.simulate(100, 100, 50, causal=2, heritability=0.8)
    >>> snpcore.plot.manhattan(snpcore.scan(study), threshold=5e-8).get_xlabel()
    'Chromosome 1, position (Mb)'
    """
    y, genome = _get_minus_log10_p(scan), _GenomeAxis.from_table(scan)
    ax = drawing.prepare_axes(ax, WIDE_SIZE)
    if not (n_tested := np.count_nonzero(np.isfinite(y))):
        return drawing.draw_message(ax, "No SNP has a p-value.")
    genome.draw_snps(ax, y)
    threshold = 0.05 / n_tested if threshold is None else threshold
    check_range("threshold", threshold, 1e-308, 1)
    ax.axhline(-np.log10(threshold), label=f"p = {threshold:.2g}", **REFERENCE_LINE)
    if model is not None:
        top_snps, keys = model.heaviest(_MAX_MARKED_SNPS), ["pos", "id"]
        rows = np.flatnonzero(scan["id"].isin(top_snps["id"]))
        marked_rows = scan[keys].iloc[rows].assign(row=rows).merge(top_snps[keys])["row"].to_numpy()
        genome.mark_snps(ax, y, marked_rows, _format_model_label(model))
    return genome.label_axes(ax, f"{_MINUS_LOG10} p")


@check_argument_types
def conditional_manhattan(
    coding: Coding | Study,
    model: Model,
    *,
    given: int = 50,
    threads: int | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a Manhattan plot of association conditional on each SNP of a model.

    The 20,000 most associated coded SNPs are drawn in gray at their marginal G² p-value, and in
    color at their largest p-value conditional on any one SNP of `model`. These are IterMMPC's
    tests, which are not corrected for the choice of coding.

    Parameters
    ----------
    coding : Coding or Study
        Result of `snp2bin`, which can adjust for strata or covariates, or a study to code with its
        defaults.
    model : Model
        Model whose SNPs are conditioned on.
    given : int
        Number of the model's SNPs to condition on, in decreasing order of contribution.
    threads : int, optional
        Number of threads. Results do not depend on it. Default: all available.
    ax : matplotlib.axes.Axes, optional
        Axes to draw on. Default: those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that hold the plot.

    Examples
    --------
    >>> import snpcore
    >>> study = snpcore.simulate(100, 100, 50, causal=2, heritability=0.8)
    >>> ax = snpcore.plot.conditional_manhattan(study, snpcore.fit(study))
    >>> ax.get_legend_handles_labels()[1]
    ['Alone', 'Given a SNP of the model', 'In the model']
    """
    check_integer("given", given, 1, 1000)
    coding = to_coding(coding, threads)
    study, ax = coding.study, drawing.prepare_axes(ax, WIDE_SIZE)
    top_table = model.heaviest(max(given, _MAX_MARKED_SNPS))
    with suppress_logging():
        indices = match_snps(top_table, study, strict=False).indices
    if not len(model_snps := indices[(indices >= 0) & (indices < study.n_snps)]):
        return drawing.draw_message(ax, "The model has no SNPs in this study.")
    n_top = min(_MAX_TESTED_SNPS, study.n_snps)
    top_snps = np.argpartition(-coding.chi2, n_top - 1)[:n_top]
    test_snps = np.union1d(top_snps[coding.chi2[top_snps] > 0], model_snps)
    given_snps = model_snps[:given]

    marginal_y = -ci_test(coding, test_snps, threads=threads)["log10_p"].to_numpy()
    snps, conditions = np.repeat(test_snps, len(given_snps)), np.tile(given_snps, len(test_snps))
    tests = ci_test(coding, snps, conditions[:, None], threads=threads)
    pair_y = np.where(tests["skipped"] | (snps == conditions), np.inf, -tests["log10_p"])
    y_unconditional, y_conditional = np.full((2, study.n_snps), np.nan)
    y_unconditional[test_snps] = marginal_y
    min_pair_y = pair_y.reshape(len(test_snps), -1).min(axis=1)
    y_conditional[test_snps] = np.minimum(marginal_y, min_pair_y)

    genome = _GenomeAxis.from_study(study)
    genome.draw_snps(ax, y_unconditional, (LIGHT_GRAY, LIGHT_GRAY))
    drawing.draw_points(ax, np.empty(0), np.empty(0), LIGHT_GRAY, 4.5, label="Alone")
    drawing.draw_points(ax, np.empty(0), np.empty(0), BLUE, 4.5, label="Given a SNP of the model")
    genome.draw_snps(ax, y_conditional)
    genome.mark_snps(ax, y_conditional, model_snps[:_MAX_MARKED_SNPS], _format_model_label(model))
    return genome.label_axes(ax, f"{_MINUS_LOG10} p of the coded SNP")


@check_argument_types
def probabilities(found: ProbSnpResult, *, ax: Axes | None = None) -> Axes:
    """Plot each SNP's ProbSNP probability along the genome, and highlight the selected SNPs.

    Parameters
    ----------
    found : ProbSnpResult
        Result of `snpcore.probsnp`.
    ax : matplotlib.axes.Axes, optional
        Axes to draw on. Default: those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that hold the plot.

    Examples
    --------
    >>> import snpcore
    >>> study = snpcore.simulate(100, 100, 50, causal=2, heritability=0.8)
    >>> snpcore.plot.probabilities(snpcore.probsnp(study)).get_xlabel()
    'Chromosome 1, position (Mb)'
    """
    ax, genome = drawing.prepare_axes(ax, WIDE_SIZE), _GenomeAxis.from_study(found.study)
    y = -np.asarray(found.columns["log10_probability"])
    genome.draw_snps(ax, y)
    genome.mark_snps(ax, y, np.flatnonzero(found.columns["selected"]), "Selected")
    return genome.label_axes(ax, f"{_MINUS_LOG10} probability")


def qq(
    scan: pd.DataFrame, *, name: str = "", color: ColorType = BLUE, ax: Axes | None = None
) -> Axes:
    """Draw a quantile-quantile (QQ) plot of observed against expected p-values.

    The band is a pointwise 95% interval for independent null SNPs, and the legend gives the genomic
    inflation factor (lambda). To compare two scans, draw both on the same `ax`.

    Parameters
    ----------
    scan : DataFrame
        Table returned by `snpcore.scan`, or the `snps` table of `snpcore.probsnp`.
    name : str
        Legend label of the scan.
    color : matplotlib color
        Color of the points.
    ax : matplotlib.axes.Axes, optional
        Axes to draw on. Default: those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that hold the plot.

    Examples
    --------
    >>> import snpcore
    >>> study = snpcore.simulate(100, 100, 50, causal=2, heritability=0.8)
    >>> snpcore.plot.qq(snpcore.scan(study), name="Unadjusted").get_xlabel().split()[0]
    'Expected'
    """
    neg_log_p = _get_minus_log10_p(scan)
    y = np.sort(neg_log_p[np.isfinite(neg_log_p)])[::-1]
    ax, n_tests = drawing.prepare_axes(ax), len(y)
    if not n_tests:
        return drawing.draw_message(ax, "No SNP has a p-value.")
    x = -np.log10((np.arange(n_tests) + 0.5) / n_tests)
    if not ax.lines:
        ranks = np.unique(np.geomspace(1, n_tests, 100).astype(int))
        # The p-value of rank r among n null tests has the distribution Beta(r, n + 1 - r).
        band = -np.log10(betaincinv(ranks, n_tests + 1 - ranks, [[0.975], [0.025]]))
        ax.fill_between(x[ranks - 1], *band, color=LIGHT_GRAY, linewidth=0)
        ax.plot([0, x[0]], [0, x[0]], **REFERENCE_LINE)
    labels = [drawing.format_label(name, 60)] if name else []
    if "lambda" in scan.attrs:
        labels.append(f"\N{GREEK SMALL LETTER LAMDA} = {scan.attrs['lambda']:.2f}")
    plot_rows = drawing.select_visible_points(x, y)
    drawing.draw_points(ax, x[plot_rows], y[plot_rows], color, 3.5, label=", ".join(labels))
    ax.set(xlabel=f"Expected {_MINUS_LOG10} p", ylabel=f"Observed {_MINUS_LOG10} p")
    if labels:
        ax.legend(loc="upper left", frameon=False, markerscale=1.5)
    return ax


def _get_minus_log10_p(scan: pd.DataFrame) -> FloatArray:
    columns = getattr(scan, "columns", ())
    for name in _LOG_P_COLUMNS:
        if name in columns:
            return -scan[name].to_numpy(np.float64)
    actual = format_examples(columns) or type(scan).__name__
    raise SnpcoreError(
        f"scan: expected a table with one of {format_examples(_LOG_P_COLUMNS)}, found {actual}"
    )


def _format_model_label(model: Model) -> str:
    is_truncated = len(model.snps) > _MAX_MARKED_SNPS
    return f"The model's {_MAX_MARKED_SNPS} heaviest SNPs" if is_truncated else "In the model"


def _normalize_name(name: str) -> str:
    """Normalize a chromosome name. Numbers stay numeric, since a table's species is unknown."""
    return chromosomes.normalize_name(name, chromosomes.MAX_AUTOSOMES)


def _make_sort_key(name: str) -> tuple[int, int, str]:
    name = _normalize_name(name)
    return (0, int(name), "") if name.isdecimal() else (1, len(name), name)
