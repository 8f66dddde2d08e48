"""A short report that reads well when printed and in a notebook."""

from collections.abc import Sequence

from rich.console import Console

from augmented_dml.report import html, terminal
from augmented_dml.report.text import Section


class Summary(str):
    """Plain text, which a notebook shows as paragraphs and tables."""

    _title: str
    _parts: Sequence[str | Section]

    @classmethod
    def of(cls, title: str, parts: Sequence[str | Section]) -> "Summary":
        """From a title, then paragraphs and tables."""

        def write(console: Console) -> None:
            console.print(terminal.line(title))
            for part in parts:
                console.print()
                console.print(terminal.line(part) if isinstance(part, str) else terminal.grid(part))

        summary = cls(terminal.uncoloured(write))
        summary._title, summary._parts = title, parts
        return summary

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return html.render("summary", title=self._title, parts=self._parts, whole=False)
