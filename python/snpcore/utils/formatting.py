"""Text and HTML representations of results, for terminals and notebooks."""

from abc import ABC, abstractmethod
from html import escape
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

_TABLE_STYLE: dict[str, Any] = {
    "index": False,
    "max_rows": 20,
    "na_rep": "",
    "float_format": lambda value: f"{value:z.3f}" if not 0 < value < 0.001 else f"{value:.1e}",
}


class DisplayMixin(ABC):
    """Derives `__repr__` and `_repr_html_` from a list of paragraphs and tables."""

    @abstractmethod
    def _get_display_blocks(self) -> "list[str | pd.DataFrame]":
        """Return the paragraphs and tables to display. Empty ones are skipped."""

    def __repr__(self) -> str:
        blocks = filter(len, self._get_display_blocks())
        return "\n\n".join(b if isinstance(b, str) else b.to_string(**_TABLE_STYLE) for b in blocks)

    def _repr_html_(self) -> str:
        blocks = filter(len, self._get_display_blocks())
        return "".join(
            f"<pre>{escape(b)}</pre>" if isinstance(b, str) else b.to_html(**_TABLE_STYLE)
            for b in blocks
        )


def truncate_text(value: object, max_length: int) -> str:
    """Convert `value` to text of at most `max_length` characters, with an ellipsis if cut."""
    text = str(value)
    return text if len(text) <= max_length else text[: max_length - 1] + "\N{HORIZONTAL ELLIPSIS}"
