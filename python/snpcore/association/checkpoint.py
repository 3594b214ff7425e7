"""The checkpoint directory of a pair scan, with one file per finished part."""

import json
import re
from dataclasses import asdict, dataclass
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self
from zipfile import BadZipFile

import numpy as np

from snpcore.association.pair_search import PairSearch
from snpcore.errors import SnpcoreError, wrap_os_error
from snpcore.io.output_paths import Output, check_outputs
from snpcore.io.text_files import PathLike, to_path
from snpcore.io.transaction import stage_output

if TYPE_CHECKING:
    import pandas as pd

_FORMAT = 3
_PART_PATTERN = re.compile(r"part-(\d+)-of-(\d+)\.npz")


@dataclass(frozen=True)
class CheckpointManifest:
    """Identifies the scan that a part belongs to. Its fields are stored in every part file."""

    fingerprint: str
    parts: int
    n_pairs: int
    #: None keeps every pair that passes the threshold.
    top: int | None
    n_screened: int | None = None
    format: int = _FORMAT

    @classmethod
    def from_search(cls, search: PairSearch, parts: int) -> Self:
        study, adjustment = search.study, search.adjustment
        settings = search.by_probability, f"{search.threshold:.9g}", bool(search.local)
        digest = sha256(search.digest + repr(settings).encode())
        digest.update(adjustment.digest if adjustment else b"")
        for values in (study.scatter_labels(), study.rows, *search.sets):
            digest.update(values.tobytes())
        digest.update(study.snp_table.to_bytes())
        return cls(digest.hexdigest(), parts, search.n_pairs, search.top, search.n_screened)


class CheckpointDirectory:
    def __init__(self, path: PathLike) -> None:
        self.path = to_path("checkpoint", path)

    def list_parts(self) -> dict[int, Path]:
        """Return the file of each finished part, by part number."""
        if not self.path.exists():
            return {}
        with wrap_os_error(self.path):
            files = sorted(self.path.iterdir())
        return {int(match[1]): x for x in files if (match := _PART_PATTERN.fullmatch(x.name))}

    def read_manifest(self) -> CheckpointManifest | None:
        """Return the manifest of the finished parts, or None if there are none."""
        files = self.list_parts().values()
        manifests = {self._read_part(file, load_table=False)[0] for file in files}
        if len(manifests) > 1:
            raise SnpcoreError(f"{self.path}: expected parts of one scan, found {len(manifests)}")
        return next(iter(manifests), None)

    def create(self) -> None:
        with wrap_os_error(self.path):
            self.path.mkdir(parents=True, exist_ok=True)
        check_outputs([Output(self.path / "part.npz", "checkpoint")])

    def save(self, manifest: CheckpointManifest, part: int, table: "pd.DataFrame") -> None:
        # Dictionary-encode text columns: a NumPy string array pads every row to the longest allele.
        columns: dict[str, Any] = {}
        labels = {}
        for name in table.columns:
            if table[name].dtype.kind in "biuf":
                columns[name] = table[name].to_numpy()
            else:
                columns[name], categories = table[name].factorize()
                labels[name] = categories.tolist()
        encoded_labels = np.frombuffer(json.dumps(labels).encode(), np.uint8)
        output = Output(self.path / f"part-{part}-of-{manifest.parts}.npz", "checkpoint")
        with stage_output(output) as temporary_path, temporary_path.open("wb") as file:
            np.savez(file, plan=json.dumps(asdict(manifest)), labels=encoded_labels, **columns)

    def load(self, file: Path) -> "pd.DataFrame":
        return self._read_part(file, load_table=True)[1]

    def remove(self) -> None:
        """Delete the part files, and the directory if it is then empty."""
        with wrap_os_error(self.path):
            for file in self.list_parts().values():
                file.unlink()
            if self.path.is_dir() and not any(self.path.iterdir()):
                self.path.rmdir()

    @staticmethod
    def _read_part(file: Path, *, load_table: bool) -> tuple[CheckpointManifest, "pd.DataFrame"]:
        import pandas as pd

        try:
            with file.open("rb") as stream, np.load(stream) as archive:
                manifest = CheckpointManifest(**json.loads(str(archive["plan"])))
                table = {}
                if load_table and manifest.format == _FORMAT:
                    table = {key: archive[key] for key in archive if key not in ("plan", "labels")}
                    for name, labels in json.loads(archive["labels"].tobytes()).items():
                        table[name] = pd.Series(labels, dtype="str").array.take(table[name])
        except (BadZipFile, EOFError, LookupError, OSError, TypeError, ValueError) as error:
            raise SnpcoreError(
                f"{file}: expected a part of a pair scan, found a file that cannot be read "
                f"({error}). Delete it and run the scan again"
            ) from error
        if manifest.format != _FORMAT:
            actual = manifest.format
            raise SnpcoreError(f"{file}: expected format {_FORMAT}, found {actual}. Delete it")
        return manifest, pd.DataFrame(table)
