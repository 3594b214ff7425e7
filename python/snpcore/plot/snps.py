"""Plots of a small set of SNPs."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from snpcore.association.probsnp import ProbSnpResult
from snpcore.data.snp_selectors import select_snps
from snpcore.data.study import Study
from snpcore.errors import SnpcoreError
from snpcore.plot import drawing
from snpcore.plot.drawing import BLUE, DARK, ORANGE, SKY_BLUE
from snpcore.utils.arguments import check_argument_types, check_integer

_MAX_LD_LABELS = 20


@check_argument_types
def stability(found: ProbSnpResult, *, top: int = 12, ax: Axes | None = None) -> Axes:
    """Plot how often ProbSNP's top SNPs are selected in subsamples of 90% and 75% of the study.

    Parameters
    ----------
    found : ProbSnpResult
        Result of `snpcore.probsnp`.
    top : int
        Number of SNPs to show, each the representative of an LD block.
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
    >>> snpcore.plot.stability(snpcore.probsnp(study), top=3).get_legend_handles_labels()[1]
    ['90% of samples', '75% of samples']
    """
    check_integer("top", top, 1, 200)
    ax, snps = drawing.prepare_axes(ax), found.selected[found.selected["representative"]][:top]
    if snps["stability_75"].isna().all():
        message = "No subsamples were drawn." if len(snps) else "No SNP was selected."
        return drawing.draw_message(ax, message)
    for offset, percent, color in (-0.19, 90, BLUE), (0.19, 75, SKY_BLUE):
        rates, name = snps[f"stability_{percent}"], f"{percent}% of samples"
        ax.barh(np.arange(len(snps)) + offset, rates, 0.38, color=color, label=name)
    ax.set_yticks(range(len(snps)), drawing.format_labels(snps["id"]))
    ax.set(xlim=(0, 1), ylim=(len(snps) - 0.4, -0.6), xlabel="Share of subsamples that select it")
    drawing.add_legend(ax)
    return ax


def ld_heatmap(
    matrix: pd.DataFrame, *, name: str = "r²", mark: str | None = None, ax: Axes | None = None
) -> Axes:
    """Draw a heatmap of pairwise linkage disequilibrium (LD).

    Parameters
    ----------
    matrix : DataFrame
        Square table returned by `snpcore.ld`.
    name : str
        Label of the color bar.
    mark : str, optional
        ID of a SNP to highlight. Default: none.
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
    >>> ax = snpcore.plot.ld_heatmap(snpcore.ld(study, range(3)), mark="snp2")
    >>> [label.get_text() for label in ax.get_xticklabels()]
    ['snp1', 'snp2', 'snp3']
    """
    shape = matrix.shape if isinstance(matrix, pd.DataFrame) else ()
    if len(set(shape)) != 1 or matrix.empty:
        actual = shape or type(matrix).__name__
        raise SnpcoreError(f"matrix: expected the square table of ld(), found {actual}")
    indices = np.flatnonzero(matrix.index == mark)
    if mark is not None and not len(indices):
        raise SnpcoreError(f"mark: expected one of the matrix's IDs, found {mark!r}")
    ax = drawing.prepare_axes(ax)
    image = ax.imshow(matrix.to_numpy(np.float32), cmap="Blues", vmin=0, vmax=1)
    step = -(-len(matrix) // _MAX_LD_LABELS)
    ticks = np.arange(indices[0] % step if len(indices) else 0, len(matrix), step)
    drawing.draw_points(ax, indices, indices, ORANGE, 7, markeredgecolor="white", markeredgewidth=1)
    names = drawing.format_labels(matrix.index[ticks])
    ax.set_xticks(ticks, names, rotation=90, fontsize="x-small")
    ax.set_yticks(ticks, names, fontsize="x-small")
    cax = ax.inset_axes((1.03, 0, 0.04, 1))
    ax.figure.colorbar(image, cax=cax, label=drawing.format_label(name))
    return ax


@check_argument_types
def pair_risk(
    study: Study, first: str | int, second: str | int, *, min_count: int = 1, ax: Axes | None = None
) -> Axes:
    """Plot the case fraction in each cell of the 3x3 genotype table of two SNPs.

    The table shows the form of an interaction (epistasis). It is not adjusted for confounders.

    Parameters
    ----------
    study : Study
        Genotypes and case-control status.
    first : str or int
        ID or index of the SNP on the vertical axis.
    second : str or int
        ID or index of the SNP on the horizontal axis.
    min_count : int
        Minimum number of samples for a cell's values to be shown, which protects their privacy.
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
    >>> ax = snpcore.plot.pair_risk(study, "snp1", "snp30")
    >>> ax.get_ylabel(), ax.get_xlabel()
    ('snp1', 'snp30')
    """
    check_integer("min_count", min_count, 1)
    study.require_both_classes()
    pair = select_snps(study, [first, second], "snps").subset(study.status >= 0)
    if pair.n_snps != 2:
        raise SnpcoreError(f"snps: expected two SNPs, found {pair.n_snps} with those IDs")
    calls = pair.to_numpy()
    is_called = (calls >= 0).all(axis=1)
    cells = 3 * calls[is_called, 0] + calls[is_called, 1]
    n_samples = np.bincount(cells, minlength=9).reshape(3, 3)
    n_cases = np.bincount(cells, pair.status[is_called], 9).reshape(3, 3)
    risks, base_rate = n_cases / np.where(n_samples, n_samples, np.nan), pair.status.mean()
    is_shown = n_samples >= min_count
    # Shrink towards `base_rate` with 10 pseudo-samples, so that sparse cells are not emphasized.
    excess_risk = np.where(is_shown, (n_cases + 10 * base_rate) / (n_samples + 10) - base_rate, 0)
    color_limit = max(np.abs(excess_risk).max(), min(base_rate, 1 - base_rate) / 2)
    ax = drawing.prepare_axes(ax)
    ax.imshow(excess_risk, cmap="RdBu_r", vmin=-color_limit, vmax=color_limit)
    for (row, column), risk in np.ndenumerate(risks):
        text = f"{risk:.0%}\nof {n_samples[row, column]:,}"
        if not is_shown[row, column]:
            text = "nobody" if min_count == 1 else f"under {min_count}\nsamples"
        color = "white" if abs(excess_risk[row, column]) > 0.6 * color_limit else DARK
        ax.text(column, row, text, ha="center", va="center", color=color)
    for axis, snp in zip((ax.yaxis, ax.xaxis), pair.snps.to_dict("records"), strict=True):
        axis.set_ticks(range(3), drawing.format_genotypes(snp["a1"], snp["a2"]))
        axis.set_label_text(drawing.format_label(snp["id"]))
    ax.set_title(f"Share of cases ({base_rate:.0%} overall)", fontsize="medium")
    return ax
