"""Several fits side by side, as a journal prints them."""

import csv
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd
from rich import box
from rich.table import Table as Grid

from augmented_dml._files import FilePath, written
from augmented_dml.report import html, latex, terminal
from augmented_dml.report.column import UNKNOWN, Column, Term
from augmented_dml.report.text import number, printable

_UNSTARRED = "An effect has stars only if its instruments are known to be strong."
_LEVELS = (0.1, 0.05, 0.01)


class _Cell(NamedTuple):
    text: str = ""
    stars: str = ""
    is_number: bool = False


_Block = list[tuple[str, list[_Cell]]]


@dataclass(frozen=True, repr=False)
class Table:
    """A column for each fit, with standard errors in parentheses. :func:`table` makes one.

    Each ``to_`` method but ``to_frame`` returns text, and also writes it to ``path`` if given.
    """

    columns: Mapping[str, Column]
    digits: int | None = None
    stars: bool = True
    # The terms in turn, and the lower rows that come last.
    order: Sequence[str] = ()
    last: Sequence[str] = ()

    def to_frame(self) -> pd.DataFrame:
        """The unrounded numbers, with a row for each model and term."""
        rows = [(title, c.outcome, *term) for title, c in self.columns.items() for term in c.terms]
        return pd.DataFrame(rows, columns=["model", "outcome", "term", *Term._fields[1:]])

    def to_csv(self, path: FilePath | None = None) -> str:
        """The table with unrounded numbers. Text that a spreadsheet would run gets a quote mark.

        Parameters
        ----------
        path : str or Path, optional
            Where to write it. The text is returned in any case.
        """
        rows: list[list[Any]] = [
            ["term", "statistic", *self.columns],
            ["", "Outcome", *(column.outcome for column in self.columns.values())],
        ]
        for name, terms in self._terms.items():
            for j, statistic in enumerate(Term._fields[1:], 1):
                rows.append([name, statistic, *("" if t is None else t[j] for t in terms)])
        rows += [["", label, *values] for label, values in self._details.items()]
        buffer = io.StringIO()
        csv.writer(buffer, lineterminator="\n").writerows([*map(_inert, row)] for row in rows)
        return written(buffer.getvalue(), path)

    def to_latex(self, path: FilePath | None = None) -> str:
        """A ``tabular`` with its notes, for a document that loads ``booktabs``.

        Parameters
        ----------
        path : str or Path, optional
            Where to write it. The text is returned in any case.
        """

        def cell(c: _Cell) -> str:
            text = latex.escape(c.text)
            text = text.replace("-", "$-$") if c.is_number else text
            return text + f"\\rlap{{$^{{{c.stars}}}$}}" if c.stars else text

        lines = [f"\\begin{{tabular}}{{l{'c' * len(self.columns)}}}", r"\toprule"]
        lines += [" & ".join(map(latex.escape, row)) + r" \\" for row in self._header]
        for block in self._blocks:
            lines.append(r"\midrule")
            lines += [" & ".join([latex.escape(k), *map(cell, v)]) + r" \\" for k, v in block]
        notes = latex.escape(" ".join(self._notes))
        lines += [r"\bottomrule", r"\end{tabular}", "", rf"\smallskip{{\footnotesize {notes}\par}}"]
        return written("\n".join(lines) + "\n", path)

    def to_html(self, path: FilePath | None = None) -> str:
        """One offline page, with the coefficient plot.

        Parameters
        ----------
        path : str or Path, optional
            Where to write it. The text is returned in any case.
        """
        from augmented_dml.report.coefficients import height

        image = html.picture(self.plot, height([*self.columns.values()]), width=6.4)
        return written(self._html(whole=True, image=image), path)

    def plot(self, ax: Any = None) -> Any:
        """Draw the estimates and their 95% intervals on a Matplotlib axis, and return it.

        Parameters
        ----------
        ax : Axes, optional
            By default, that of a new figure.
        """
        from augmented_dml.report.coefficients import draw_coefficients

        return draw_coefficients(self.columns, ax)

    def __repr__(self) -> str:
        grid = Grid(box=box.HORIZONTALS, show_header=False)
        for justify in ["left"] + ["center"] * len(self.columns):
            grid.add_column(justify=justify)  # type: ignore[arg-type]
        for row in self._header:
            grid.add_row(*map(terminal.line, row))
        for block in self._blocks:
            grid.add_section()
            for label, cells in block:
                grid.add_row(*map(terminal.line, [label, *(c.text + c.stars for c in cells)]))
        body = terminal.uncoloured(lambda console: console.print(grid), width=10_000)
        return "\n".join([body, *map(printable, self._notes)])

    def _repr_html_(self) -> str:
        return self._html(whole=False, image=None)

    def _html(self, **values: Any) -> str:
        parts = {"header": self._header, "blocks": self._blocks, "notes": self._notes}
        return html.render("journal", title="Estimates", **parts, **values)

    @property
    def _terms(self) -> dict[str, list[Term | None]]:
        by_name = [{term.name: term for term in c.terms} for c in self.columns.values()]
        names = self.order or [name for terms in by_name for name in terms]
        return {name: [each.get(name) for each in by_name] for name in names}

    @property
    def _details(self) -> dict[str, list[str | float]]:
        of_each = [column.details for column in self.columns.values()]
        rows = {label: [each.get(label, "") for each in of_each] for d in of_each for label in d}
        rows |= {label: rows.pop(label) for label in self.last}
        return {label: row for label, row in rows.items() if set(row) - {"", UNKNOWN}}

    @property
    def _header(self) -> list[list[str]]:
        return [["", *self.columns], ["", *(column.outcome for column in self.columns.values())]]

    @property
    def _blocks(self) -> tuple[_Block, _Block]:
        upper: _Block = []
        for name, terms in self._terms.items():
            is_weak = [name in column.weak for column in self.columns.values()]
            coefs, errors = zip(*map(self._cells, terms, is_weak), strict=True)
            upper += [(name, [*coefs]), ("", [*errors])]
        firsts = [column.terms[0].se for column in self.columns.values()]
        return upper, [(k, [*map(self._detail, own, firsts)]) for k, own in self._details.items()]

    def _detail(self, value: str | float, se: float) -> _Cell:
        """A number has three digits, or as many places as its column's first error."""
        if not isinstance(value, float):
            return _Cell(f"{value:,}" if isinstance(value, int) else value)
        text = (
            number(value, min(abs(value), se))
            if self.digits is None
            else f"{value:,.{self.digits}f}"
        )
        return _Cell("" if pd.isna(value) else text, "", True)

    def _cells(self, term: Term | None, is_weak: bool) -> tuple[_Cell, _Cell]:
        if term is None or pd.isna(term.coef):
            return _Cell(), _Cell()
        coef, se = (
            number(value, term.se) if self.digits is None else f"{value:,.{self.digits}f}"
            for value in (term.coef, term.se)
        )
        stars = "*" * sum(self.stars and not is_weak and term.p_value < level for level in _LEVELS)
        return _Cell(coef, stars, True), _Cell("" if pd.isna(term.se) else f"({se})", "", True)

    @property
    def _notes(self) -> list[str]:
        stars = ", ".join(f"{'*' * k} p < {level}" for k, level in enumerate(_LEVELS, 1))
        titles: dict[str, list[str]] = {}
        for title, column in self.columns.items():
            for note in [*column.notes, *([_UNSTARRED] if self.stars and column.weak else [])]:
                titles.setdefault(note, []).append(title)
        return ["Standard errors are in parentheses." + (f" {stars}." if self.stars else "")] + [
            note if len(some) == len(self.columns) else f"{', '.join(some)}: {note}"
            for note, some in titles.items()
        ]


def _inert(cell: Any) -> Any:
    """A cell that no spreadsheet takes for a formula."""
    if not isinstance(cell, str):
        return cell
    text = printable(cell)
    return "'" + text if text.lstrip().startswith(("=", "+", "-", "@")) else text
