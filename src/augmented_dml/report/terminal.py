"""Reports in a terminal."""

import io
from collections.abc import Callable, Iterator

from rich import box
from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from augmented_dml.report import content
from augmented_dml.report.records import AuditRecord
from augmented_dml.report.text import Section, printable

_STYLES = {"sensitive": "bold red", "inconclusive": "bold yellow", "no sensitivity found": "bold"}


def line(words: str, style: str = "") -> Text:
    """Words that Rich will not read as markup."""
    return Text(printable(words), style=style)


def grid(section: Section) -> Table:
    """A section's table."""
    table = Table(box=box.SIMPLE_HEAD, show_header=bool(section.header), show_edge=False)
    for label in section.header or ("", ""):
        table.add_column(line(label), overflow="fold")
    for row in section.rows:
        table.add_row(*map(line, row))
    return table


def _parts(audit: AuditRecord, *, detail: bool) -> Iterator[RenderableType | list[str]]:
    for effect in audit.effects:
        yield line(f"{content.title(effect)}: {effect.heading}", _STYLES[effect.verdict])
        yield line(" ".join(content.headline(effect)))
        for finding in content.further(effect):
            yield line(f"Also found: {finding.name}. {finding.message}")
        for note in effect.setup.notes:
            yield line(f"Note: {note}")
        yield ""
        yield line(content.advice(effect))
        yield effect.next_step.split("\n")
        for section in content.sections(effect, audit.seed, audit.versions, detail=detail):
            yield ""
            yield line(section.title, "bold")
            if section.caption:
                yield line(section.caption, "dim")
            yield grid(section)
        yield ""
    yield line(content.SCOPE + (not detail) * f" {content.MORE}", "dim")


class _Terminal(Console):
    def on_broken_pipe(self) -> None:
        """Leave a closed pipe to the caller. Rich would exit with 1, which means a verdict."""
        raise BrokenPipeError("The output was closed.")


def terminal() -> Console:
    """The standard output."""
    return _Terminal()


def show(audit: AuditRecord, console: Console, *, detail: bool) -> None:
    """Print the report."""
    for part in _parts(audit, detail=detail):
        if isinstance(part, list):
            # Code is never wrapped, so that it can be pasted.
            for code in part:
                console.print(line(code, "cyan"), soft_wrap=True)
        else:
            console.print(part)


def plain_text(audit: AuditRecord, *, detail: bool) -> str:
    """The report without colour."""
    return uncoloured(lambda console: show(audit, console, detail=detail))


def uncoloured(write: Callable[[Console], object], width: int = 100) -> str:
    """What ``write`` prints on a console."""
    buffer = io.StringIO()
    write(Console(file=buffer, width=width, color_system=None, force_jupyter=False))
    return "\n".join(row.rstrip() for row in buffer.getvalue().splitlines())
