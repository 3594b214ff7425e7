"""Plots of the checks of samples in quality control."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from snpcore.errors import SnpcoreError
from snpcore.plot import drawing
from snpcore.plot.drawing import BLUE, GRAY, GREEN, ORANGE, REFERENCE_LINE, SKY_BLUE, SQUARE_SIZE
from snpcore.quality.ancestry_outliers import MINOR_ALLELES, compute_minor_allele_z
from snpcore.quality.duplicates import MIN_DUPLICATE_KINSHIP
from snpcore.quality.reasons import STATUS_CONFLICT
from snpcore.quality.result import QcResult
from snpcore.structure.sex import FEMALE, MALE, mask_contradictions
from snpcore.utils.arguments import check_argument_types
from snpcore.utils.arrays import BoolArray, FloatArray


@check_argument_types
def sex_check(result: QcResult, *, ax: Axes | None = None) -> Axes:
    """Draw the heterozygosity of chromosome X by recorded sex, to show sample swaps.

    Parameters
    ----------
    result : QcResult
        Result of `snpcore.qc`.
    ax : matplotlib.axes.Axes, optional
        Axes to draw on. Default: those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that hold the plot.

    Examples
    --------
    >>> import snpcore
    >>> ax = snpcore.plot.sex_check(snpcore.qc(snpcore.simulate(50, 50, 1000, ld=0)))
    >>> ax.texts[0].get_text()
    'X has too few SNPs to show sex.'
    """
    table, ax = result.sex, drawing.prepare_axes(ax)
    if table.empty:
        return drawing.draw_message(ax, "X has too few SNPs to show sex.")
    sex, inferred_sex = table["sex"].to_numpy(), table["inferred_sex"].to_numpy()
    is_mismatch = mask_contradictions(sex, inferred_sex)
    offsets = np.random.default_rng(0).uniform(-0.3, 0.3, len(sex))
    groups = {
        "Male": (BLUE, (inferred_sex == MALE) & ~is_mismatch),
        "Female": (GREEN, (inferred_sex == FEMALE) & ~is_mismatch),
        "Unclear": (GRAY, inferred_sex == 0),
        "Mismatch": (ORANGE, is_mismatch),
    }
    _draw_groups(ax, (sex - 1) % 3 + offsets, table["x_heterozygosity"].to_numpy(), groups)
    names = ["Male", "Female", "Unknown"][: 2 + int((sex == 0).any())]
    ax.set_xticks(range(len(names)), names)
    ax.set(xlabel="Recorded sex", ylabel="X heterozygosity, observed / expected")
    return ax


@check_argument_types
def heterozygosity(result: QcResult, *, ax: Axes | None = None) -> Axes:
    """Draw each sample's excess heterozygosity against its call rate, to show contamination.

    Parameters
    ----------
    result : QcResult
        Result of `snpcore.qc`.
    ax : matplotlib.axes.Axes, optional
        Axes to draw on. Default: those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that hold the plot.

    Examples
    --------
    >>> import snpcore
    >>> ax = snpcore.plot.heterozygosity(snpcore.qc(snpcore.simulate(50, 50, 1000, ld=0)))
    >>> ax.get_xlabel()
    'Call rate'
    """
    table, ax = result.heterozygosity, drawing.prepare_axes(ax)
    if table.empty:
        return drawing.draw_message(ax, "Heterozygosity was not checked.")
    is_removed = (table["reason"] == "heterozygosity").to_numpy()
    groups = {"Passed": (BLUE, ~is_removed), "Removed": (ORANGE, is_removed)}
    call_rates = result.samples["call_rate"][table.index].to_numpy()
    _draw_groups(ax, call_rates, 100 * table["excess"].to_numpy(), groups)
    ax.axhline(100 * table["limit"].median(), **REFERENCE_LINE)
    ax.locator_params(axis="x", nbins=4)
    ax.set(xlabel="Call rate", ylabel="Excess heterozygosity for ancestry (%)")
    return ax


@check_argument_types
def relatedness(result: QcResult, *, ax: Axes | None = None) -> Axes:
    """Draw the kinship of close pairs against their opposite homozygotes, to show duplicates.

    Parameters
    ----------
    result : QcResult
        Result of `snpcore.qc`.
    ax : matplotlib.axes.Axes, optional
        Axes to draw on. Default: those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that hold the plot.

    Examples
    --------
    >>> import snpcore
    >>> ax = snpcore.plot.relatedness(snpcore.qc(snpcore.simulate(50, 50, 1000, ld=0)))
    >>> ax.texts[0].get_text()
    'No duplicates or close relatives were found.'
    """
    relatives, duplicates, ax = result.relatives, result.duplicates, drawing.prepare_axes(ax)
    tables = relatives[relatives["n_snps"] > 0], duplicates
    ibs0, kinship = (
        np.concatenate([table[name] for table in tables]) for name in ("ibs0", "kinship")
    )
    if not len(kinship):
        return drawing.draw_message(ax, "No duplicates or close relatives were found.")
    has_conflict = duplicates["reason1"] == STATUS_CONFLICT
    kinds = np.append(np.zeros(len(tables[0])), 1 + has_conflict)
    groups = {
        "Relatives": (BLUE, kinds == 0),
        "Duplicates": (SKY_BLUE, kinds == 1),
        "Conflicting status": (ORANGE, kinds == 2),
    }
    _draw_groups(ax, ibs0, kinship, groups)
    ax.axhline(MIN_DUPLICATE_KINSHIP, **REFERENCE_LINE)
    ax.set(xlabel="Fraction of opposite homozygotes (IBS0)", ylabel="Kinship")
    x_limit = max(1.05 * ibs0.max(), 0.04)
    ax.set(xlim=(-0.04 * x_limit, x_limit), ylim=(0.15, 0.53))
    ax.locator_params(axis="x", nbins=5)
    return ax


@check_argument_types
def ancestry_outliers(result: QcResult, *, ax: Axes | None = None) -> Axes:
    """Draw two principal components of the samples that passed, and mark the ancestry outliers.

    If the outliers form no component, the vertical axis is the excess of minor alleles.

    Parameters
    ----------
    result : QcResult
        Result of `snpcore.qc`.
    ax : matplotlib.axes.Axes, optional
        Axes to draw on. Default: those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that hold the plot.

    Examples
    --------
    >>> import snpcore
    >>> ax = snpcore.plot.ancestry_outliers(snpcore.qc(snpcore.simulate(50, 50, 1000, ld=0)))
    >>> ax.get_xlabel()
    'PC1'
    """
    table, outliers, ax = result.components, result.ancestry_outliers, drawing.prepare_axes(ax)
    # The second axis is the one on which most outliers lie.
    y_name = next(iter(outliers["component"][outliers["component"] != "PC1"].mode()), "PC2")
    try:
        top_table = table if "PC2" in table else result.structure.compute_components(2)
    except SnpcoreError:
        return drawing.draw_message(ax, "There are too few SNPs for two components.")
    x = (table if "PC1" in table else top_table)["PC1"].to_numpy()
    if y_name == MINOR_ALLELES:
        y, y_name = compute_minor_allele_z(result.structure), "Excess of minor alleles (SDs)"
    else:
        y = top_table[y_name].to_numpy()
    is_outlier = table.index.isin(outliers.index)
    _draw_groups(ax, x, y, {"Samples": (BLUE, ~is_outlier), "Outliers, kept": (ORANGE, is_outlier)})
    ax.set(xlabel="PC1", ylabel=y_name)
    return ax


def draw_overview(result: QcResult) -> Figure:
    """Draw the four checks in one figure."""
    figure = Figure((2 * SQUARE_SIZE[0], 2 * SQUARE_SIZE[1]), layout="constrained")
    for index, draw_plot in enumerate([sex_check, heterozygosity, relatedness, ancestry_outliers]):
        draw_plot(result, ax=figure.add_subplot(2, 2, index + 1))
    return figure


def _draw_groups(
    ax: Axes, x: FloatArray, y: FloatArray, groups: dict[str, tuple[str, BoolArray]]
) -> None:
    """Draw each group of (color, mask) that has points, with their number in the legend."""
    size = float(np.clip(150 / np.sqrt(len(x)), 2, 5))
    for name, (color, mask) in groups.items():
        if mask.any():
            indices = np.flatnonzero(mask)[drawing.select_visible_points(x[mask], y[mask])]
            # A raster holds no sample's exact values.
            style: dict[str, Any] = {
                "label": f"{name} ({mask.sum():,})",
                "rasterized": True,
                "alpha": 0.75,
            }
            drawing.draw_points(
                ax, x[indices], y[indices], color, 5 if color == ORANGE else size, **style
            )
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, frameon=False, borderaxespad=0)
