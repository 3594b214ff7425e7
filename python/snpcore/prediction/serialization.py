"""Model serialization: versioned JSON, fully validated on loading."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from snpcore import _core
from snpcore.data.variants import VARIANT_COLUMNS
from snpcore.errors import SnpcoreError, wrap_os_error
from snpcore.io.output_paths import MODEL_FORMAT, Output
from snpcore.io.text_files import COMPRESSION_MODULES, PathLike, open_input, to_path
from snpcore.io.transaction import stage_output
from snpcore.prediction.scoring import FREQUENCY_COLUMNS, WEIGHT_COLUMNS, Expert
from snpcore.regression.design_matrix import CovariateTerm

FORMAT_VERSION = 1

_NUMBERS = (int, float)
_MAX_MAGNITUDE = 1e100
#: Whitespace and a byte-order mark, which an editor may add.
_LEADING_BYTES = b" \t\r\n\xef\xbb\xbf"
_COLUMN_TYPES = (
    dict.fromkeys(VARIANT_COLUMNS, (str,))
    | {"pos": (int,)}
    | dict.fromkeys(WEIGHT_COLUMNS + FREQUENCY_COLUMNS, _NUMBERS)
)


def write_model_file(fields: Mapping[str, Any], path: PathLike) -> None:
    """Write the `fields` of a `Model` to `path` atomically."""
    json_fields = "method", "case_share", "threshold", "n_training", "remedy_band", "details"
    document = {
        "format": MODEL_FORMAT,
        "version": FORMAT_VERSION,
        "written_by": f"snpcore {_core.__version__}",
        **{name: fields[name] for name in json_fields},
        "covariates": [asdict(term) for term in fields["covariates"]],
        "experts": [
            {"intercept": expert.intercept, "snps": expert.snps.to_dict("list")}
            for expert in fields["experts"]
        ],
    }
    with stage_output(Output(path, "model")) as temporary_path:
        temporary_path.write_text(json.dumps(document, allow_nan=False) + "\n", encoding="utf-8")


def read_model_file(path: PathLike) -> dict[str, Any]:
    """Return the validated fields of the `Model` that is saved at `path`."""
    path = to_path("path", path)
    with wrap_os_error(path), path.open("rb") as file:
        # Check the content first: a version 1 file may be plain JSON despite a .gz extension.
        is_json = file.peek().lstrip(_LEADING_BYTES).startswith((b"{", b"["))
        content = file.read() if is_json else b""
    if not is_json and path.suffix.lower() in COMPRESSION_MODULES:
        with open_input(path) as compressed_file:
            content = compressed_file.read(1)
            content += compressed_file.read() if content == b"{" else b""
    if not content.lstrip(_LEADING_BYTES).startswith((b"{", b"[")):
        raise SnpcoreError(
            f"{path}: expected a model in JSON, found invalid JSON or another file type. On the "
            "command line, MODEL comes before DATA"
        )
    try:
        fields = _parse_model(document := json.loads(content))
        # `json.loads` accepts NaN and lone surrogates, which cannot be saved or printed.
        json.dumps(document, allow_nan=False, ensure_ascii=False).encode()
    except SnpcoreError as error:
        raise SnpcoreError(f"{path}: {error}") from None
    except (ValueError, RecursionError) as error:
        actual = f"invalid JSON: {error}"
        raise SnpcoreError(f"{path}: expected a model in JSON, found {actual}") from error
    return fields


def _parse_model(document: object) -> dict[str, Any]:
    if not isinstance(document, dict) or document.get("format") != MODEL_FORMAT:
        raise SnpcoreError(f"expected a snpcore model, found JSON without format '{MODEL_FORMAT}'")
    if (version := _get_field(document, "version", int)) != FORMAT_VERSION:
        raise SnpcoreError(f"expected version {FORMAT_VERSION}, found {version}; upgrade snpcore")
    experts = tuple(map(_parse_expert, _get_field(document, "experts", list)))
    band = _get_field(document, "remedy_band", list, type(None))
    if band is not None:
        if len(band) != 2:
            raise SnpcoreError(f"remedy_band: expected two numbers, found {len(band)}")
        band = tuple(_get_probability({"remedy_band": bound}, "remedy_band") for bound in band)
    if len(experts) != (expected := 2 if band else 1):
        raise SnpcoreError(f"experts: expected {expected}, found {len(experts)}")
    return {
        "method": _get_field(document, "method", str),
        "experts": experts,
        "case_share": _get_probability(document, "case_share"),
        "threshold": _get_probability(document, "threshold"),
        "n_training": _get_field(document, "n_training", int),
        "covariates": tuple(map(_parse_term, _get_field(document, "covariates", list))),
        "remedy_band": band,
        "details": _get_field(document, "details", dict),
    }


def _parse_expert(record: object) -> Expert:
    columns = _get_field(record, "snps", dict)
    n_snps = len(_get_field(columns, "id", list))
    for name in [*_COLUMN_TYPES, *columns]:
        values = _get_field(columns, name, list)
        types = _COLUMN_TYPES.get(name, (str, bool, *_NUMBERS))
        if len(values) != n_snps:
            raise SnpcoreError(f"{name}: expected {n_snps:,} values, found {len(values):,}")
        for row, value in enumerate(values, 1):
            if not _is_valid(value, types) or (name == "pos" and abs(value) >= 2**63):
                raise _make_type_error(f"{name} of SNP {row}", value, types)
    dtypes = {name: types[-1] for name, types in _COLUMN_TYPES.items()}
    snps = pd.DataFrame(columns).astype(dtypes)
    frequencies = snps[FREQUENCY_COLUMNS].to_numpy()
    if (frequencies < 0).any() or not np.allclose(frequencies.sum(axis=1), 1):
        raise SnpcoreError("frequencies: expected non-negative values that sum to 1 for each SNP")
    return Expert(float(_get_field(record, "intercept", *_NUMBERS)), snps)


def _parse_term(record: Any) -> CovariateTerm:
    column, level = _get_field(record, "column", str), _get_field(record, "level", str, type(None))
    # A covariate has an arbitrary scale, so `_MAX_MAGNITUDE` does not apply to its floats.
    mean, coefficient = (
        x if type(x := record.get(name)) is float else float(_get_field(record, name, *_NUMBERS))
        for name in ("mean", "coefficient")
    )
    return CovariateTerm(column, level, mean, coefficient)


def _get_probability(record: object, name: str) -> float:
    if not 0 < (value := _get_field(record, name, *_NUMBERS)) < 1:
        raise SnpcoreError(f"{name}: expected a number between 0 and 1, found {value}")
    return float(value)


def _get_field(record: object, name: str, *types: type) -> Any:
    if not isinstance(record, dict) or name not in record:
        raise SnpcoreError(f"expected the field '{name}', found none")
    if not _is_valid(record[name], types):
        raise _make_type_error(name, record[name], types)
    return record[name]


def _is_valid(value: Any, types: tuple[type, ...]) -> bool:
    return type(value) in types and (type(value) not in _NUMBERS or abs(value) < _MAX_MAGNITUDE)


def _make_type_error(location: str, value: object, types: tuple[type, ...]) -> SnpcoreError:
    expected = " or ".join(cls.__name__ for cls in types)
    return SnpcoreError(f"{location}: expected a valid {expected}, found {repr(value)[:40]}")
