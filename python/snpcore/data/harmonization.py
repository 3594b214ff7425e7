"""Finds SNPs, such as a model's, in a study: by ID and position, with the alleles checked."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from snpcore import _core
from snpcore.data.candidates import BY_ID, find_candidates
from snpcore.data.reference_blocks import find_covering_blocks
from snpcore.data.study import Study
from snpcore.data.variants import VARIANT_COLUMNS
from snpcore.errors import SnpcoreError, format_examples
from snpcore.utils.arrays import BoolArray, IntArray
from snpcore.utils.logging import log
from snpcore.utils.runner import Runner

if TYPE_CHECKING:
    import pandas as pd

_KEY_NAMES = ("ID and position", "ID", "position")
#: The description of each value of the column `fate`. Only the first five are usable.
_OUTCOMES = {
    "same": "with the same alleles",
    "swapped": "with swapped alleles",
    "flipped": "on the opposite strand",
    "flipped and swapped": "on the opposite strand with swapped alleles",
    "reference block": "in a gVCF's blocks of reference calls",
    "reference unknown": "in a gVCF's blocks, where the model's reference allele is ambiguous",
    "absent": "absent",
    "alleles differ": "with other alleles",
    "other indel": "where an insertion may be a deletion",
    "strand unknown": "A/T or C/G in a cohort with strand flips",
    "chance match": "found only by an ID or position that is unreliable for the other SNPs",
    "ambiguous": "with several equally good matches",
}
#: With fewer strand flips inferred from one allele each, all could be third alleles.
_MIN_PARTIAL_FLIPS = 3
#: Fewer SNPs could all list the reference allele in the same column by chance.
_MIN_ORDERED_SNPS = 5


class MatchError(SnpcoreError):
    """Too few of a model's SNPs match a study unambiguously. `Model.match` gives the reasons."""


@dataclass(frozen=True, eq=False)
class SnpMatch:
    """The index and allele order of each query SNP in the study."""

    #: The SNP's index for `Study.packed.select` and `Study.get_snps`, or -1 if absent or unusable.
    indices: IntArray
    #: Whether the study's a1 is the query's a2.
    is_swapped: BoolArray
    #: Query SNPs x (0, 1, 2 copies of a1, missing): whether a call in that state counts.
    usable_states: BoolArray
    #: A row for each query SNP with the outcome of its match in the column `fate`.
    table: "pd.DataFrame"


def match_snps(
    query: "pd.DataFrame", study: Study, *, strict: bool = True, check_strand: bool = False
) -> SnpMatch:
    """Match a table of chrom, pos, id, a1 and a2, which may list a SNP twice.

    A SNP that matches several of the study's with different calls is excluded, or raises
    `MatchError` if `strict`. `check_strand` rejects a study whose strand or indels are ambiguous.
    """
    query = query[VARIANT_COLUMNS].reset_index(drop=True)
    pairs, target = find_candidates(query, study)
    hits = _select_best_matches(pairs, study)
    is_usable = hits["is_compatible"] & hits["is_reliable"] & ~hits["is_tied"]
    is_usable &= ~hits["is_other_indel"]
    # Flips are detected from the listed alleles alone, so that no sample's calls affect another's.
    lacks_strand = hits["is_palindromic"] & bool((is_usable & hits["is_flipped"]).any())
    conditions = {
        "chance match": ~hits["is_reliable"],
        "alleles differ": ~hits["is_compatible"],
        "other indel": hits["is_other_indel"],
        "ambiguous": hits["is_tied"],
        "strand unknown": lacks_strand,
    }
    outcome_codes = hits["is_swapped"] + 2 * hits["is_flipped"].astype(int)
    used_outcomes = np.array(list(_OUTCOMES))[outcome_codes]
    hits["fate"] = np.select(list(conditions.values()), list(conditions), used_outcomes)
    hits["used"] = is_usable & ~lacks_strand
    is_homozygote_usable = (hits["shared_state"] >= 0) & hits["is_reliable"] & ~lacks_strand
    score_hits = hits[hits["used"] | is_homozygote_usable]
    indices, is_swapped = np.full(len(query), -1), np.zeros(len(query), dtype=bool)
    indices[score_hits["query_index"]] = score_hits["snp_index"]
    is_swapped[score_hits["query_index"]] = score_hits["is_swapped"]
    usable_states, states = np.zeros((len(query), 4), bool), score_hits[["shared_state"]].to_numpy()
    usable_states[score_hits["query_index"]] = (states < 0) | (states == np.arange(4))
    usable_states[score_hits["query_index"], 3] = True
    table = _build_table(query, target, hits)
    blocks = find_covering_blocks(query, study)
    if (is_in_block := (blocks >= 0) & (table["fate"] == "absent").to_numpy()).any():
        is_a1_reference = _infer_reference_allele(hits)
        if is_a1_reference is None:
            table.loc[is_in_block, "fate"] = "reference unknown"
        else:
            indices[is_in_block], is_swapped[is_in_block] = blocks[is_in_block], is_a1_reference
            usable_states[is_in_block] = True
            table.loc[is_in_block, ["used", "fate"]] = True, "reference block"
    if strict and len(ids := table["id"][table["fate"] == "ambiguous"]):
        raise MatchError(
            f"{study.name}: expected one SNP to match each of the model's, found several with "
            f"different calls for {format_examples(ids.unique())}, which are indistinguishable. "
            "Remove the duplicates, or drop them with exclude= (--exclude)"
        )
    if check_strand:
        _check_strand_evidence(hits, target, study)
        _check_indel_order(table, study)
    _log_match_summary(study, table.drop_duplicates(VARIANT_COLUMNS))
    return SnpMatch(indices, is_swapped, usable_states, table)


