"""Type aliases for NumPy arrays."""

from os import PathLike
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

if TYPE_CHECKING:
    from pandas import DataFrame

FloatArray: TypeAlias = NDArray[np.float64]
Float32Array: TypeAlias = NDArray[np.float32]
IntArray: TypeAlias = NDArray[np.integer[Any]]
BoolArray: TypeAlias = NDArray[np.bool_]
ByteArray: TypeAlias = NDArray[np.uint8]
#: Sample or SNP indices, in the dtype that the Rust core requires.
IndexArray: TypeAlias = NDArray[np.uint32]
#: Status (0 control, 1 case) or copies of a1, with -1 for missing.
Int8Array: TypeAlias = NDArray[np.int8]
StrArray: TypeAlias = NDArray[np.object_]
#: A table by sample: a file, a DataFrame, or one value or row per sample.
TableLike: TypeAlias = "str | PathLike[str] | DataFrame | ArrayLike | None"
