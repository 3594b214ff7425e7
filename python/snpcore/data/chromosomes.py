"""Normalizes chromosome names, and identifies autosomes."""

import re
from collections.abc import Sequence

HUMAN_AUTOSOMES = 22
#: An autosome count for an unknown species: no chromosome number then maps to X, Y or MT.
MAX_AUTOSOMES = 10_000
#: PLINK numbers these directly after the autosomes.
_NUMBERED_NAMES = ("X", "Y", "XY", "MT")
_NON_AUTOSOMES = frozenset((*_NUMBERED_NAMES, "Z", "W"))
_CHROMOSOME_PREFIX = re.compile(r"CHR(OM(OSOME)?)?[_ ]?")


def _list_accessions(template: str, first_number: int, autosomes: int) -> dict[str, str]:
    """Map an assembly's consecutive accessions to its autosomes, X and Y."""
    names = [*map(str, range(1, autosomes + 1)), "X", "Y"]
    return {template.format(number): name for number, name in enumerate(names, first_number)}


_NAME_BY_ALIAS = {
    **dict.fromkeys(("M", "MITO", "NC_012920", "NC_001807", "J01415", "NC_005089"), "MT"),
    **dict.fromkeys(("PAR", "PAR1", "PAR2"), "XY"),
    # The Oxford tools pad every name to two characters.
    **{"0X": "X", "0Y": "Y", "0M": "MT", "0XY": "XY", "0MT": "MT"},
    # RefSeq and GenBank for GRCh37 and GRCh38; RefSeq for T2T-CHM13 and for the mouse.
    **_list_accessions("NC_{:06}", 1, HUMAN_AUTOSOMES),
    **_list_accessions("CM{:06}", 663, HUMAN_AUTOSOMES),
    **_list_accessions("NC_{:06}", 60925, HUMAN_AUTOSOMES),
    **_list_accessions("NC_{:06}", 67, 19),
}


def normalize_name(name: str, autosomes: int = HUMAN_AUTOSOMES) -> str:
    """Return one spelling for `chr1`, `01` and `NC_000001.11`, or for `X`, `0X` and `23`."""
    name = name.upper()
    if prefix := _CHROMOSOME_PREFIX.match(name):
        name = name[prefix.end() :]
    if not _is_number(name):
        return _NAME_BY_ALIAS.get(name.partition(".")[0], name)
    offset = int(name) - autosomes
    return _NUMBERED_NAMES[offset - 1] if 1 <= offset <= 4 else str(int(name))


def get_parent(normalized_name: str) -> str:
    """Return the chromosome of a contig such as X_KI270880V1_ALT, or else the name's prefix."""
    return normalized_name.partition("_")[0]


def is_autosome(normalized_name: str) -> bool:
    """Return False for X, Y, XY, MT, Z, W and their contigs. Other scaffolds count as autosomes."""
    return get_parent(normalized_name) not in _NON_AUTOSOMES


def is_autosome_or_x(normalized_name: str) -> bool:
    """Also return True for X and its pseudoautosomal regions, which a scan tests by default."""
    return is_autosome(normalized_name) or normalized_name in ("X", "XY")


def count_autosomes(names: Sequence[str]) -> int:
    """Return 22, unless a number past the human codes shows that every number is an autosome."""
    numbers = [int(name) for name in map(normalize_name, names) if _is_number(name)]
    return max([HUMAN_AUTOSOMES, *numbers])


def _is_number(name: str) -> bool:
    """Return whether `name` is a chromosome number. More than four digits name a scaffold."""
    return name.isdecimal() and len(name) <= 4
