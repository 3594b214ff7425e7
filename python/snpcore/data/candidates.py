"""Pairs each query SNP with the study's SNPs that share its ID or position, and compares them."""

import re
from typing import TYPE_CHECKING, Any

import numpy as np

from snpcore import _core
from snpcore.data import alleles
from snpcore.data.chromosomes import normalize_name
from snpcore.data.study import Study
from snpcore.utils.arrays import BoolArray, IntArray
from snpcore.utils.runner import Runner

if TYPE_CHECKING:
    import pandas as pd

NO_ID = (".", "", "NA")
#: The values of the column `key`, best first.
BY_BOTH, BY_ID, BY_POSITION = range(3)
#: An ID or a position that more SNPs than this share is not used as a key.
_MAX_SNPS_PER_KEY = 64


def find_candidates(query: "pd.DataFrame", study: Study) -> tuple["pd.DataFrame", "pd.DataFrame"]:
    """Return a row for each pair of SNPs, and the table of the study's SNPs among them.

    `query_index` and `target_index` index the two tables, and `snp_index` the study.
    """
    ids, positions = set(query["id"].tolist()) - set(NO_ID), query["pos"][query["pos"] > 0].tolist()
    indices = study.snp_table.find_indices(study.rows_with_multiallelic, ids, positions)
    target = study.get_snps(indices)
    # Of a VCF's list of IDs, such as rs1;rs2, use one that the query has.
    lists = target["id"][target["id"].str.contains(";") & ~target["id"].isin(ids)]
    target.loc[lists.index, "id"] = [min(ids.intersection(x.split(";")), default=x) for x in lists]
    pairs = _join_keys(query, target, study.n_autosomes)
    pairs["snp_index"] = indices[pairs["target_index"]].astype(np.int64)
    pairs = _compare_alleles(pairs, query, target, study)
    pairs["is_reliable"] = _flag_reliable_keys(pairs, len(query))
    pairs["is_reversed_indel"], pairs["is_other_indel"] = _flag_indels(pairs, query, study)
    return pairs, target


def _join_keys(query: "pd.DataFrame", target: "pd.DataFrame", autosomes: int) -> "pd.DataFrame":
    import pandas as pd

    variants = pd.concat([query, target], ignore_index=True)
    name_codes, names = pd.factorize(variants["chrom"].astype(str))
    # Files differ on whether the pseudoautosomal regions belong to X.
    chrom_names = pd.Index([normalize_name(x, autosomes).replace("XY", "X") for x in names])
    chrom = pd.factorize(chrom_names)[0][name_codes]
    pos, pos_values = pd.factorize(variants["pos"])
    has_position = (variants["pos"].to_numpy() > 0) & ~chrom_names.isin(("0", "."))[name_codes]
    site_key = np.where(has_position, chrom * len(pos_values) + pos, -1)
    id_key = np.where(variants["id"].isin(NO_ID), -1, pd.factorize(variants["id"])[0])
    joint_key = pd.factorize(site_key)[0] * len(variants) + id_key
    joint_key = np.where((id_key < 0) | (site_key < 0), -1, joint_key)

    def match_keys(keys: IntArray) -> IntArray:
        query_keys, target_keys = keys[: len(query)], keys[len(query) :]
        order = np.argsort(target_keys, kind="stable")
        start, end = (np.searchsorted(target_keys[order], query_keys, x) for x in ("left", "right"))
        counts = np.where((query_keys < 0) | (end - start > _MAX_SNPS_PER_KEY), 0, end - start)
        offsets = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
        targets = order[np.repeat(start, counts) + offsets]
        return np.asarray(np.repeat(np.arange(len(query)), counts) * len(target) + targets)

    codes = np.sort(pd.unique(np.concatenate([*map(match_keys, (id_key, site_key, joint_key))])))
    query_index, target_index = np.divmod(codes, max(len(target), 1))
    target_row = target_index + len(query)
    same_id = (id_key[query_index] == id_key[target_row]) & (id_key[query_index] >= 0)
    same_site = (site_key[query_index] == site_key[target_row]) & has_position[query_index]
    return pd.DataFrame(
        {
            "query_index": query_index,
            "target_index": target_index,
            "key": np.select([same_id & same_site, same_id], [BY_BOTH, BY_ID], BY_POSITION),
            "is_moved": ~same_site & has_position[query_index] & has_position[target_row],
        }
    )


