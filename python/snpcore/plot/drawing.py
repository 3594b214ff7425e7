"""Helpers shared by the plots: colors, axes, label escaping and fast scatter plots."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.typing import ColorType

from snpcore.utils.arrays import FloatArray, IntArray
from snpcore.utils.formatting import truncate_text

#: Okabe and Ito's colors, which remain distinguishable with color blindness.
BLUE, SKY_BLUE, ORANGE, GREEN = "#0072b2", "#56b4e9", "#d55e00", "#009e73"
DARK, GRAY, LIGHT_GRAY = "#222222", "#888888", "#d4d4d4"
#: Figure sizes in inches.
WIDE_SIZE, SQUARE_SIZE = (10.0, 3.4), (4.9, 4.2)
#: Style of a reference line, such as the null expectation or perfect calibration.
REFERENCE_LINE: dict[str, Any] = {"color": GRAY, "linewidth": 0.9, "linestyle": "--", "zorder": 1}

_MAX_LABEL_LENGTH, _MAX_ALLELE_LENGTH = 20, 4
#: Cell counts along x and y. A cell is smaller than a marker at any usual figure size.
_GRID_SHAPE = (2048, 512)


def prepare_axes(ax: Axes | None, size: tuple[float, float] = SQUARE_SIZE) -> Axes:
    """Return `ax`, or the axes of a new figure of `size` inches, with two spines hidden."""
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.figure(figsize=size, layout="constrained").add_subplot()
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def format_label(name: object, max_length: int = _MAX_LABEL_LENGTH) -> str:
    """Truncate `name` to `max_length` printable characters and escape matplotlib's mathtext."""
    text = "".join(char if char.isprintable() else "?" for char in str(name))
    return truncate_text(text, max_length).replace("$", r"\$")


def format_labels(names: Iterable[object]) -> list[str]:
    return [format_label(name) for name in names]


def format_genotypes(a1: object, a2: object) -> list[str]:
    """Return the labels of the genotypes with 0, 1 and 2 copies of `a1`."""
    allele1, allele2 = format_label(a1, _MAX_ALLELE_LENGTH), format_label(a2, _MAX_ALLELE_LENGTH)
    return [f"{allele2}/{allele2}", f"{allele1}/{allele2}", f"{allele1}/{allele1}"]


def draw_message(ax: Axes, message: str) -> Axes:
    """Draw a `message` that explains why the plot is empty."""
    ax.text(0.5, 0.5, message, ha="center", va="center", color=GRAY, transform=ax.transAxes)
    ax.set(xticks=[], yticks=[])
    return ax


def add_legend(ax: Axes) -> None:
    """Add a legend above the axes, because `loc="best"` is slow with many points."""
    if ax.get_legend_handles_labels()[0]:
        ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=3, frameon=False, borderaxespad=0)


def select_visible_points(x: FloatArray, y: FloatArray) -> IntArray:
    """Return the index of one finite point per grid cell. The others would be overplotted."""
    indices = np.flatnonzero(np.isfinite(x) & np.isfinite(y))
    if len(indices) <= 10_000:
        return indices
    cells = tuple(
        ((values - values.min()) * ((n_cells - 1) / (np.ptp(values) or 1))).astype(np.intp)
        for values, n_cells in zip((x[indices], y[indices]), _GRID_SHAPE, strict=True)
    )
    grid = np.full(_GRID_SHAPE, -1)
    grid[cells] = indices
    return np.asarray(grid[grid >= 0])


def draw_points(
    ax: Axes,
    x: FloatArray | IntArray,
    y: FloatArray | IntArray,
    color: ColorType,
    size: float = 3,
    **style: Any,
) -> None:
    """Draw a scatter plot. Large ones are rasterized, which keeps vector files small."""
    style = {"markeredgewidth": 0, "rasterized": len(x) > 200} | style
    ax.plot(x, y, linestyle="", marker="o", color=color, markersize=size, **style)
