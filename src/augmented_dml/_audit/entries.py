"""The audit's entry points."""

from os import PathLike
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from augmented_dml._audit.result import Audit
from augmented_dml._audit.run import run_audit
from augmented_dml._audit.tables import table_analysis
from augmented_dml._fits import read_fit
from augmented_dml._nuisance.estimators import Estimator, RandomState, integer_seed
from augmented_dml._nuisance.learners import Learners, Pool
from augmented_dml._nuisance.named import LearnerName, named_learner
from augmented_dml._nuisance.twins import regressor_twin
from augmented_dml._progress import progress
from augmented_dml._tables.columns import Table
from augmented_dml._tables.files import read_table
from augmented_dml._tables.roles import Arrays, Columns, Names, Roles
from augmented_dml.errors import InputError


def audit(
    fit: Any,
    *,
    Y: Any = None,
    T: Any = None,
    X: Any = None,
    W: Any = None,
    groups: Any = None,
    sample_weight: Any = None,
    challenger: Pool = "auto",
    tolerance: float = 0.5,
    random_state: RandomState = None,
    n_jobs: int | None = None,
) -> Audit:
    """Ask whether a fitted estimate rests on a wrong treatment or outcome model.

    The analysis is repeated with a pool of flexible learners on the same folds. It is
    ``"sensitive"`` if the estimate moves significantly, and by more than ``tolerance``. The
    audit compares the models tried; it does not test for unmeasured confounding.

    Parameters
    ----------
    fit : DoubleMLPLR or LinearDML
        OutOfFold, stock or ours. It is left untouched.
    Y, T, X, W, groups, sample_weight
        What a ``LinearDML`` was fitted on, unless it cached its values.
    challenger : "auto" or list of estimators
        The pool, which the user's own learners join.
    tolerance : float
        The smallest move that counts, in reported standard errors.
    random_state : int, optional
        The result records the seed in any case.
    n_jobs : int, optional
        How many fits joblib runs at once.
    """
    seed = integer_seed(random_state)
    data = {"Y": Y, "T": T, "X": X, "W": W, "groups": groups, "sample_weight": sample_weight}
    with progress("Auditing"):
        return run_audit(read_fit(fit, data, seed=seed, n_jobs=n_jobs), challenger, tolerance, seed)


def audit_frame(
    data: Any,
    *,
    outcome: str,
    treatment: Names,
    controls: Names | None = None,
    cluster: Names | None = None,
    weights: str | None = None,
    model_y: LearnerName | Estimator = "linear",
    model_t: LearnerName | Estimator = "linear",
    categorical: Names = (),
    drop_missing: bool = False,
    decimal: str = ".",
    challenger: Pool = "auto",
    tolerance: float = 0.5,
    random_state: RandomState = None,
    n_jobs: int | None = None,
) -> Audit:
    """Audit the usual analysis of a table: partialling out on five folds. It needs no host.

    Parameters
    ----------
    data : pandas or polars DataFrame
    outcome, treatment, controls, cluster, weights
        Column names. Controls default to all other columns; text becomes categories.
    model_y, model_t : {"linear", "lasso", "forest", "boosting"} or estimator
        The learners under audit.
    categorical
        Numeric controls to treat as categories.
    drop_missing : bool
        Drop incomplete rows. Otherwise a missing control is marked by an indicator, and any
        other missing value is an error.
    decimal : {".", ","}
        The decimal mark of numbers stored as text.
    challenger, tolerance, random_state, n_jobs
        As in :func:`audit`.

    Examples
    --------
    >>> import pandas as pd
    >>> from augmented_dml.datasets import make_paper
    >>> sample = make_paper(1000, random_state=0)
    >>> data = pd.DataFrame({"y": sample.y, "t": sample.t, "x": sample.x[:, 0]})
    >>> audit_frame(data, outcome="y", treatment="t", random_state=0).verdict
    'sensitive'
    """
    seed = integer_seed(random_state)
    m, l = named_learner("model_t", model_t, seed), named_learner("model_y", model_y, seed)
    roles = Roles(outcome, treatment, controls, cluster, weights, categorical, drop_missing)
    columns = Columns(Table(data, decimal), roles)
    own = Learners.of(m, l, regressor_twin(l))
    analyses = [table_analysis(columns, t, own, seed, n_jobs) for t in columns.treatments]
    return run_audit(analyses, challenger, tolerance, seed)


def audit_predictions(
    data: Any,
    *,
    outcome: str,
    treatment: str,
    m_hat: str | ArrayLike,
    l_hat: str | ArrayLike | None = None,
    g_hat: str | ArrayLike | None = None,
    fold: str | ArrayLike | None = None,
    controls: Names | None = None,
    cluster: Names | None = None,
    weights: str | None = None,
    categorical: Names = (),
    drop_missing: bool = False,
    decimal: str = ".",
    challenger: Pool = "auto",
    tolerance: float = 0.5,
    random_state: RandomState = None,
    n_jobs: int | None = None,
) -> Audit:
    """Audit out-of-fold predictions exported from R, Stata or elsewhere. It needs no host.

    Parameters
    ----------
    m_hat, l_hat, g_hat : column name or array
        Predictions of E[T|X], E[Y|X] and g. With ``g_hat`` the score is IV-type, and
        otherwise partialling out.
    fold : column name or array, optional
        Each row's test fold, for the challenger to share.

    The other parameters are those of :func:`audit_frame`.
    """
    seed = integer_seed(random_state)
    extras = {"m_hat": m_hat, "l_hat": l_hat, "g_hat": g_hat, "fold": fold}
    roles = Roles(outcome, treatment, controls, cluster, weights, categorical, drop_missing, extras)
    columns = Columns(Table(data, decimal), roles)
    if len(columns.treatments) > 1:
        raise InputError("Exported predictions belong to one treatment. Audit each in turn.")
    analysis = table_analysis(columns, columns.treatments[0], Learners(), seed, n_jobs)
    return run_audit([analysis], challenger, tolerance, seed)


def read_arrays(
    data: Any,
    *,
    outcome: str,
    treatment: str,
    decimal: str = ".",
    encoding: str = "utf-8",
    **roles: Any,
) -> Arrays:
    """A frame or a file as the arrays that the audit analyses, ready for either adapter.

    ``roles`` are ``controls``, ``cluster``, ``weights``, ``categorical`` and ``drop_missing``,
    as in :func:`audit_frame`. The result has ``y``, ``t``, ``x``, ``clusters`` and ``weights``.
    """
    if isinstance(data, str | PathLike):
        data = read_table(Path(data), [outcome, treatment], encoding=encoding)
    columns = Columns(Table(data, decimal), Roles(outcome, treatment, **roles))
    return columns.arrays(columns.treatments[0])
