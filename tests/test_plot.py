import io

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text
from scipy.spatial import KDTree

import snpcore
from snpcore import SnpcoreError, plot
from snpcore.plot import drawing


@pytest.fixture
def ax():
    return Figure().add_subplot()


@pytest.fixture(scope="module")
def model(signal_study):
    return snpcore.fit(signal_study)


@pytest.fixture(scope="module")
def scan_table(signal_study):
    return snpcore.scan(signal_study)


@pytest.fixture(scope="module")
def validation(signal_study):
    return snpcore.validate(signal_study, folds=3, repeats=2, permutations=3, inner_folds=3)


@pytest.fixture(scope="module")
def reproduction(signal_study):
    return snpcore.reproduce(signal_study, folds=3, repeats=3, ablations=False)


def get_line_data(ax, label):
    (matching_line,) = (line for line in ax.lines if line.get_label().startswith(label))
    return np.array(matching_line.get_data())


def get_points(ax):
    return np.hstack([line.get_data() for line in ax.lines if line.get_marker() == "o"])


def get_heights(ax, color):
    """Map x to y for the points drawn in `color`."""
    x, y = np.hstack([line.get_data() for line in ax.lines if line.get_color() == color])
    return dict(zip(x, y, strict=True))


def get_texts(labels):
    return [label.get_text() for label in labels]


def test_plot_creates_axes_by_default(scan_table):
    plt.switch_backend("agg")
    assert plot.qq(scan_table).figure is plt.gcf()
    plt.close("all")


def test_manhattan_draws_every_snp_and_marks_model_snps(scan_table, model, ax):
    assert plot.manhattan(scan_table, model, ax=ax) is ax
    heights = -scan_table.set_index("id")["log10_p_trend"]
    assert set(get_points(ax)[1]) == set(heights)
    assert sorted(get_line_data(ax, "In the model")[1]) == sorted(heights[model.snps["id"]])
    assert get_line_data(ax, "p =")[1][0] == pytest.approx(np.log10(len(scan_table) / 0.05))


def test_chromosomes_are_in_natural_sort_order(ax):
    table = pd.DataFrame({"chrom": ["X", "chr10", "chr2"], "pos": 5, "log10_p": [-3, -2, -1]})
    plot.manhattan(table, ax=ax)
    assert get_texts(ax.get_xticklabels()) == ["chr2", "chr10", "X"]
    x, y = get_points(ax)
    assert y[np.argsort(x)].tolist() == [1, 2, 3]


def test_snp_without_position_is_drawn_at_previous_position(ax):
    table = pd.DataFrame({"chrom": "1", "pos": [2e6, 7e6, -9, 9e6], "log10_p": -1.0})
    assert get_points(plot.manhattan(table, ax=ax))[0].tolist() == [2, 7, 7, 9]


def test_thinning_retains_point_near_each_dropped_point():
    rng = np.random.default_rng(0)
    x, y = rng.random(200_000), rng.exponential(size=200_000)
    retained_indices = drawing.select_visible_points(x, y)
    assert len(retained_indices) < 0.9 * len(x)
    scaled_points = np.column_stack([x / np.ptp(x), y / np.ptp(y)])
    assert KDTree(scaled_points[retained_indices]).query(scaled_points)[0].max() < 1 / 400


def test_conditioning_removes_proxy_signal_but_not_independent_locus(ax):
    rng = np.random.default_rng(0)
    calls = rng.binomial(1, 0.5, (1500, 40))
    status = rng.random(1500) < 0.15 + 0.35 * calls[:, 0] + 0.35 * calls[:, 1]
    calls[:, 2] = np.where(rng.random(1500) < 0.9, calls[:, 0], calls[:, 2])
    study = snpcore.Study.from_arrays(calls, status)
    plot.conditional_manhattan(study, snpcore.fit(study.subset(snps=[0, 1])), ax=ax)
    marginal_heights, conditional_heights = (
        get_heights(ax, color) for color in (drawing.LIGHT_GRAY, drawing.BLUE)
    )
    first, second, proxy = sorted(marginal_heights)[:3]
    assert (
        min(marginal_heights[proxy], conditional_heights[first], conditional_heights[second]) > 20
    )
    assert conditional_heights[proxy] < 3


def test_qq_band_covers_95_percent_of_null_order_statistics(ax):
    p_values = np.sort(np.random.default_rng(0).random((4000, 500)))
    plot.qq(pd.DataFrame({"log10_p": np.log10(p_values[0])}), ax=ax)
    x, y = ax.collections[0].get_paths()[0].vertices.T
    for rank in 0, 2, 499:
        bounds = y[np.isclose(x, -np.log10((rank + 0.5) / 500))]
        observed_heights = -np.log10(p_values[:, rank])
        assert np.mean(observed_heights < bounds.min()) == pytest.approx(0.025, abs=0.01)
        assert np.mean(observed_heights > bounds.max()) == pytest.approx(0.025, abs=0.01)


def test_qq_labels_each_scan_with_its_lambda(scan_table, ax):
    plot.qq(scan_table, name="All", ax=ax)
    expected, observed_heights = get_line_data(ax, f"All, λ = {scan_table.attrs['lambda']:.2f}")
    assert observed_heights.tolist() == sorted(-scan_table["log10_p_trend"], reverse=True)
    assert expected[0] == pytest.approx(np.log10(2 * len(scan_table)))


def test_area_under_roc_curve_is_auc(validation, model, signal_study):
    for result in validation, snpcore.evaluate(model, signal_study):
        x, y = get_line_data(plot.roc(result, ax=Figure().add_subplot()), "AUC")
        assert np.trapezoid(y, x) == pytest.approx(result.auc, abs=0.002)


