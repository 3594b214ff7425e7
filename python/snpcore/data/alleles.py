"""Whether two listings of a SNP's alleles agree, and in which order and on which strand."""

from dataclasses import dataclass

import numpy as np

from snpcore.utils.arrays import BoolArray, IntArray, StrArray

NA_CODE = 0
#: In this order, a base's code and its complement's sum to 5.
_BASES = ("A", "C", "G", "T")
_UNKNOWN_ALLELES = ("0", ".", "", "N", "<*>", "<NON_REF>")


def encode_alleles(*columns: StrArray) -> list[IntArray]:
    """Return a code for each allele, the same in every column and in any letter case."""
    codes = dict.fromkeys(_UNKNOWN_ALLELES, NA_CODE) | {base: i for i, base in enumerate(_BASES, 1)}
    names = {name for column in columns for name in column}
    code_by_name = {name: codes.setdefault(str(name).upper(), len(codes)) for name in names}
    return [np.fromiter(map(code_by_name.get, column), np.int64, len(column)) for column in columns]


def is_snv(pairs: IntArray) -> BoolArray:
    """Return whether both codes of each pair are single bases."""
    return np.asarray(_is_base(pairs).all(axis=1))


def is_palindromic(pairs: IntArray) -> BoolArray:
    """Return whether each pair is A/T or C/G, which read the same on both strands."""
    return np.asarray(is_snv(pairs) & (pairs.sum(axis=1) == 5))


def is_reversible_indel(a1: StrArray, a2: StrArray) -> BoolArray:
    """Return whether one allele extends the other: an insertion, or if swapped, a deletion."""
    pairs = (sorted((str(x).upper(), str(y).upper()), key=len) for x, y in zip(a1, a2, strict=True))
    is_extension = (len(x) < len(y) and (y.startswith(x) or y.endswith(x)) for x, y in pairs)
    return np.fromiter(is_extension, bool)


@dataclass(frozen=True)
class AlleleAgreement:
    """The result of comparing each query's alleles with its target's."""

    is_compatible: BoolArray
    is_swapped: BoolArray
    is_flipped: BoolArray
    #: Whether one side leaves an allele unknown.
    is_partial: BoolArray


def compare_alleles(query: IntArray, target: IntArray) -> AlleleAgreement:
    """Compare rows of (a1, a2) codes, first as given and then on the opposite strand."""
    is_partial = ((query == NA_CODE) | (target == NA_CODE)).any(axis=1)
    is_same, is_swapped = _is_compatible(query, target), _is_compatible(query, target[:, ::-1])
    # With one allele unknown, the other's complement may simply be the SNP's second allele.
    complement = np.where(_is_base(target), 5 - target, target)
    flip_matches = _is_compatible(query, complement), _is_compatible(query, complement[:, ::-1])
    is_flipped = ~(is_same | is_swapped) & is_snv(query) & (flip_matches[0] | flip_matches[1])
    is_compatible = is_same | is_swapped | is_flipped
    is_swapped = np.where(is_flipped, flip_matches[1], is_swapped & ~is_same)
    return AlleleAgreement(is_compatible, is_swapped, is_flipped, is_partial)


def _is_base(codes: IntArray) -> BoolArray:
    return (codes >= 1) & (codes <= len(_BASES))


def _is_compatible(query: IntArray, target: IntArray) -> BoolArray:
    """Return whether the unknown alleles can be filled in so that both sides list the same two."""
    is_match = ((query == target) | (query == NA_CODE) | (target == NA_CODE)).all(axis=1)
    codes = np.where(query == NA_CODE, target, query)
    # The two alleles of the merged pair must differ, unless both are unknown.
    return np.asarray(is_match & ((codes[:, 0] != codes[:, 1]) | (codes[:, 0] == NA_CODE)))