def _infer_reference_allele(hits: "pd.DataFrame") -> bool | None:
    """Return whether the query's a1 is the reference allele, or None unless that is consistent.

    A gVCF's block does not name the alleles of its positions, so only the other SNPs can tell.
    """
    orders = hits["is_swapped"][hits["used"] & (hits["key"] != BY_ID)]
    return (
        bool(orders.iloc[0]) if len(orders) >= _MIN_ORDERED_SNPS and orders.nunique() == 1 else None
    )


def _check_strand_evidence(hits: "pd.DataFrame", target: "pd.DataFrame", study: Study) -> None:
    """Reject a study in which a sample's score would depend on the other samples.

    A file of few samples, or one whose calls supply its alleles, shows a strand flip only through
    the calls of the samples that it contains.
    """
    flips = hits[hits["used"] & hits["is_flipped"]].drop_duplicates("snp_index")
    if flips.empty:
        return
    names = format_examples(target["id"].iloc[flips["target_index"]])
    hint = "Drop them with exclude= (--exclude), or score a .bed that lists both alleles"
    is_informative = hits["is_snv"] & ~hits["is_palindromic"] & hits["is_reliable"]
    is_direct = is_informative & hits["used"] & hits["has_allele"] & ~hits["is_flipped"]
    is_study_flipped = len(flips) >= _MIN_PARTIAL_FLIPS and not is_direct.any()
    if flips["is_partial"].all() and not is_study_flipped:
        raise MatchError(
            f"{study.name}: expected the model's alleles at {names}, found only the complement of "
            f"one, which is ambiguous: it may be a strand flip or a third allele. {hint}"
        )
    if study.allele_source != "calls":
        return
    has_third_allele = ~hits["is_compatible"] | (hits["snp_index"] >= study.n_snps)
    if len(bad_hits := hits[is_informative & has_third_allele]):
        raise MatchError(
            f"{study.name}: expected the model's alleles on either strand at "
            f"{format_examples(target['id'].iloc[bad_hits['target_index']])}, found others, which "
            f"is ambiguous in a cohort with strand flips. {hint}"
        )
    # In a file of its own, a sample with no call at any flipped SNP would be scored on the A/T
    # and C/G SNPs.
    palindromes = hits[hits["is_palindromic"] & hits["is_reliable"]]
    flip_counts, palindrome_counts = _count_calls(study, flips), _count_calls(study, palindromes)
    if count := np.count_nonzero((flip_counts == 0) & (palindrome_counts > 0)):
        raise MatchError(
            f"{study.name}: expected one strand, found strand flips at {names}, where {count:,} "
            f"samples have no call, so the strand of their A/T and C/G SNPs is ambiguous. {hint}"
        )


