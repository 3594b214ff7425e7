"""Quality control inside each fold, so that no filter uses a held-out sample's status."""

from dataclasses import replace

import numpy as np

from snpcore.data.study import Study
from snpcore.errors import SnpcoreError
from snpcore.prediction.learners.method import Learner
from snpcore.prediction.model import Model
from snpcore.quality.filters import QcThresholds, screen_snps
from snpcore.quality.reasons import SNP_CODES
from snpcore.quality.result import QcResult
from snpcore.regression.null_model import NullModel

#: The codes of the SNP filters that depend on case-control status.
_STATUS_CODES = SNP_CODES["Hardy-Weinberg"], SNP_CODES["differential missingness"]


def apply_status_blind_filters(qc_result: QcResult) -> Study:
    """Return the study with only the status-independent filters of `qc_result` applied.

    Failed samples are kept with missing status, so that a table without IDs stays aligned.
    """
    study = replace(qc_result.original, sample_metadata=qc_result.study.sample_metadata)
    keep_mask = np.isin(qc_result.snp_codes, [0, *_STATUS_CODES])
    status = np.where(qc_result.samples["reason"].isna(), study.status, -1)
    for label, class_name in enumerate(["control", "case"]):
        if label not in status:
            raise SnpcoreError(
                f"{study.name}: expected cases and controls that pass quality control, found that "
                f"every {class_name} fails it. {qc_result}"
            )
    return study.with_status(status).subset(snps=None if keep_mask.all() else keep_mask)


def learn_filtered_model(
    learn: Learner,
    thresholds: QcThresholds,
    train_set: NullModel,
    *,
    seed: int,
    threads: int | None,
) -> Model:
    """Apply the SNP filters of `thresholds` to the `train_set` samples alone, then call `learn`."""
    is_passing = screen_snps(train_set.study, thresholds, threads)[0] == 0
    model = learn(train_set.select_snps(is_passing), seed=seed, threads=threads)
    # Held-out samples are scored with the SNP indices of `train_set.study`.
    indices = np.flatnonzero(is_passing)
    experts = (replace(e, training_indices=indices[e.training_indices]) for e in model.experts)
    return replace(model, experts=tuple(experts))