def test_calibration_bins_show_case_fraction(validation, ax):
    predicted_rates, observed_rates = get_line_data(
        plot.calibration(validation, bins=8, ax=ax), "Slope"
    )
    table = validation.predictions
    means = table.groupby(pd.qcut(table["probability"], 8), observed=True).mean(numeric_only=True)
    np.testing.assert_allclose(
        [predicted_rates, observed_rates], means[["probability", "status"]].T
    )


def test_permutation_null_counts_every_run(validation, reproduction, ax):
    plot.permutation_null(validation, ax=ax)
    assert sum(bar.get_height() for bar in ax.patches) == 3
    assert get_line_data(ax, "Real")[0][0] == validation.auc
    with pytest.raises(SnpcoreError, match="permutations="):
        plot.permutation_null(reproduction.nested, ax=ax)


def test_apparent_and_held_out_accuracy_are_both_plotted(reproduction, ax):
    apparent_bar, _, _, held_out_bar, _, _ = plot.cross_validation(reproduction, ax=ax).patches
    assert held_out_bar.get_height() == pytest.approx(reproduction.nested.accuracy)
    assert apparent_bar.get_height() > held_out_bar.get_height()
    curve_ax = plot.forward_curve(reproduction, ax=Figure().add_subplot())
    held_out_accuracy = get_line_data(curve_ax, "Held out")[1]
    assert held_out_accuracy.tolist() == reproduction.curve["nested_accuracy"].tolist()


def test_components_are_coloured_by_status(signal_study, ax):
    table = snpcore.principal_components(signal_study, 2)
    plot.components(table[::-1], signal_study, ax=ax)
    case_coordinates = np.hstack(
        [line.get_xdata() for line in ax.lines if line.get_color() == drawing.ORANGE]
    )
    assert sorted(case_coordinates) == sorted(table["PC1"][signal_study.status == 1])
    with pytest.raises(SnpcoreError, match="'PC3'"):
        plot.components(table, y="PC3", ax=ax)


def test_contributions_sum_to_score_for_either_allele_order(signal_study, model, ax):
    calls = signal_study.to_numpy()
    swapped_study = snpcore.Study.from_arrays(
        np.where(calls < 0, -1, 2 - calls),
        samples=signal_study.samples["iid"],
        snps=signal_study.snps.rename(columns={"a1": "a2", "a2": "a1"}),
    )
    plot.contributions(model, swapped_study, "sample8", top=3, ax=ax)
    total_log_odds = model.intercept + sum(bar.get_width() for bar in ax.patches)
    assert total_log_odds == pytest.approx(model.predict(signal_study)["log_odds"][7])
    expected_ax = plot.contributions(model, signal_study, 7, top=3, ax=Figure().add_subplot())
    assert get_texts(expected_ax.get_yticklabels()) == get_texts(ax.get_yticklabels())
    with pytest.raises(SnpcoreError, match="found 0 for 'nobody'"):
        plot.contributions(model, signal_study, "nobody", ax=ax)


def test_probsnp_plots_show_selected_snps(signal_study, ax):
    result = snpcore.probsnp(signal_study, subsamples=4)
    selected_heights = get_line_data(plot.probabilities(result, ax=ax), "Selected")[1]
    assert sorted(selected_heights) == sorted(-result.selected["log10_probability"])
    stability_ax = plot.stability(result, top=2, ax=Figure().add_subplot())
    assert get_texts(stability_ax.get_yticklabels())[0] == result.selected["id"][0]
    assert stability_ax.patches[0].get_width() == result.selected["stability_90"][0]


def test_ld_heatmap_shows_matrix_values(signal_study, ax):
    matrix = snpcore.ld(signal_study, np.arange(50))
    plot.ld_heatmap(matrix, mark="snp12", ax=ax)
    np.testing.assert_allclose(ax.images[0].get_array(), matrix, 1e-6)
    assert get_points(ax).tolist() == [[11], [11]]
    assert "snp12" in get_texts(ax.get_xticklabels())


def test_pair_risk_shows_case_fractions_and_escapes_ids(ax):
    calls = [[0, 0], [0, 0], [0, 2], [2, 1], [-1, 1]]
    study = snpcore.Study.from_arrays(calls, [1, 0, 1, 0, 1], snps=[r"$\bad{$", "b"])
    plot.pair_risk(study, r"$\bad{$", "b", ax=ax)
    cells = {label.get_position(): label.get_text() for label in ax.texts}
    assert (cells[0, 0], cells[2, 0], cells[1, 2]) == ("50%\nof 2", "100%\nof 1", "0%\nof 1")
    assert cells[1, 1] == "nobody"
    ax.figure.savefig(io.BytesIO())


def test_table_without_p_values_is_rejected(signal_study, ax):
    with pytest.raises(SnpcoreError, match="log10_p_trend"):
        plot.manhattan(signal_study.snps, ax=ax)


@pytest.mark.parametrize("text", ["$x^$", "a\nb $1 and $2"])
def test_user_supplied_name_is_not_parsed_as_mathtext(signal_study, text):
    table = snpcore.scan(signal_study.subset(snps=range(5)))
    for ax in (
        plot.qq(table, name=text),
        plot.ld_heatmap(snpcore.ld(signal_study, [0, 1]), name=text),
    ):
        ax.figure.canvas.draw()
        labels = [artist.get_text() for artist in ax.figure.findobj(Text)]
        assert any("\\$" in label for label in labels)
