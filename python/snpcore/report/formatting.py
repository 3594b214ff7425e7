"""Formatting of numbers and SNP names for the report."""

import math
from collections.abc import Mapping
from typing import Any

from snpcore.data.candidates import NO_ID
from snpcore.utils.formatting import truncate_text


def format_count(n: int, singular: str, plural: str = "") -> str:
    return f"{n:,} {singular if n == 1 else plural or singular + 's'}"


def format_interval(bounds: tuple[float, float]) -> str:
    return f"{bounds[0]:z.3f} to {bounds[1]:z.3f}"


def format_p_value(log10_p: float) -> str:
    """Format a p-value with two significant digits, from `log10_p` to avoid underflow."""
    if log10_p >= -3:
        return f"{10**log10_p:.2g}"
    exponent = math.floor(log10_p)
    mantissa, carry = f"{10 ** (log10_p - exponent):.1e}".split("e")
    return f"{mantissa}e{exponent + int(carry)}"


def format_snp(snp: Mapping[Any, Any]) -> str:
    """Return the SNP's ID, or chrom:pos if it has none."""
    return f"{snp['chrom']}:{snp['pos']}" if snp["id"] in NO_ID else truncate_text(snp["id"], 60)
