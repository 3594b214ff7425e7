import numpy as np
import pandas as pd
import pytest

from genotype_files import draw_calls
from snpcore import SnpcoreError, Study
from snpcore.data.snp_selectors import get_snp_indices, select_snps

STUDY = Study.from_arrays(draw_calls(8, 5), snps=["a", "twin", "b", "twin", "c"])


@pytest.mark.parametrize(
    ("selector", "expected"),
    [
        (["c", "a"], [4, 0]),
        ("b", [2]),
        ({"c", "b"}, [2, 4]),
        (pd.Series(["c", "a"]), [4, 0]),
        (np.array([4, 0], dtype=object), [4, 0]),
        (np.arange(5) > 2, [3, 4]),
        (STUDY.snps.iloc[[3, 0]], [3, 0]),
        (STUDY.snps.iloc[[4, 2]].reset_index(drop=True), [4, 2]),
    ],
)
def test_every_selector_type_resolves_to_indices(selector, expected):
    assert get_snp_indices(STUDY, "snps", selector).ravel().tolist() == expected
    assert select_snps(STUDY, selector, "snps").rows.tolist() == expected


def test_duplicate_id_selects_all_matches_but_has_no_unique_index():
    assert select_snps(STUDY, ["twin"], "snps").rows.tolist() == [1, 3]
    with pytest.raises(SnpcoreError, match="exactly one SNP, found 'twin'"):
        get_snp_indices(STUDY, "snps", ["twin"])


@pytest.mark.parametrize(
    ("selector", "message"),
    [
        ([1.0, 2.0], r"found float64 values \('1.0', '2.0'\)"),
        ([None], "found object values"),
        ([True, False], "a mask of 5, found 2"),
        ([-1, 5], "from 0 to 4, found -1 to 5"),
        ([[0], [1, 2]], "mixed types or shapes"),
        (["a", "z"], r"1 that it lacks \('z'\)"),
    ],
)
def test_invalid_selector_is_named_in_error(selector, message):
    with pytest.raises(SnpcoreError, match=f"given: .*{message}"):
        get_snp_indices(STUDY, "given", selector)
