"""The audit as one offline page."""

import base64
import io
import warnings

import jinja2
from matplotlib import rc_context
from matplotlib.figure import Figure

from augmented_dml.report import content, plots
from augmented_dml.report.records import AuditRecord, EffectAudit


def _picture(name: str, effect: EffectAudit, height: float) -> str:
    """One of the plots, as the address of an inline image."""
    buffer = io.BytesIO()
    settings = {"svg.hashsalt": "audit", "svg.fonttype": "path", "text.usetex": False}
    with rc_context(settings), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", message="Glyph .* missing from font")
        figure = Figure(figsize=(4.8, height), layout="constrained")
        getattr(plots, name)(effect, figure.subplots())
        figure.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(buffer.getvalue()).decode()}"


def page(audit: AuditRecord, *, whole: bool = True) -> str:
    """The whole document, or only the part to show in a notebook."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("augmented_dml.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    template = environment.get_template("audit.html.jinja")
    return template.render(audit=audit, content=content, picture=_picture, whole=whole)
