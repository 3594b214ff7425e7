"""Plots of results. Each function draws on `ax`, or on a new figure, and returns the axes."""

from snpcore.plot.genome import conditional_manhattan, manhattan, probabilities, qq
from snpcore.plot.performance import (
    calibration,
    cross_validation,
    forward_curve,
    permutation_null,
    roc,
)
from snpcore.plot.quality import ancestry_outliers, heterozygosity, relatedness, sex_check
from snpcore.plot.samples import components, contributions
from snpcore.plot.snps import ld_heatmap, pair_risk, stability

__all__ = [
    "ancestry_outliers",
    "calibration",
    "components",
    "conditional_manhattan",
    "contributions",
    "cross_validation",
    "forward_curve",
    "heterozygosity",
    "ld_heatmap",
    "manhattan",
    "pair_risk",
    "permutation_null",
    "probabilities",
    "qq",
    "relatedness",
    "roc",
    "sex_check",
    "stability",
]
