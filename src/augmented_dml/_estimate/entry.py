"""``estimate``: one call from a table to an effect."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np

from augmented_dml._core.data import Data
from augmented_dml._core.scores import ADML
from augmented_dml._engine.fit import Fit, Specification, fit_model
from augmented_dml._engine.repeat import repeat, split_cap
from augmented_dml._estimate.models import choose_learners
from augmented_dml._estimate.result import Estimate
from augmented_dml._estimate.subject import Subject
from augmented_dml._nuisance.estimators import RandomState, draw_seed, integer_seed
from augmented_dml._nuisance.folds import Folds, checked_folds, draw_folds, keeps_whole
from augmented_dml._progress import progress
from augmented_dml._tables.options import Names, Reading
from augmented_dml._tables.order import canonical_order
from augmented_dml._tables.roles import Roles
from augmented_dml._tables.selection import Columns
from augmented_dml.errors import InputError


def estimate(
    data: Any,
    *,
    outcome: str,
    treatment: Names,
    controls: Names | None = None,
    cluster: Names | None = None,
    weights: str | None = None,
    fixed_effects: Names | None = None,
    by: str | None = None,
    model_y: Any = "auto",
    model_t: Any = "auto",
    folds: int | Folds = 5,
    splits: int | None = None,
    random_state: RandomState = 0,
    n_jobs: int | None = None,
    **reading: Any,
) -> Estimate:
    """Estimate θ in Y = θT + g(X) + U, with a right model of either g or E[T|X].

    The score is ADML in g mode. The estimate is the mean over random splits, which are repeated
    until the seed moves it by under 0.15 standard errors, or until a cap. The order of the rows
    does not matter.

    Parameters
    ----------
    data : pandas or polars DataFrame, or the path of a file
    outcome, treatment : str
        Column names. Several treatments are fitted jointly.
    controls : list of str, optional
        By default, all other columns. Text becomes categories.
    cluster : str or list of two, optional
        Folds keep clusters whole, and standard errors allow for them.
    weights : str, optional
        Sampling weights.
    fixed_effects : str or list, optional
        Columns such as the unit and the period. Without ``cluster``, the first is the cluster.
    by : str, optional
        A column of segments, each of which gets its own effect. It is also a control.
    model_y, model_t : "auto", "linear", "lasso", "forest", "boosting", estimator or list
        ``"auto"`` is the pool, and a list is a pool of your own. ``model_t`` may also map each
        treatment to its learner. An estimator gets the controls as a frame if it takes one.
    folds : int or list of (train, test) row positions
        A list is used as the only split.
    splits : int, optional
        Make exactly this many splits.
    random_state : int
        Seeds the folds, and every learner that has no seed.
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
    >>> print(estimate(data, outcome="y", treatment="t").coef["t"].round(1))
    0.5
    """
    seed = integer_seed(random_state)
    is_drawn = not hasattr(folds, "__iter__")
    _check_counts(folds, splits, is_drawn=is_drawn)
    roles = Roles(outcome, treatment, controls, cluster, weights, fixed_effects, by)
    columns = Columns(data, roles, Reading.of(reading))
    if is_drawn:
        columns.keep(canonical_order(columns))
    sample = columns.data(columns.named.treatments)
    if np.ptp(sample.within(sample.y)) == 0:
        within = " within the fixed effects" * bool(sample.fixed_effects)
        raise InputError(f"The outcome is constant{within}, so there is no effect to estimate.")

    def fits() -> Iterator[Fit]:
        rng, n = np.random.RandomState(seed), len(sample.y)
        for _ in range((splits or split_cap(n)) if is_drawn else 1):
            own_seed = draw_seed(rng)
            learners = choose_learners(model_y, model_t, columns.named.treatments, own_seed)
            if isinstance(folds, Integral | int):
                split = draw_folds(n, int(folds), draw_seed(rng), sample.clusters)
            else:
                split = _on_kept_rows(folds, columns, sample)
            yield fit_model(
                sample, Specification(ADML, learners, split, seed=own_seed), n_jobs=n_jobs
            )

    with progress("Estimating"):
        repeated = repeat(fits(), np.eye(sample.phi_t.shape[1]), stop_early=splits is None)
    subject = Subject.of(columns, seed)
    if len(lost := repeated.first.solution.lost):
        term = subject.terms[np.abs(lost[0]).argmax()]
        raise InputError(
            f"Too few rows or clusters inform the effect of {term}, or the treatment does not "
            "vary there. Merge that segment with another."
        )
    return Estimate(repeated, subject)


def _check_counts(folds: Any, splits: Any, *, is_drawn: bool) -> None:
    if is_drawn and not (isinstance(folds, Integral) and int(folds) >= 2):
        raise InputError(
            f"folds must be a whole number from 2, or a list of (train, test) rows, not {folds!r}."
        )
    if splits is not None and not (isinstance(splits, Integral) and int(splits) >= 1):
        raise InputError(f"splits must be None or a whole number from 1, not {splits!r}.")
    if not is_drawn and splits not in (None, 1):
        raise InputError("A list of folds is one split. Leave out splits, or give folds a number.")


def _on_kept_rows(given: Folds, columns: Columns, data: Data) -> Folds:
    """A user's folds, whose positions count the table's rows, among the rows that were kept."""
    position = np.full(columns.table_rows, -1)
    position[columns.rows] = np.arange(len(columns.rows))
    pairs = ((position[a], position[b]) for a, b in checked_folds(given, len(position), "folds"))
    folds = [(train[train >= 0], test[test >= 0]) for train, test in pairs]
    if sum(len(test) for _, test in folds) < len(columns.rows):
        raise InputError("folds must test every row once. Use KFold, or give folds a number.")
    if not keeps_whole(folds, data.clusters):
        raise InputError("folds splits a cluster. Use GroupKFold, or give folds a number.")
    return folds
