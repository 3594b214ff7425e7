"""The interface that every learner implements."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from snpcore.prediction.model import Model
from snpcore.regression.null_model import NullModel
from snpcore.utils.executors import map_tasks

if TYPE_CHECKING:
    from concurrent.futures import Executor

#: A function from training samples to a model, called as `learn(train_set, seed=, threads=)`.
Learner = Callable[..., Model]


@dataclass(frozen=True)
class Method(ABC):
    """A learner, whose dataclass fields are its options."""

    @abstractmethod
    def learn(self, train_set: NullModel, *, seed: int, threads: int | None) -> Model:
        """Fit a model to `train_set` in this process."""

    def learn_with_executor(
        self, executor: "Executor | None", train_set: NullModel, seed: int, threads: int | None
    ) -> Model:
        """Run `learn` on `executor` as one task. A subclass may split it into several."""
        learn_model = partial(self.learn, seed=seed, threads=threads)
        [model] = map_tasks(learn_model, [train_set], executor, "Fitting")
        return model

    def adjust_for_structure(
        self, train_set: NullModel, mode: str, components: int | None
    ) -> NullModel:
        """Apply the arguments `structure` and `components` of a public function to `train_set`."""
        return train_set.with_structure(mode, components)

    @property
    def n_group_folds(self) -> int | None:
        """Number of inner folds, which limits the size of a family. None if there are none."""
        return 10
