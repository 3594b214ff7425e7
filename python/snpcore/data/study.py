"""A study: packed genotypes, the samples and SNPs that they belong to, and the status."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from snpcore import _core
from snpcore.data import chromosomes
from snpcore.data.array_conversion import convert_arrays, convert_status
from snpcore.data.dosages import iter_dosage_arrays
from snpcore.data.packed import PackedGenotypes
from snpcore.data.row_buffer import AlleleSource, GenotypeRows
from snpcore.data.samples import SampleMetadata
from snpcore.data.table_options import TableOptions
from snpcore.data.variants import VariantTable
from snpcore.errors import SnpcoreError, escape_surrogates
from snpcore.utils.arrays import BoolArray, Float32Array, IndexArray, Int8Array, IntArray
from snpcore.utils.logging import log
from snpcore.utils.runner import Runner, create_runner

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Study:
    """Genotypes of samples at SNPs, with their case-control status.

    Create one with `snpcore.read`, `Study.from_arrays` or `snpcore.simulate`. A study is immutable,
    and is a view of stored genotypes at two bits per call, so a subset copies none of them.

    Attributes
    ----------
    name : str
        Name of the study in messages, usually the path of its genotype file.
    autosomes : int or None
        Number of autosomes of the species. None infers it from the chromosome names.
    sex_chromosomes : bool
        Whether every analysis includes X, Y and MT, and therefore adjusts for sex.

    Examples
    --------
    >>> import snpcore
    >>> study = snpcore.simulate(20, 30, 100)
    >>> study
    simulated study: 50 samples (20 cases, 30 controls), 100 SNPs
    >>> list(study.snps)
    ['chrom', 'pos', 'id', 'a1', 'a2']
    """

    packed: PackedGenotypes
    snp_table: VariantTable
    sample_metadata: SampleMetadata
    #: The stored index of each sample in view.
    sample_indices: IndexArray
    name: str
    autosomes: int | None = None
    sex_chromosomes: bool = False
    allele_source: AlleleSource = "list"
    #: The options of `read` for each argument that names a table, such as "covariates".
    table_options: Mapping[str, TableOptions] = field(default_factory=dict)
    #: The files that the study was read from, which no output may replace.
    input_paths: tuple[Path, ...] = ()
    #: The stored row and the last position of each block of reference calls in a gVCF.
    reference_blocks: IntArray = field(default_factory=lambda: np.empty((0, 2), np.int64))
    #: False makes an analysis use the hard calls, even if the files have dosages.
    uses_dosages: bool = True

    @staticmethod
    def from_parts(name: str, metadata: SampleMetadata, parts: Sequence[GenotypeRows]) -> "Study":
        """Concatenate the genotypes of files that have the same samples."""
        name, sample_count = escape_surrogates(name), len(metadata.iid)
        snp_table = VariantTable.concatenate([part.snp_table for part in parts])
        matrix = PackedGenotypes(tuple(part.rows for part in parts), sample_count)
        starts = np.cumsum([0] + [len(part.snp_table) for part in parts])
        pairs = list(zip(parts, starts, strict=False))
        if site_count := sum(part.multiallelic_site_count for part in parts):
            log.warning(
                f"{name}: {site_count:,} multi-allelic sites are skipped in analyses, "
                "and used only to score a model."
            )
            extra_rows = np.concatenate([part.multiallelic_rows + start for part, start in pairs])
            rows = np.delete(snp_table.all_rows, extra_rows)
            matrix = replace(matrix, rows=rows, multiallelic_rows=extra_rows.astype(np.uint32))
        sample_indices = np.arange(sample_count, dtype=np.uint32)
        study = Study(matrix, snp_table, metadata, sample_indices, name)
        blocks = np.concatenate([np.add(x.reference_blocks, [start, 0]) for x, start in pairs])
        return replace(study, allele_source=parts[0].allele_source, reference_blocks=blocks)

    @staticmethod
    def from_arrays(
        genotypes: ArrayLike,
        status: ArrayLike | None = None,
        *,
        samples: "pd.DataFrame | ArrayLike | None" = None,
        snps: "pd.DataFrame | ArrayLike | None" = None,
    ) -> "Study":
        """Create a study from a genotype matrix in memory.

        Parameters
        ----------
        genotypes : array_like
            Matrix of samples x SNPs: 0, 1 or 2 copies of a1, with NaN, -1 or -9 for a missing
            call, or two allele letters such as "AG".
        status : array_like, optional
            Status of each sample: 1 for a case, 0 for a control, and -1 or NaN if unknown.
            Default: no status, so the study can be scored but not analysed.
        samples : DataFrame or array_like, optional
            Sample IDs, or a table with the columns of `Study.samples`. Default: the index of
            `genotypes` if it has unique strings, or else sample0, sample1 and so on.
        snps : DataFrame or array_like, optional
            SNP IDs, or a table with the columns of `Study.snps`. Default: the column names of
            `genotypes` if they are unique strings, or else snp0, snp1 and so on.

        Returns
        -------
        Study
            A study with a packed copy of `genotypes`.

        Examples
        --------
        >>> import snpcore
        >>> snpcore.Study.from_arrays([[0, 1], [2, -1], [1, 1]], [1, 0, 0], snps=["rs1", "rs2"])
        arrays: 3 samples (1 cases, 2 controls), 2 SNPs
        """
        metadata, rows = convert_arrays(genotypes, status, samples, snps)
        study = Study.from_parts("arrays", metadata, [rows])
        if status is not None:
            return study.with_status(status)
        return study.with_status_error("the study needs a status: give `status` to from_arrays")

    @property
    def n_samples(self) -> int:
        """Number of samples."""
        return len(self.sample_indices)

    @property
    def n_snps(self) -> int:
        """Number of SNPs, excluding multi-allelic sites."""
        return len(self.snp_table if self.packed.rows is None else self.packed.rows)

    @property
    def rows(self) -> IndexArray:
        """The stored row of each SNP in view."""
        return self.snp_table.all_rows if self.packed.rows is None else self.packed.rows

    @property
    def rows_with_multiallelic(self) -> IndexArray:
        """`rows`, followed by the rows of multi-allelic sites, which only scoring uses."""
        return self.packed.append_multiallelic_rows(self.rows)

    @property
    def status(self) -> Int8Array:
        """Status of each sample: 1 for a case, 0 for a control, and -1 if unknown."""
        return self.sample_metadata.status[self.sample_indices]

    @property
    def n_cases(self) -> int:
        """Number of cases."""
        return int(np.count_nonzero(self.status == 1))

    @property
    def n_controls(self) -> int:
        """Number of controls."""
        return int(np.count_nonzero(self.status == 0))

    @property
    def sex(self) -> Int8Array:
        """Recorded sex of each sample: 1 for a male, 2 for a female, and 0 if unknown."""
        return self.sample_metadata.sex[self.sample_indices]

    @property
    def has_dosages(self) -> bool:
        """Whether the study has imputed dosages, which `scan` and scoring then use."""
        return self.uses_dosages and self.packed.has_dosages

    @property
    def n_autosomes(self) -> int:
        """Number of autosomes: `autosomes`, or else inferred from the chromosome names."""
        return self.autosomes or chromosomes.count_autosomes(self.snp_table.run_names)

    @cached_property
    def samples(self) -> "pd.DataFrame":
        """Table of samples: fid, iid, sid (if a .psam has it), sex and status (NaN if unknown)."""
        import pandas as pd

        columns = {
            name: values[self.sample_indices]
            for name in ("fid", "iid", "sid", "sex")
            if (values := getattr(self.sample_metadata, name)) is not None
        }
        return pd.DataFrame(columns | {"status": np.where(self.status < 0, np.nan, self.status)})

    @cached_property
    def snps(self) -> "pd.DataFrame":
        """Table of SNPs: chrom, pos, id, a1 (the counted allele) and a2."""
        return self.snp_table.to_frame(self.rows)

    def get_snps(self, indices: IntArray) -> "pd.DataFrame":
        """Return the rows of `snps` at `indices`, indexed from 0, without building all of it."""
        return self.snp_table.to_frame(self.rows_with_multiallelic[indices])

    def encode_chromosomes(self) -> tuple[IntArray, list[str]]:
        """Return each SNP's chromosome code, and the normalized name of each code."""
        return self.snp_table.encode_chromosomes(self.rows, self.n_autosomes)

    def get_table_options(self, argument: str) -> TableOptions:
        """Return the options of `read` for the table that is passed as `argument`."""
        return self.table_options.get(argument) or TableOptions(argument)

    def to_numpy(self, *, threads: int | None = None) -> Int8Array:
        """Unpack the genotypes into a dense matrix, at one byte per call.

        Parameters
        ----------
        threads : int, optional
            Number of threads. Results do not depend on it. Default: all available.

        Returns
        -------
        ndarray of int8
            Matrix of samples x SNPs: 0, 1 or 2 copies of a1, and -1 for a missing call. An imputed
            genotype is the file's own call, or else the likeliest.

        Examples
        --------
        >>> import snpcore
        >>> snpcore.simulate(20, 30, 100).to_numpy().shape
        (50, 100)
        """
        return _core.genotype.unpack_calls(Runner(threads), self.packed, self.sample_indices).T

    def to_dosages(self, *, threads: int | None = None) -> Float32Array:
        """Decode the imputed dosages into a dense matrix, at four bytes per genotype.

        Parameters
        ----------
        threads : int, optional
            Number of threads. Results do not depend on it. Default: all available.

        Returns
        -------
        ndarray of float32
            Matrix of samples x SNPs: the expected copies of a1, and NaN if missing. A genotype
            without a dosage has its hard call.

        Examples
        --------
        >>> import snpcore
        >>> snpcore.Study.from_arrays([[0, 1], [2, -1]]).to_dosages().tolist()
        [[0.0, 1.0], [2.0, nan]]
        """
        dosages = np.empty((self.n_snps, self.n_samples), np.float32)
        for snps, values in iter_dosage_arrays(self.packed, threads, "Decoding dosages"):
            dosages[snps] = values[:, 0, self.sample_indices]
        return dosages.T

    def counts(self, *, threads: int | None = None) -> NDArray[np.uint32]:
        """Count the genotypes of controls and of cases at each SNP.

        Parameters
        ----------
        threads : int, optional
            Number of threads. Results do not depend on it. Default: all available.

        Returns
        -------
        ndarray of uint32
            Contingency tables: SNPs x (0, 1, 2 copies of a1, missing) x (controls, cases). Samples
            without a status are not counted.

        Examples
        --------
        >>> import snpcore
        >>> counts = snpcore.simulate(20, 30, 100).counts()
        >>> counts.shape, counts[0].sum(axis=0).tolist()
        ((100, 4, 2), [30, 20])
        """
        with create_runner(threads, "Counting") as runner:
            return _core.genotype.count_genotypes(runner, self.packed, self.scatter_labels())

    def scatter_labels(self, values: ArrayLike | None = None) -> Int8Array:
        """Scatter the status, or else `values`, to the stored samples, with -1 out of view."""
        return self.scatter_values(self.status if values is None else values, np.int8, -1)

    def scatter_values(self, values: ArrayLike, dtype: type[np.generic], fill: int) -> NDArray[Any]:
        """Scatter `values` from the samples in view to the stored samples. Others get `fill`."""
        stored_values = np.full(self.packed.n_samples, fill, dtype=dtype)
        stored_values[self.sample_indices] = values
        return stored_values

    def subset(self, samples: ArrayLike | None = None, snps: ArrayLike | None = None) -> "Study":
        """Select samples and SNPs, without copying their genotypes.

        Parameters
        ----------
        samples : array_like, optional
            Indices of the samples without repeats, or a Boolean mask. Default: all samples.
        snps : array_like, optional
            Indices of the SNPs, or a Boolean mask. Default: all SNPs.

        Returns
        -------
        Study
            A view of the selected samples and SNPs, in the order given.

        Examples
        --------
        >>> import snpcore
        >>> study = snpcore.simulate(20, 30, 100)
        >>> study.subset(samples=study.status == 1, snps=[0, 5])
        simulated study: 20 samples (20 cases, 0 controls), 2 SNPs
        """
        sample_indices, genotypes = self.sample_indices, self.packed
        if samples is not None:
            sample_indices = sample_indices[to_indices("samples", samples, self.n_samples)]
            if np.bincount(sample_indices, minlength=1).max() > 1:
                raise SnpcoreError("samples: expected each sample once, found a duplicate")
        if snps is not None:
            genotypes = genotypes.select(to_indices("snps", snps, self.n_snps))
        return replace(self, sample_indices=sample_indices, packed=genotypes)

    def with_status(self, status: ArrayLike) -> "Study":
        """Return a study with the same genotypes and another case-control status.

        Parameters
        ----------
        status : array_like
            Status of each sample: 1 for a case, 0 for a control, and -1 or NaN if unknown.

        Returns
        -------
        Study
            A view of the same genotypes.

        Examples
        --------
        >>> import snpcore
        >>> study = snpcore.simulate(20, 30, 100)
        >>> study.with_status(1 - study.status).n_cases
        30
        """
        labels = self.scatter_labels(convert_status(status, self.n_samples))
        metadata = replace(self.sample_metadata, status=labels, status_error=None)
        return replace(self, sample_metadata=metadata)

    def with_sex(self, sex: Int8Array) -> "Study":
        """Return a study in which the samples in view have the codes `sex`."""
        metadata = replace(self.sample_metadata, sex=self.scatter_values(sex, np.int8, 0))
        return replace(self, sample_metadata=metadata)

    def with_status_error(self, message: str) -> "Study":
        """Return a study for which analyses raise an error with `message`."""
        return replace(self, sample_metadata=replace(self.sample_metadata, status_error=message))

    def mask_chromosomes(self, is_selected: Callable[[str], bool]) -> BoolArray:
        """Return whether `is_selected` holds for the normalized chromosome of each SNP."""
        codes, names = self.encode_chromosomes()
        return np.array(list(map(is_selected, names)), bool)[codes]

    def find_snps(self, is_selected: Callable[[str], bool]) -> IntArray | None:
        """Return the indices that `mask_chromosomes` selects, or None if it selects all."""
        autosomes = self.n_autosomes
        names = (chromosomes.normalize_name(name, autosomes) for name in self.snp_table.run_names)
        if all(map(is_selected, names)) or (mask := self.mask_chromosomes(is_selected)).all():
            return None
        return np.flatnonzero(mask)

    def require_both_classes(self) -> None:
        """Raise `SnpcoreError` unless the study has both cases and controls."""
        if self.sample_metadata.status_error:
            raise SnpcoreError(self.sample_metadata.status_error)
        if not (self.n_cases and self.n_controls):
            raise SnpcoreError(
                f"{self.name}: expected both cases and controls, "
                f"found {self.n_cases:,} cases and {self.n_controls:,} controls"
            )

    def subset_for_analysis(self, *, includes_x: bool = False) -> "Study":
        """Return the subset of samples that have a status and of SNPs that an analysis uses."""
        self.require_both_classes()
        is_used = chromosomes.is_autosome_or_x if includes_x else chromosomes.is_autosome
        snps = None if self.sex_chromosomes else self.find_snps(is_used)
        study = self.subset(self.status >= 0, snps)
        if n_excluded := self.n_snps - study.n_snps:
            names = "Y or MT" if includes_x else "X, Y or MT"
            log.info(f"{n_excluded:,} SNPs on {names} are excluded.")
        if not study.n_snps:
            hint = " (sex_chromosomes=True, or --sex-chromosomes, uses X, Y and MT)"
            raise SnpcoreError(f"{self.name}: expected SNPs, found none{hint * bool(n_excluded)}")
        return study

    def __getstate__(self) -> dict[str, Any]:
        return {name: vars(self)[name] for name in self.__dataclass_fields__}

    def __repr__(self) -> str:
        status_text = f"{self.n_cases:,} cases, {self.n_controls:,} controls"
        if self.sample_metadata.status_error:
            status_text = "no binary status"
        elif n_unknown := self.n_samples - self.n_cases - self.n_controls:
            status_text += f", {n_unknown:,} without status"
        return (
            f"{self.name}: {self.n_samples:,} samples ({status_text}), {self.n_snps:,} SNPs"
            + " with dosages" * self.has_dosages
        )


def to_indices(name: str, selection: ArrayLike, length: int) -> IntArray:
    """Convert a mask or indices, which may be negative, to indices below `length`."""
    indices = np.atleast_1d(selection)
    if indices.ndim > 1 or (indices.size and indices.dtype.kind not in "biu"):
        actual = f"{indices.dtype} values of shape {indices.shape}"
        raise SnpcoreError(f"{name}: expected a list of indices or a mask, found {actual}")
    if indices.dtype == bool:
        if len(indices) != length:
            raise SnpcoreError(f"{name}: expected a mask of {length:,}, found {len(indices):,}")
        return np.flatnonzero(indices)
    if len(invalid_indices := indices[(indices < -length) | (indices >= length)]):
        raise SnpcoreError(f"{name}: expected indices below {length:,}, found {invalid_indices[0]}")
    return indices.astype(np.int64) % max(length, 1)