def _check_indel_order(table: "pd.DataFrame", study: Study) -> None:
    """Raise if an indel is unusable due to an allele order that depends on the file's samples."""
    ids = table["cohort_id"][table["fate"] == "other indel"]
    if study.allele_source == "calls" and len(ids):
        raise MatchError(
            f"{study.name}: expected the model's allele order at {format_examples(ids.unique())}, "
            "found the reverse, which is ambiguous: an insertion may be the deletion at its "
            "position. Drop them with exclude= (--exclude), or score a VCF"
        )


def _count_calls(study: Study, pairs: "pd.DataFrame") -> IntArray:
    rows, weights = study.packed.select(pairs["snp_index"].to_numpy()), np.zeros((len(pairs), 4))
    return _core.genotype.sum_weights(Runner(), rows, weights)[1][study.sample_indices]


def _select_best_matches(pairs: "pd.DataFrame", study: Study) -> "pd.DataFrame":
    """Return the best pair of each query SNP, and whether an equally good one has other calls."""
    rank = 256 * ~pairs["is_reliable"] + 128 * ~pairs["is_compatible"]
    rank += 64 * pairs["is_other_indel"] + 16 * pairs["key"] + 8 * pairs["is_flipped"]
    rank += 4 * pairs["is_partial"] + 2 * (pairs["shared_state"] < 0) + pairs["is_reversed_indel"]
    pairs = pairs[rank == rank.groupby(pairs["query_index"]).transform("min")]
    is_usable = pairs["is_compatible"] & pairs["is_reliable"] & ~pairs["is_other_indel"]
    tied_pairs = pairs[pairs["query_index"].duplicated(keep=False) & is_usable]
    tied_indices = []
    for query_index, group in tied_pairs.groupby("query_index").indices.items():
        rows = study.packed.select(tied_pairs["snp_index"].to_numpy()[group])
        calls = _core.genotype.unpack_calls(Runner(1), rows, study.sample_indices)
        is_swapped = tied_pairs["is_swapped"].to_numpy()[group, None]
        calls = np.where(is_swapped & (calls >= 0), 2 - calls, calls)
        if (calls != calls[0]).any():
            tied_indices.append(query_index)
    hits = pairs.drop_duplicates("query_index")
    return hits.assign(is_tied=hits["query_index"].isin(tied_indices))


def _build_table(
    query: "pd.DataFrame", target: "pd.DataFrame", hits: "pd.DataFrame"
) -> "pd.DataFrame":
    hits = hits.set_index("query_index")
    target_rows = target.iloc[hits["target_index"]].set_axis(hits.index).astype({"pos": "Int64"})
    key_names = hits["key"].map(dict(enumerate(_KEY_NAMES)))
    table = query.assign(
        used=hits["used"].reindex(query.index, fill_value=False),
        fate=hits["fate"].reindex(query.index, fill_value="absent"),
        matched_by=key_names.reindex(query.index, fill_value=""),
        one_allele=(hits["is_partial"] & hits["used"]).reindex(query.index, fill_value=False),
    )
    return table.join(target_rows.add_prefix("cohort_"))


def _log_match_summary(study: Study, table: "pd.DataFrame") -> None:
    matches, counts = table[table["used"]], table["fate"].value_counts()
    summary = ", ".join(f"{counts[x]:,} {text}" for x, text in _OUTCOMES.items() if x in counts)
    message = f"{study.name}: {len(matches):,} of {len(table):,} SNPs matched ({summary})."
    # SNPs that have only one key, as in arrays, need no warning.
    is_moved = (matches["matched_by"] == "ID") & (matches["pos"] > 0) & (matches["cohort_pos"] > 0)
    is_renamed = (matches["matched_by"] == "position") & (matches["id"] != matches["cohort_id"])
    for count, description in (
        (is_moved.sum(), "matched by ID at other positions, as on another genome build"),
        (is_renamed.sum(), "matched by position under other IDs"),
        (matches["one_allele"].sum(), "matched with an allele unknown"),
    ):
        message += f" {count:,} {description}." if count else ""
    is_exact = len(matches) == len(table) and not (is_moved.any() or is_renamed.any())
    if len(table):
        (log.info if is_exact else log.warning)(message)
