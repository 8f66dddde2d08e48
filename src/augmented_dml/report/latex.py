"""The audit as LaTeX, for a document that loads ``booktabs``."""

from augmented_dml.report import content
from augmented_dml.report.records import AuditRecord
from augmented_dml.report.text import Section, printable

_SIGNS = {"≥": r"\geq", "≤": r"\leq", "≠": r"\neq", "≈": r"\approx", "−": "-", "Δ": r"\Delta"}
_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"[": "{[}", "]": "{]}", "*": "{*}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
    # Signs that are common in labels, and that pdfLaTeX does not know.
    | {sign: f"${name}$" for sign, name in _SIGNS.items()}
)


def escape(text: str) -> str:
    return printable(text).translate(_ESCAPES)


def _table(section: Section) -> list[str]:
    # Each column's share of the line follows its longest cell, within bounds.
    rows = [section.header, *section.rows] if section.header else section.rows
    widths = [min(max(8, *map(len, column)), 45) for column in zip(*rows, strict=True)]
    room = 1 - 0.04 * len(widths)
    layout = "".join(f"p{{{room * width / sum(widths):.2f}\\linewidth}}" for width in widths)
    lines = [" & ".join(map(escape, row)) + r" \\" for row in rows]
    if section.header:
        lines.insert(1, r"\midrule")
    return [
        f"\\paragraph{{{escape(section.title)}}} {escape(section.caption)}\\mbox{{}}",
        "",
        f"\\noindent\\begin{{tabular}}{{{layout}}}",
        r"\toprule",
        *lines,
        r"\bottomrule",
        r"\end{tabular}",
        "",
    ]


def fragment(audit: AuditRecord, *, detail: bool) -> str:
    """The verdict, its reasons and the tables."""
    lines = []
    for effect in audit.effects:
        lines.append(f"\\subsection*{{{escape(content.title(effect))}: {escape(effect.heading)}}}")
        words = [*content.headline(effect), *(f.message for f in content.further(effect))]
        lines += [escape(" ".join([*words, *effect.setup.notes])), ""]
        for section in content.sections(effect, audit.seed, audit.versions, detail=detail):
            lines += _table(section)
    return "\n".join([*lines, escape(content.SCOPE), ""])
