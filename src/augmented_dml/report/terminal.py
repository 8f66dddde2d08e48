"""The audit in a terminal."""

import io
from collections.abc import Iterator

from rich import box
from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from augmented_dml.report import content
from augmented_dml.report.records import AuditRecord

_STYLES = {"sensitive": "bold red", "inconclusive": "bold yellow", "no sensitivity found": "bold"}


def _text(words: str, style: str = "") -> Text:
    return Text(content.printable(words), style=style)


def _table(section: content.Section) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_header=bool(section.header), show_edge=False)
    for label in section.header or ("", ""):
        table.add_column(label, overflow="fold")
    for row in section.rows:
        table.add_row(*map(_text, row))
    return table


def _parts(audit: AuditRecord) -> Iterator[RenderableType | list[str]]:
    for effect in audit.effects:
        yield _text(f"{content.title(effect)}: {effect.verdict}", _STYLES[effect.verdict])
        yield _text(" ".join(content.headline(effect)))
        for finding in effect.findings:
            yield _text(f"Also found: {finding.name}. {finding.message}")
        yield ""
        yield _text(content.advice(effect))
        yield effect.next_step.split("\n")
        for section in content.sections(effect, audit.seed, audit.versions):
            yield ""
            yield _text(section.title, "bold")
            if section.caption:
                yield _text(section.caption, "dim")
            yield _table(section)
        yield ""
    yield _text(content.SCOPE, "dim")


def show(audit: AuditRecord, console: Console) -> None:
    """Print the report."""
    for part in _parts(audit):
        if isinstance(part, list):
            # Code is never wrapped, so that it can be pasted.
            for line in part:
                console.print(_text(line, "cyan"), soft_wrap=True)
        else:
            console.print(part)


def plain_text(audit: AuditRecord) -> str:
    """The report without colour."""
    buffer = io.StringIO()
    show(audit, Console(file=buffer, width=100, color_system=None, force_jupyter=False))
    return "\n".join(line.rstrip() for line in buffer.getvalue().splitlines())
