"""Plots of samples: their ancestry, and the terms of one sample's score."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from snpcore.data.dosages import iter_dosage_arrays
from snpcore.data.harmonization import match_snps
from snpcore.data.study import Study
from snpcore.errors import SnpcoreError, format_examples
from snpcore.plot import drawing
from snpcore.plot.drawing import BLUE, DARK, GRAY, GREEN, ORANGE, SKY_BLUE
from snpcore.prediction.model import Model
from snpcore.prediction.scoring import swap_alleles
from snpcore.utils.arguments import check_argument_types, check_integer
from snpcore.utils.arrays import FloatArray
from snpcore.utils.logging import suppress_logging

_COLORS = [BLUE, ORANGE, GREEN, "#cc79a7", "#e69f00", SKY_BLUE, DARK]
_COLORS += ["#8c510a", "#6a3d9a", "#b2df8a"]
#: Groups are drawn in interleaved layers, so that the last group does not cover the others.
_LAYER_COUNT = 8
_MIN_CERTAIN_PROBABILITY = 0.995


def components(
    table: pd.DataFrame,
    by: Study | ArrayLike | None = None,
    *,
    x: str = "PC1",
    y: str = "PC2",
    ax: Axes | None = None,
) -> Axes:
    """Draw a scatter plot of two principal components (PCA), to show population structure.

    Parameters
    ----------
    table : DataFrame
        Table returned by `snpcore.principal_components`.
    by : Study or array_like, optional
        Study whose case-control status colors the points, or a label for each row of `table`,
        with at most 10 distinct values. Default: one color.
    x : str
        Column on the horizontal axis.
    y : str
        Column on the vertical axis.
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
    >>> ax = snpcore.plot.components(snpcore.principal_components(study, 2), by=study)
    >>> ax.get_legend_handles_labels()[1]
    ['Controls', 'Cases']
    """
    columns = getattr(table, "columns", ())
    if missing_columns := [name for name in (x, y) if name not in columns]:
        actual = format_examples(columns, 12) or type(table).__name__
        expected = format_examples(missing_columns)
        raise SnpcoreError(f"table: expected the columns {expected}, found {actual}")
    if isinstance(by, Study):
        samples = by.samples.drop_duplicates(["fid", "iid"])
        status = table[["fid", "iid"]].merge(samples, how="left")["status"]
        by = pd.Categorical(status.map({0: "Controls", 1: "Cases"}), ["Controls", "Cases"])
    labels: Any = [""] * len(table) if by is None else by
    groups = pd.Categorical(labels)
    if len(groups) != len(table) or len(groups.categories) > len(_COLORS):
        raise SnpcoreError(
            f"by: expected {len(table):,} labels of up to {len(_COLORS)} categories, "
            f"found {len(groups):,} of {len(groups.categories):,}"
        )
    ax, xs, ys = drawing.prepare_axes(ax), table[x].to_numpy(float), table[y].to_numpy(float)
    visible_indices = drawing.select_visible_points(xs, ys)
    size = float(np.clip(150 / np.sqrt(len(table)), 1.5, 5))
    names = [*drawing.format_labels(groups.categories), "Unknown"]
    for layer in range(_LAYER_COUNT):
        for code in range(-1, len(groups.categories)):
            if len(indices := visible_indices[groups.codes[visible_indices] == code]):
                subset, color = indices[layer::_LAYER_COUNT], GRAY if code < 0 else _COLORS[code]
                style = {"label": "" if layer else names[code], "rasterized": True}
                drawing.draw_points(ax, xs[subset], ys[subset], color, size, alpha=0.7, **style)
    ax.set(xlabel=drawing.format_label(x), ylabel=drawing.format_label(y))
    drawing.add_legend(ax)
    return ax


@check_argument_types
def contributions(
    model: Model, study: Study, sample: str | int, *, top: int = 12, ax: Axes | None = None
) -> Axes:
    """Plot the largest per-SNP contributions to one sample's polygenic score.

    Contributions are log-odds relative to the training mean. Covariates and the second expert of a
    "published" model are not shown. The plot reveals the sample's genotypes. An imputed genotype is
    labeled with its probability.

    Parameters
    ----------
    model : Model
        Model that scores the sample.
    study : Study
        Study that contains the sample.
    sample : str or int
        IID or index of the sample.
    top : int
        Number of SNPs to show. The remaining SNPs are summed in one bar.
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
    >>> ax = snpcore.plot.contributions(snpcore.fit(study), study, "sample1")
    >>> ax.get_xlabel().split()[0]
    'Log-odds'
    """
    check_integer("top", top, 1, 200)
    sample_study, ax = _select_sample(study, sample), drawing.prepare_axes(ax)
    if not len(model.snps):
        return drawing.draw_message(ax, "The model has no SNPs.")
    with suppress_logging():
        match = match_snps(model.snps, study)
    hit_rows = np.flatnonzero(match.indices >= 0)
    if not len(hit_rows):
        return drawing.draw_message(ax, "The model has no SNPs in this study.")
    matched_study = replace(sample_study, packed=study.packed.select(match.indices[hit_rows]))
    probabilities = swap_alleles(_load_probabilities(matched_study), match.is_swapped[hit_rows])
    weights = (model.experts[0].weights * match.usable_states)[hit_rows]
    terms = (probabilities * weights).sum(axis=1)
    order = np.argsort(-np.abs(terms), kind="stable")
    top_indices, other_indices = order[:top], order[top:]
    names, top_snps = [], model.snps.iloc[hit_rows[top_indices]]
    for snp, values in zip(top_snps.itertuples(), probabilities[top_indices], strict=True):
        genotype = [*drawing.format_genotypes(snp.a1, snp.a2), "no call"][values.argmax()]
        probability = f" ({values.max():.0%})" if values.max() < _MIN_CERTAIN_PROBABILITY else ""
        names.append(f"{drawing.format_label(snp.id)}  {genotype}{probability}")
    bar_lengths = terms[top_indices].tolist()
    colors = [ORANGE if length > 0 else BLUE for length in bar_lengths]
    if len(other_indices):
        names.append(f"{len(other_indices):,} more")
        bar_lengths.append(terms[other_indices].sum())
        colors.append(GRAY)
    ax.barh(range(len(names)), bar_lengths, color=colors)
    ax.axvline(0, color=DARK, linewidth=0.8)
    ax.set_yticks(range(len(names)), names)
    ax.set(ylim=(len(names) - 0.4, -0.6), xlabel=f"Log-odds (sum {terms.sum():+.2f})")
    return ax


def _load_probabilities(sample_study: Study) -> FloatArray:
    """Return the SNPs x (0, 1, 2 copies of a1, missing) probabilities of a study of one sample."""
    if not sample_study.has_dosages:
        # A missing call is -1, which selects the last row.
        return np.asarray(np.eye(4)[sample_study.to_numpy()[0]])
    blocks = iter_dosage_arrays(sample_study.packed, None, "Reading dosages")
    dosages, hets = np.vstack([x[:, :, sample_study.sample_indices[0]].copy() for _, x in blocks]).T
    columns = [1 - (dosages + hets) / 2, hets, (dosages - hets) / 2, np.isnan(dosages)]
    return np.asarray(np.nan_to_num(np.column_stack(columns)), np.float64)


def _select_sample(study: Study, sample: str | int) -> Study:
    subset = study.subset(study.samples["iid"] == sample if isinstance(sample, str) else sample)
    if subset.n_samples != 1:
        actual = f"{subset.n_samples} for {sample!r}"
        raise SnpcoreError(f"sample: expected one sample of {study.name}, found {actual}")
    return subset
