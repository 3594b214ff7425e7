"""Packing, counting and scoring, against numpy."""

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import snpcore
from oracles import BOUNDARY_SIZES, SEEDS, draw_calls_and_status
from snpcore import _core
from snpcore.utils.runner import Runner

limit_examples = settings(
    max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture]
)


@limit_examples
@given(SEEDS, BOUNDARY_SIZES)
def test_calls_and_counts_round_trip_through_packing(cpu_level, seed, n_samples):
    calls, status = draw_calls_and_status(seed, n_samples, 9)
    study = snpcore.Study.from_arrays(calls, status)
    np.testing.assert_array_equal(study.to_numpy(), calls)
    expected = [[(calls[status == y] == x).sum(axis=0) for y in (0, 1)] for x in (0, 1, 2, -1)]
    np.testing.assert_array_equal(study.counts(), np.transpose(expected, (2, 0, 1)))


@limit_examples
@given(SEEDS, BOUNDARY_SIZES)
def test_weighted_sums_match_numpy(cpu_level, seed, n_samples):
    calls, _ = draw_calls_and_status(seed, n_samples, 9)
    weights = np.random.default_rng(seed).normal(size=(9, 4))
    packed_calls = snpcore.Study.from_arrays(calls).packed
    sums, call_counts = _core.genotype.sum_weights(Runner(), packed_calls, weights)
    np.testing.assert_allclose(sums, weights[np.arange(9), calls].sum(axis=1), atol=1e-12)
    np.testing.assert_array_equal(call_counts, (calls >= 0).sum(axis=1))


@limit_examples
@given(SEEDS, BOUNDARY_SIZES, st.integers(0, 17))
def test_moments_and_products_match_numpy(cpu_level, seed, n_samples, n_columns):
    calls, _ = draw_calls_and_status(seed, n_samples, 9)
    packed_calls, rng = snpcore.Study.from_arrays(calls).packed, np.random.default_rng(seed)
    sample_indices = rng.permutation(n_samples)[: 1 + n_samples // 2].astype(np.uint32)
    is_called, values = calls[sample_indices] >= 0, calls[sample_indices] - 1.0
    expected = np.transpose([(is_called * values**power).sum(axis=0) for power in range(3)])
    arguments = Runner(), packed_calls, sample_indices
    np.testing.assert_array_equal(_core.genotype.compute_moments(*arguments), expected)

    centers = rng.uniform(-1, 1, 9).astype(np.float32)
    dense_matrix = is_called * (values - centers)
    for compute_product, matrix in (
        (_core.genotype.matmul, dense_matrix),
        (_core.genotype.transpose_matmul, dense_matrix.T),
    ):
        # The transpose is in column-major order.
        weights = rng.standard_normal((n_columns, matrix.shape[1]), np.float32).T
        np.testing.assert_allclose(
            compute_product(*arguments, centers, weights), matrix @ weights, atol=1e-3
        )


def make_indices(*values):
    return np.array(values, np.uint32)


INDICES = make_indices(0, 1)
CENTERS, WEIGHTS = np.zeros(3, np.float32), np.ones((4, 1), np.float32)


@pytest.mark.parametrize(
    ("binding", "arguments", "message"),
    [
        (_core.genotype.unpack_calls, [make_indices(0, 10)], "indices below 10, found 10"),
        (_core.genotype.repack_samples, [make_indices(99)], "indices below 10, found 99"),
        (_core.genotype.compute_moments, [make_indices(2, 2)], "no index twice"),
        (_core.genotype.sum_weights, [np.ones((4, 4))], r"shape \(3, 4\), found \(4, 4\)"),
        (_core.genotype.sum_weights, [np.ones((4, 3))], r"shape \(3, 4\), found \(4, 3\)"),
        (_core.genotype.matmul, [INDICES, CENTERS, WEIGHTS], "3 rows, found 4"),
        (_core.genotype.matmul, [INDICES, CENTERS[:1], WEIGHTS], "3 values, found 1"),
        (_core.genotype.transpose_matmul, [INDICES, CENTERS, WEIGHTS], "2 rows, found 4"),
        (_core.structure.compute_pair_ld, [INDICES, make_indices(0, 1, 2)], "even length, found 3"),
        (_core.structure.find_close_relatives, [make_indices(), 0.2], "at least one"),
    ],
)
def test_bindings_reject_invalid_arguments(binding, arguments, message):
    packed_calls = snpcore.Study.from_arrays(draw_calls_and_status(0, 10, 3)[0]).packed
    with pytest.raises(snpcore.SnpcoreError, match=message):
        binding(Runner(), packed_calls, *arguments)


def test_nested_subset_shares_genotype_memory():
    calls, status = draw_calls_and_status(0, 70, 30)
    study = snpcore.Study.from_arrays(calls, status)
    subset = study.subset(np.arange(70) % 2 == 0, np.arange(29, -1, -1)).subset([3, 1], [0, 5])
    np.testing.assert_array_equal(subset.to_numpy(), calls[[6, 2]][:, [29, 24]])
    assert np.shares_memory(subset.packed.storage[0][0], study.packed.storage[0][0])


def test_unknown_cpu_level_is_rejected(monkeypatch, signal_study):
    monkeypatch.setenv("SNPCORE_CPU", "abacus")
    with pytest.raises(snpcore.SnpcoreError, match=r"SNPCORE_CPU.*baseline.*abacus"):
        signal_study.counts()
