"""Reports as offline pages."""

import base64
import io
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import jinja2

from augmented_dml.report import content
from augmented_dml.report.records import AuditRecord, EffectAudit


def picture(draw: Callable[[Any], object], height: float, width: float = 4.8) -> str:
    """What ``draw`` puts on an axis, as the address of an inline image."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    buffer = io.BytesIO()
    settings = {"svg.hashsalt": "audit", "svg.fonttype": "path", "text.usetex": False}
    with rc_context(settings), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", message="Glyph .* missing from font")
        figure = Figure(figsize=(width, height), layout="constrained")
        draw(figure.subplots())
        figure.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(buffer.getvalue()).decode()}"


def render(template: str, **values: Any) -> str:
    """One of the templates, with every value escaped."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("augmented_dml.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template(f"{template}.html.jinja").render(**values)


def page(audit: AuditRecord, *, whole: bool = True, detail: bool = False) -> str:
    """The audit's whole document, or only the part to show in a notebook."""
    from augmented_dml.report import plots

    def plot(name: str, effect: EffectAudit, height: float) -> str:
        return picture(partial(getattr(plots, name), effect), height)

    title = f"Audit: {audit.heading}"
    return render(
        "audit", audit=audit, content=content, picture=plot, whole=whole, title=title, detail=detail
    )
