"""``augmented-dml estimate``."""

from contextlib import suppress
from enum import Enum
from fractions import Fraction
from typing import Annotated, Any, cast

import typer

import augmented_dml
from augmented_dml.cli import _options as o
from augmented_dml.errors import InputError


class Show(str, Enum):
    """The results that follow from an estimate."""

    effects = "effects"
    means = "means"
    lift = "lift"
    ratio = "ratio"
    itt = "itt"
    curve = "curve"
    elasticity = "elasticity"


@o.reads_a_table
def estimate(
    context: typer.Context,
    file: o.File,
    outcome: Annotated[list[str], o.option("The outcome, or several.", "COLUMN...")],
    treatment: o.Treatment,
    controls: o.Controls = None,
    all_controls: o.AllControls = False,
    no_controls: o.NoControls = False,
    baseline: Annotated[str | None, o.option("The arm to compare the others with.", "ARM")] = None,
    propensity: Annotated[
        list[str] | None, o.option("The known chance, or its column.", "[ARM=]CHANCE...")
    ] = None,
    blocks: Annotated[list[str] | None, o.option("An experiment's strata.", "COLUMN...")] = None,
    frequency: Annotated[str | None, o.option("How many observations each row is.")] = None,
    show: Annotated[Show, typer.Option(help="What to print and write.")] = Show.effects,
    at: Annotated[list[float] | None, o.option("The doses of --show curve.", "DOSE...")] = None,
    cluster: o.Cluster = None,
    no_clusters: o.NoClusters = False,
    weights: o.Weights = None,
    fixed_effects: o.FixedEffects = None,
    by: Annotated[str | None, o.option("Segments, each of which gets its own effect.")] = None,
    instruments: o.Instruments = None,
    estimand: Annotated[str | None, o.option("weighted, att, ate, late or slope.", "NAME")] = None,
    scope: Annotated[str, o.option("population, or sample.", "NAME")] = "population",
    trim: Annotated[
        float | None, o.option("Drop rows whose chance is this near 0 or 1.", "CHANCE")
    ] = None,
    extrapolate: o.Extrapolate = False,
    model_y: o.ModelY = "auto",
    model_t: o.ModelT = "auto",
    model_z: Annotated[
        str | None, o.option("The instruments' learner; by default, --model-t.", "NAME")
    ] = None,
    folds: Annotated[int | None, o.option("Cross-fit, on so many folds.", "N")] = None,
    splits: Annotated[int | None, o.option("Cross-fit, on so many splits.", "N")] = None,
    seed: o.Seed = 0,
    jobs: o.Jobs = None,
    latex: o.Latex = None,
    html: o.Html = None,
    csv: o.Csv = None,
    save: o.Save = None,
) -> None:
    """Estimate a treatment's effect from a table.

    Errors exit with 2.
    """
    with o.reporting_errors():
        o.check_outputs(file, [latex, html, csv, save])
        if at and show is not Show.curve:
            raise InputError("--at needs --show curve.")
        result = augmented_dml.estimate(
            file,
            by=by,
            baseline=baseline,
            propensity=_chances(propensity or []),
            blocks=blocks or None,
            frequency=frequency,
            estimand=cast("Any", estimand),
            scope=cast("Any", scope),
            trim=trim,
            extrapolate=extrapolate,
            model_y=model_y,
            model_t=model_t,
            model_z=model_z,
            folds=folds,
            splits=splits,
            **o.table_arguments(context),
        )
        shown = result if show is Show.effects else getattr(result, show.value)
        shown = result.curve(at) if at else shown
        o.publish(shown() if callable(shown) else shown, latex, html, csv, save)


def _chances(entries: list[str]) -> Any:
    """One chance or column, or a dict of them by arm."""
    given: dict[str, float | str] = {}
    for arm, _, chance in (entry.rpartition("=") for entry in entries):
        given[arm] = chance
        with suppress(ValueError, ZeroDivisionError):
            given[arm] = float(Fraction(chance))
    if len(given) < len(entries) or ("" in given and len(given) > 1):
        raise InputError("Give --propensity one value, or each arm's own as ARM=CHANCE.")
    return given.get("", given or None)
