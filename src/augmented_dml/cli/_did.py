"""``augmented-dml did``."""

from typing import Annotated, Any, cast

import typer

import augmented_dml
from augmented_dml.cli import _options as o
from augmented_dml.errors import InputError


@o.reads_a_table
def did(
    context: typer.Context,
    file: o.File,
    outcome: o.Outcome,
    time: Annotated[str, o.option("The period: numbers or dates.")],
    treatment: Annotated[str | None, o.option("Yes or no in each row.")] = None,
    start: Annotated[str | None, o.option("Or the first treated period.")] = None,
    unit: Annotated[str | None, o.option("The unit of a panel.")] = None,
    group: Annotated[str | None, o.option("Or the group of repeated cross-sections.")] = None,
    controls: o.Controls = None,
    all_controls: o.AllControls = False,
    no_controls: o.NoControls = False,
    cluster: o.Cluster = None,
    no_clusters: o.NoClusters = False,
    weights: o.Weights = None,
    comparison: Annotated[str, o.option("'not yet', or never.", "NAME")] = "not yet",
    anticipation: Annotated[int, o.option("Periods in which it is foreseen.", "N")] = 0,
    by: Annotated[str | None, o.option("Effects by event, cohort, time or cell.", "NAME")] = None,
    window: Annotated[
        tuple[float, float] | None, o.option("With --by, the event times to use.", "FIRST LAST")
    ] = None,
    balanced: Annotated[
        bool, typer.Option("--balanced", help="With --by, only the cohorts seen at all of them.")
    ] = False,
    extrapolate: o.Extrapolate = False,
    model_y: o.ModelY = "auto",
    model_t: o.ModelT = "auto",
    seed: o.Seed = 0,
    jobs: o.Jobs = None,
    latex: o.Latex = None,
    html: o.Html = None,
    csv: o.Csv = None,
    save: o.Save = None,
) -> None:
    """Estimate the effect of adopting a treatment, by differences in differences.

    Errors exit with 2.
    """
    with o.reporting_errors():
        o.check_outputs(file, [latex, html, csv, save])
        if (window or balanced) and not by:
            raise InputError("--window and --balanced need --by, as in --by event.")
        result = augmented_dml.did(
            file,
            time=time,
            start=start,
            unit=unit,
            group=group,
            comparison=cast("Any", comparison),
            anticipation=anticipation,
            extrapolate=extrapolate,
            model_y=model_y,
            model_t=model_t,
            **o.table_arguments(context),
        )
        o.publish(
            result.by(cast("Any", by), window, balanced) if by else result, latex, html, csv, save
        )