def _compare_alleles(
    pairs: "pd.DataFrame", query: "pd.DataFrame", target: "pd.DataFrame", study: Study
) -> "pd.DataFrame":
    columns = (table[name].to_numpy(object) for table in (query, target) for name in ("a1", "a2"))
    codes = alleles.encode_alleles(*columns)
    query_codes = np.column_stack(codes[:2])[pairs["query_index"]]
    target_codes = np.column_stack(codes[2:])[pairs["target_index"]]
    is_identical = (query_codes == target_codes).all(axis=1)
    # Two equal or unknown alleles do not define an order, so it is inferred from the calls.
    unordered_rows = np.flatnonzero((target_codes[:, 0] == target_codes[:, 1]) & ~is_identical)
    labels = np.zeros(study.packed.n_samples, dtype=np.int8)
    rows = study.packed.select(pairs["snp_index"].to_numpy()[unordered_rows])
    is_observed = _core.genotype.count_genotypes(Runner(), rows, labels)[:, :, 0] > 0
    has_a1, has_a2 = is_observed[:, 1] | is_observed[:, 2], is_observed[:, 0] | is_observed[:, 1]
    is_unnamed = target_codes[unordered_rows, 0] == alleles.NA_CODE
    is_undecidable = np.zeros(len(pairs), dtype=bool)
    is_undecidable[unordered_rows] = np.where(is_unnamed, has_a1 | has_a2, has_a1 & has_a2)
    target_codes[unordered_rows, has_a1.astype(int)] = alleles.NA_CODE
    query_codes[(query_codes[:, 0] == query_codes[:, 1]) & ~is_identical, 0] = alleles.NA_CODE

    agreement = alleles.compare_alleles(query_codes, target_codes)
    is_compatible = is_identical | (agreement.is_compatible & ~is_undecidable)
    is_flipped = agreement.is_flipped & ~is_identical
    # Among three or four alleles, some pair is often the complement of the query's.
    is_multiallelic = pairs["snp_index"].to_numpy() >= study.n_snps
    if not (is_compatible & is_flipped & ~is_multiallelic).any():
        is_compatible &= ~(is_flipped & is_multiallelic)
    is_palindromic = alleles.is_palindromic(query_codes)
    is_partial = agreement.is_partial & ~is_identical
    # Where the calls supply the alleles, a homozygote for a shared allele is still usable:
    # it would match in a file of that sample alone.
    is_shared = (query_codes[:, :, None] == target_codes[:, None]) & ~is_partial[:, None, None]
    has_third_allele = is_shared.any(axis=(1, 2)) & ~is_compatible
    has_third_allele &= study.allele_source == "calls"
    is_cross_match = is_shared[:, 0, 1] | is_shared[:, 1, 0]
    return pairs.assign(
        is_compatible=is_compatible,
        is_swapped=np.where(has_third_allele, is_cross_match, agreement.is_swapped & ~is_identical),
        is_flipped=is_flipped & ~has_third_allele,
        is_partial=is_partial,
        is_palindromic=is_palindromic | (alleles.is_palindromic(target_codes) & ~has_third_allele),
        has_allele=(target_codes != alleles.NA_CODE).any(axis=1),
        is_snv=alleles.is_snv(query_codes),
        # The model's state for that homozygote, in copies of its a1.
        shared_state=np.where(has_third_allele, 2 * is_shared[:, 0].any(axis=1), -1),
    )


def _flag_reliable_keys(pairs: "pd.DataFrame", query_count: int) -> BoolArray:
    """Return whether each pair's key is reliable. Positions of two builds match only at random."""
    key, is_compatible = pairs["key"].to_numpy(), pairs["is_compatible"].to_numpy()

    def mask_queries(is_selected: Any) -> BoolArray:
        return np.bincount(pairs["query_index"][is_selected], minlength=query_count) > 0

    is_exact = is_compatible & (key == BY_BOTH)
    has_exact = mask_queries(is_exact)
    has_moved = mask_queries(is_compatible & pairs["is_moved"]) & ~has_exact
    single_keys = BY_ID, BY_POSITION
    support = {x: mask_queries(is_compatible & (key == x)) & ~has_exact for x in single_keys}
    # A SNP that one query matches by both keys cannot match another query by one key.
    is_matched = pairs["target_index"].isin(pairs["target_index"][is_exact]).to_numpy()
    is_reliable = (key == BY_BOTH) | ~is_matched
    if has_moved.sum() > has_exact.sum():
        # IDs and positions disagree. Use the secondary key only if it matches 80% of the rest.
        primary_key, secondary_key = sorted(support, key=lambda x: -support[x].sum())
        is_remaining = ~has_exact & ~support[primary_key]
        is_valid = (support[secondary_key] & is_remaining).sum() >= max(5, 0.8 * is_remaining.sum())
        is_reliable &= (key != secondary_key) | (is_valid & is_remaining[pairs["query_index"]])
    elif not has_exact.any():
        min_support = 0.7 * mask_queries(key == BY_POSITION).sum() - 2
        is_reliable &= (key != BY_POSITION) | (support[BY_POSITION].sum() >= min_support)
    return np.asarray(is_reliable)


def _flag_indels(
    pairs: "pd.DataFrame", query: "pd.DataFrame", study: Study
) -> tuple[BoolArray, BoolArray]:
    """Flag indels in the unexpected order, and those of them that may be another variant.

    An insertion and the deletion at its position list the same two alleles. If the SNVs are all
    in the query's order, or all swapped, an indel must be too. An ID that is not just chrom:pos
    overrides the order, unless the file declares its reference alleles.
    """
    flags = np.zeros((2, len(pairs)), dtype=bool)
    is_complete = (pairs["is_compatible"] & ~pairs["is_partial"]).to_numpy()
    indices = np.flatnonzero(is_complete & ~pairs["is_snv"])
    indels, snps = pairs.iloc[indices], query.iloc[pairs["query_index"].to_numpy()[indices]]
    is_evidence = is_complete & pairs["is_snv"] & ~pairs["is_palindromic"] & pairs["is_reliable"]
    snv_orders = pairs["is_swapped"][is_evidence].unique()
    is_reversed = indels["is_swapped"].to_numpy() != (len(snv_orders) == 1 and snv_orders[0])
    id_matches = map(re.fullmatch, (rf"[^:_]+[:_]{pos}" for pos in snps["pos"]), snps["id"])
    has_specific_id = (indels["key"].to_numpy() != BY_POSITION) & ~np.fromiter(id_matches, bool)
    if study.allele_source == "reference" and len(snv_orders) == 1:
        has_specific_id[:] = False
    is_reversible = alleles.is_reversible_indel(*(snps[x].to_numpy(object) for x in ("a1", "a2")))
    flags[:, indices] = is_reversible & is_reversed, is_reversible & is_reversed & ~has_specific_id
    return flags[0], flags[1]
