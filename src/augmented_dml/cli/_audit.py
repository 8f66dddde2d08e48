"""``augmented-dml audit``."""

from enum import Enum
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

import augmented_dml
from augmented_dml._files import write_all
from augmented_dml.cli import _options as o
from augmented_dml.errors import InputError


class FailOn(str, Enum):
    """The mildest verdict that fails the command."""

    sensitive = "sensitive"
    inconclusive = "inconclusive"


@o.reads_a_table
def audit(
    context: typer.Context,
    file: o.File,
    outcome: o.Outcome,
    treatment: o.Treatment,
    controls: o.Controls = None,
    all_controls: o.AllControls = False,
    no_controls: o.NoControls = False,
    cluster: o.Cluster = None,
    no_clusters: o.NoClusters = False,
    weights: o.Weights = None,
    fixed_effects: o.FixedEffects = None,
    instruments: o.Instruments = None,
    model_y: Annotated[
        str | None,
        o.option("The outcome learner: linear (default), lasso, forest, boosting.", "NAME"),
    ] = None,
    model_t: Annotated[str | None, o.option("The treatment learner, likewise.", "NAME")] = None,
    m_hat: Annotated[str | None, o.option("Your out-of-fold predictions of the treatment.")] = None,
    l_hat: Annotated[str | None, o.option("Your out-of-fold predictions of the outcome.")] = None,
    g_hat: Annotated[str | None, o.option("Your predictions of g, for the IV-type score.")] = None,
    fold: Annotated[str | None, o.option("The test fold of each of your predictions.")] = None,
    tolerance: Annotated[float, o.option("The smallest move that counts, in SEs.", "X")] = 0.5,
    seed: o.Seed = 0,
    jobs: o.Jobs = None,
    html: Annotated[Path | None, o.option("Write the report as one offline page.", "OUT")] = None,
    json: Annotated[Path | None, o.option("Write the result as JSON.", "OUT")] = None,
    detail: Annotated[
        bool, typer.Option("--detail", help="Add the losses, other scores and every check.")
    ] = False,
    fail_on: Annotated[
        FailOn | None, typer.Option(help="Exit with 1 on this verdict or a worse one.")
    ] = None,
) -> None:
    """Ask whether a table's analysis rests on a wrong treatment or outcome model.

    Errors exit with 2.
    """
    from augmented_dml.report.terminal import show, terminal

    with o.reporting_errors():
        o.check_outputs(file, [html, json])
        options: dict[str, Any] = o.table_arguments(context) | {"tolerance": tolerance}
        predictions: dict[str, Any] = {"m_hat": m_hat, "l_hat": l_hat, "g_hat": g_hat, "fold": fold}
        if not any(predictions.values()):
            options |= {"model_y": model_y or "linear", "model_t": model_t or "linear"}
            result = augmented_dml.audit_frame(file, **options)
        elif model_y or model_t or instruments:
            raise InputError(
                "Give either learners (--model-y, --model-t) and any --instruments, or columns of "
                "predictions."
            )
        else:
            result = augmented_dml.audit_predictions(file, **predictions, **options)
        views = ((html, partial(result.to_html, detail=detail)), (json, result.to_json))
        try:
            write_all({path: view() for path, view in views if path})
        finally:
            show(result, terminal(), detail=detail)
    if fail_on and result.verdict in ("sensitive", fail_on.value):
        raise typer.Exit(1)
