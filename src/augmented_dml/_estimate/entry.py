"""``estimate``: one call from a table to an effect."""

import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import chain, tee
from operator import methodcaller
from typing import Any, Literal

import numpy as np

from augmented_dml._core.averages import Estimand, Scope
from augmented_dml._core.blocks import allocation_test
from augmented_dml._core.data import Data
from augmented_dml._estimands.protocol import Fitted
from augmented_dml._estimands.repeat import Repeated, repeat
from augmented_dml._estimate.fits import Fits
from augmented_dml._estimate.question import Question
from augmented_dml._estimate.result import Estimate
from augmented_dml._estimate.splits import Splits
from augmented_dml._estimate.subject import Subject
from augmented_dml._learning.foreign.estimators import RandomState, integer_seed
from augmented_dml._learning.foreign.folds import Folds
from augmented_dml._origin import origin
from augmented_dml._progress import progress
from augmented_dml._tables.design import Experiment
from augmented_dml._tables.experiment import ExperimentColumns
from augmented_dml._tables.limits import check_effects
from augmented_dml._tables.names import listed
from augmented_dml._tables.options import Controls, Names, Reading
from augmented_dml._tables.roles import Roles
from augmented_dml._tables.selection import Columns
from augmented_dml.errors import AugmentedDMLWarning, InputError

# The p-value under which the arms' sizes are called wrong, as is usual in online experiments.
_MISMATCH = 0.001


def estimate(
    data: Any,
    *,
    outcome: Names,
    treatment: Names,
    controls: Controls = None,
    baseline: Any = None,
    propensity: float | str | Mapping[Any, float | str] | None = None,
    blocks: Names | None = None,
    cluster: Names | None = None,
    weights: str | None = None,
    frequency: str | None = None,
    fixed_effects: Names | None = None,
    by: str | None = None,
    instruments: Names | None = None,
    estimand: Estimand | Literal["late", "slope"] | None = None,
    scope: Scope = "population",
    trim: float | None = None,
    extrapolate: bool = False,
    model_y: Any = "auto",
    model_t: Any = "auto",
    model_z: Any = None,
    folds: int | Folds | None = None,
    splits: int | None = None,
    random_state: RandomState = 0,
    n_jobs: int | None = None,
    **reading: Any,
) -> Estimate:
    """Estimate θ in Y = θT + g(X) + U, with a right model of either g or E[T|X].

    By default the features of both models are sought once, and one ridge regression on them gives
    the estimate. What the residuals of neighbouring rows still share is then taken out of it. With
    ``folds``, ``splits`` or learners of your own, the models are cross-fitted, and splits repeat
    until the seed moves their mean by under 0.15 standard errors. The order of the rows does not
    matter.

    Parameters
    ----------
    data : pandas or polars DataFrame, or the path of a file
    outcome, treatment : str or list of str
        Column names. Several outcomes share the treatment's model, and several treatments are
        fitted jointly. Categories, or dummies that exclude each other, are arms.
    controls : list of str, or ...
        Leave out whatever the treatment affects. ``...`` takes all other columns, and ``[]``
        none. Text becomes categories, and a row with a missing control is dropped.
    baseline : optional
        The arm that the others are compared with, unless one is plainly the control.
    propensity : float, str or dict, optional
        An experiment's known chance of treatment, or a column of them, or either for each arm.
    blocks : str or list of str, optional
        The strata or pairs within which it was randomised. Their shares are the chances.
    cluster : str or list of two, optional
        Standard errors allow for clusters, and any folds keep them whole.
    weights : str, optional
        Sampling weights.
    frequency : str, optional
        How many identical observations each row stands for.
    fixed_effects : str or list, optional
        Columns such as the unit and the period. The one with the most levels is the cluster,
        unless ``cluster`` names another or is ``[]``.
    by : str, optional
        A column of segments, each of which gets its own effect. It is also a control.
    instruments : str or list of str, optional
        Columns that move the treatment, and reach the outcome in no other way. A right model of
        either g or the instruments is then enough, and none of the treatment is needed.
    estimand : {"weighted", "att", "ate", "late", "slope"}
        Which average, if the effect varies. The default is θ, which weights each row by the
        variance of its treatment given X. A yes-or-no treatment also has its average on the
        treated, and on everyone, which are estimated by augmented inverse weighting. If
        fixed effects give θ large negative weights, it is refused unless "weighted" is named.
        Over two arms, or known chances, have "ate" as their default. "late" is the average on
        those whom a yes-or-no instrument moves. "slope" is a dose's mean derivative over all rows.
    scope : {"population", "sample"}
        Whether the average is over the population that the rows were drawn from, or over these
        very rows. It changes the standard error alone, and needs a yes-or-no treatment.
    trim : float, optional
        Under "att" or "ate", drop the rows whose chance of treatment is over 1 − trim and, for
        "ate", those under trim. The estimate then describes the rest.
    extrapolate : bool
        Under an average or "slope", let the outcome model answer for rows without counterparts,
        rather than refuse. A note gives their share.
    model_y, model_t : "auto", "linear", "lasso", "forest", "boosting", estimator or list
        ``"linear"`` for both is least squares, and a list is a pool. ``model_t`` may also map
        each treatment to its learner. An estimator gets the controls as a frame if it takes one.
    model_z : optional
        The same for the instruments. By default, ``model_t`` serves.
    folds : int or list of (train, test) row positions, optional
        Cross-fit on so many folds, where 5 is usual. A list is used as the only split.
    splits : int, optional
        Cross-fit, on exactly this many splits.
    random_state : int
        Seeds the searches, any folds, and every learner that has no seed.
    n_jobs : int, optional
        How many fits joblib runs at once.
    **reading
        How the table is read, such as ``categorical``, ``drop_missing`` and ``decimal``.

    Examples
    --------
    >>> import pandas as pd
    >>> from augmented_dml.datasets import make_paper
    >>> sample = make_paper(2000, random_state=0)
    >>> data = pd.DataFrame({"y": sample.y, "t": sample.t, "x": sample.x[:, 0]})
    >>> print(estimate(data, outcome="y", treatment="t", controls="x").coef["t"].round(1))
    0.5
    """
    options = dict(locals())
    # A generator of folds can be read only once. A result without folds has an empty list.
    given = (list(folds) or None) if isinstance(folds, Iterable) else folds
    if model_z is not None and instruments is None:
        raise InputError("model_z predicts the instruments. Name them, or leave it out.")
    plan = Splits(
        model_y,
        model_t if model_z is None else model_z,
        given,
        splits,
        integer_seed(random_state),
        n_jobs,
    )
    design, (first, *others) = (
        Experiment(baseline, propensity, blocks, frequency),
        listed(outcome) or [None],
    )
    if design.is_known and not (
        isinstance(plan.model_t, str) and plan.model_t in ("auto", model_y)
    ):
        raise InputError("The chances are known, so they need no learner. Leave that option out.")
    if design.is_known and isinstance(model_y, str):
        plan = replace(plan, model_t=model_y)
    roles = Roles(first, treatment, controls, cluster, weights, fixed_effects, by, instruments)
    columns = ExperimentColumns(data, replace(roles, others=others), Reading.of(reading), design)
    question = Question.of(estimand, columns, scope, trim, extrapolate)
    plan.prepare(columns)
    with progress("Estimating"):
        outcomes = _each_outcome(columns, question.fits(columns, plan), stop_early=splits is None)
    options["folds"] = "given" if isinstance(given, list) else given
    subject = Subject.of(columns, plan.seed, question)
    subject = replace(subject, origin=origin("estimate", options, plan.seed))
    if len(lost := outcomes[0].first.solution.lost):
        term = subject.labels.rows[np.abs(lost[0]).argmax()]
        remedy = "" if by is None else " Merge that segment with another."
        raise InputError(
            f"Too few rows or clusters inform the effect of {term}, or the "
            f"{'instrument' if instruments else 'treatment'} does not vary there.{remedy}"
        )
    return Estimate(
        Fits(outcomes, _with_allocation(subject, columns, outcomes[0].first.data), plan)
    )


