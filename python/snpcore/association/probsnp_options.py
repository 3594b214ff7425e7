"""The options of ProbSNP, which `probsnp` documents."""

from dataclasses import dataclass

from snpcore.structure.ld import LD_MEASURES
from snpcore.utils.arguments import check_choice, check_integer, check_range, check_seed

METHODS = ("calibrated", "published")


@dataclass(frozen=True)
class ProbSnpOptions:
    theta: float = 0.5
    method: str = METHODS[0]
    p_threshold: float = 1e-3
    extend: bool = False
    extend_ld: float = 0.8
    window: int = 250_000
    block_ld: float = 0.95
    ld_measure: str = LD_MEASURES[0]
    n_single: int | str | None = None
    k: int | None = None
    delta: float | None = None
    pair_snps: int = 10_000
    subsamples: int = 20
    seed: int = 0

    def __post_init__(self) -> None:
        check_choice("method", self.method, METHODS)
        check_choice("ld_measure", self.ld_measure, LD_MEASURES)
        for name in "theta", "p_threshold", "extend_ld", "block_ld":
            check_range(name, getattr(self, name), 0, 1)
        check_integer("window", self.window, 0)
        check_integer("subsamples", self.subsamples, 0, 10_000)
        check_integer("pair_snps", self.pair_snps, 2)
        check_seed(self.seed)
        if isinstance(self.n_single, str):
            check_choice("n_single", self.n_single, ["fisher"])
        elif self.n_single is not None:
            check_integer("n_single", self.n_single, 0)
        if self.k is not None:
            check_integer("k", self.k, 0)
        if self.delta is not None:
            check_range("delta", self.delta, 0, 1)

    @property
    def is_published(self) -> bool:
        return self.method == "published"
