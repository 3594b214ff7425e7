"""Estimates that a minority of outliers cannot distort."""

import numpy as np

from snpcore.utils.arrays import FloatArray

#: The SD of a normal distribution, in median absolute deviations.
_MAD_SCALE = 1.4826
#: The distance from its median to its upper quartile, in SDs.
_QUARTILE_Z = 0.6745


def estimate_robust_sd(values: FloatArray) -> float:
    """Estimate the SD from the median absolute deviation. It is 0 if there are no `values`."""
    return float(_MAD_SCALE * np.median(np.abs(values - np.median(values)))) if len(values) else 0.0


def estimate_upper_sd(values: FloatArray) -> float:
    """Estimate the SD from the median and the upper quartile, so that the lower tail is ignored."""
    return float(np.diff(np.quantile(values, [0.5, 0.75]))[0] / _QUARTILE_Z)