def _each_outcome(columns: Columns, fits: Iterator[Fitted], *, stop_early: bool) -> list[Repeated]:
    """All on the same splits, of which each takes as many as it needs."""
    names, first = columns.named.outcomes, next(fits)
    count = first.data.phi_t.shape[1]
    check_effects(len(first.data.y), count * len(names))
    own, *copies = tee(chain([first], fits), len(names))
    others = (
        map(methodcaller("on", columns.values[name]), each)
        for name, each in zip(names[1:], copies, strict=True)
    )
    return [repeat(each, np.eye(count), stop_early=stop_early) for each in (own, *others)]


def _with_allocation(subject: Subject, columns: ExperimentColumns, data: Data) -> Subject:
    """With the test of the arms' sizes, and a warning if chance cannot explain them."""
    if (stated := columns.stated) is None:
        return subject
    clusters = columns.plain_data(columns.named.treatments).clusters
    test, notes = allocation_test(replace(data, clusters=clusters), stated), [*subject.notes]
    if test[2] < _MISMATCH:
        sizes = zip(data.arm_names, data.arms @ data.repeats, data.repeats @ stated, strict=True)
        found = "; ".join(f"{seen:,.0f} {arm} against {due:,.0f}" for arm, seen, due in sizes)
        notes.append(
            f"The arms' sizes contradict the chances stated ({found}; p = {test[2]:.1g}). Either "
            "those are wrong, or rows were lost from an arm, which biases the estimate."
        )
        warnings.warn(notes[-1], AugmentedDMLWarning, stacklevel=3)
    return replace(subject, allocation=test, notes=notes)
