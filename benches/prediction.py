"""Compare held-out prediction by snpcore, bigsnpr's lasso, and clumping with thresholding.

Usage: python benches/prediction.py DIRECTORY [--mice mouse_hs1940.bed]

DIRECTORY caches the studies and bigsnpr's predictions, so a rerun fits only snpcore's learners.
"""

from pathlib import Path

import click
import numpy as np
import pandas as pd
from scipy.special import logit
from scipy.stats import sem, t

import snpcore
from prediction_studies import StudySplit, prepare_splits
from snpcore.utils.logging import suppress_logging
from snpcore.validation import metrics
from timing import run_process

LEARNERS = ["bayes", "nbc"]
PEERS = ["lasso", "clumping"]


def get_peer_path(split: StudySplit) -> Path:
    return Path(f"{split.table_path}.peers")


def run_peers(splits: list[StudySplit]) -> None:
    pending_splits = [split for split in splits if not get_peer_path(split).exists()]
    for bed in dict.fromkeys(split.bed for split in pending_splits):
        table_paths = [split.table_path for split in pending_splits if split.bed == bed]
        run_process("Rscript", Path(__file__).with_name("prediction.R"), bed, *table_paths)


def measure_split(split: StudySplit, threads: int) -> list[dict[str, object]]:
    """Return a row of held-out metrics for each method in `LEARNERS` and `PEERS`."""
    samples = pd.read_table(split.table_path)
    study = snpcore.read(split.bed).subset(samples["row"].to_numpy())
    study = study.with_status(samples["status"].to_numpy())
    is_training = samples["training"].to_numpy()
    training, test = study.subset(is_training), study.subset(~is_training)
    probabilities = pd.read_table(get_peer_path(split))
    with suppress_logging():
        for method in LEARNERS:
            # groups=None: bigsnpr's inner folds and the mouse test split also ignore kinship.
            model = snpcore.fit(training, method, groups=None, structure="none", threads=threads)
            probabilities[method] = model.predict(test, threads=threads)["probability"].to_numpy()
    status = test.status.astype(np.int64)
    base_rate_log_loss = metrics.compute_log_loss(status, logit(training.status.mean()))
    return [
        {
            "kind": split.scenario,
            "seed": split.seed,
            "method": method,
            "auc": metrics.Auc.from_scores(status, log_odds).value,
            "log_loss": metrics.compute_log_loss(status, log_odds) - base_rate_log_loss,
            "slope": metrics.compute_calibration(status, log_odds)[1],
        }
        for method, log_odds in zip(probabilities, logit(probabilities.to_numpy().T), strict=True)
    ]


def format_mean_interval(differences: "pd.Series[float]") -> str:
    """Format the mean of `differences` with its 95% t confidence interval."""
    mean, half_width = differences.mean(), t.ppf(0.975, len(differences) - 1) * sem(differences)
    return f"{mean:+.4f} ({mean - half_width:+.4f} to {mean + half_width:+.4f})"


def print_report(results: pd.DataFrame) -> None:
    is_noise = results["kind"].str.startswith("noise")
    signal_rows = results[~is_noise]

    def group_by_scenario(rows: pd.DataFrame, metric: str) -> pd.DataFrame:
        return rows.pivot_table(metric, "kind", "method", sort=False)[LEARNERS + PEERS]

    auc = group_by_scenario(signal_rows, "auc")
    print("Held-out AUC", auc.assign(gain=auc["bayes"] - auc["lasso"]).round(3), sep="\n")
    print("\nCalibration slope", group_by_scenario(signal_rows, "slope").round(2), sep="\n")
    print("\nMeans where there is signal (log loss minus the base rate's)")
    print(signal_rows.groupby("method")[["auc", "log_loss", "slope"]].mean().round(4))
    print("\nLog loss on noise, minus the base rate's")
    print(group_by_scenario(results[is_noise], "log_loss").round(4))
    study_metrics = signal_rows.pivot_table(["auc", "log_loss"], ["kind", "seed"], "method")
    print(f"\nPaired with the lasso over {len(study_metrics)} studies")
    for metric in ("auc", "log_loss"):
        for method in LEARNERS:
            differences = study_metrics[metric, method] - study_metrics[metric, "lasso"]
            print(method, metric, format_mean_interval(differences))


@click.command(help=__doc__)
@click.argument("directory", type=click.Path(file_okay=False, path_type=Path))
@click.option("--seed", "seeds", multiple=True, default=[101, 102], help="Study seed. Repeatable.")
@click.option("--largest", "max_samples", default=20_000, help="Maximum training sample count.")
@click.option(
    "--mice",
    "mouse_bed",
    type=click.Path(exists=True, path_type=Path),
    help="GEMMA's mouse .bed file.",
)
@click.option("--threads", default=2)
def main(
    directory: Path, seeds: list[int], max_samples: int, mouse_bed: Path | None, threads: int
) -> None:
    splits = prepare_splits(directory, seeds, max_samples, mouse_bed)
    run_peers(splits)
    results = pd.DataFrame([row for split in splits for row in measure_split(split, threads)])
    results.to_csv(directory / "results.tsv", sep="\t", index=False)
    print_report(results)


if __name__ == "__main__":
    main()
