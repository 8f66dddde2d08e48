"""The audit's entry points."""

from typing import Any

from numpy.typing import ArrayLike

from augmented_dml._audit.request import Request
from augmented_dml._audit.result import Audit
from augmented_dml._audit.run import challenger_estimate, run_audit
from augmented_dml._did.result import DiD
from augmented_dml._estimate.result import Estimate
from augmented_dml._learning.foreign.estimators import Estimator, RandomState
from augmented_dml._learning.foreign.learners import Pool
from augmented_dml._learning.foreign.named import LearnerName
from augmented_dml._origin import origin
from augmented_dml._tables.options import Controls, Names


def audit(
    fit: Any,
    *,
    Y: Any = None,
    T: Any = None,
    X: Any = None,
    W: Any = None,
    Z: Any = None,
    groups: Any = None,
    sample_weight: Any = None,
    fixed_effects: Any = None,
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
    fit : Estimate, DiD, or a fitted model of DoubleML or EconML
        Stock or ours; the manual lists them. It is left untouched.
    Y, T, X, W, Z, groups, sample_weight, fixed_effects
        What an estimator of EconML was fitted on, unless it cached its values.
    challenger : "auto" or list of estimators
        The pool, which the user's own learners join.
    tolerance : float
        The smallest move that counts, in reported standard errors.
    random_state : int, optional
        The result records the seed in any case.
    n_jobs : int, optional
        How many fits joblib runs at once.
    """
    data = {
        "Y": Y,
        "T": T,
        "X": X,
        "W": W,
        "Z": Z,
        "groups": groups,
        "sample_weight": sample_weight,
    }
    data |= {"fixed_effects": fixed_effects}
    return run_audit(Request.of(fit, data, challenger, random_state, n_jobs), tolerance)


def audit_frame(
    data: Any,
    *,
    outcome: str,
    treatment: Names,
    controls: Controls = None,
    cluster: Names | None = None,
    weights: str | None = None,
    fixed_effects: Names | None = None,
    instruments: Names | None = None,
    model_y: LearnerName | Estimator = "linear",
    model_t: LearnerName | Estimator = "linear",
    challenger: Pool = "auto",
    tolerance: float = 0.5,
    random_state: RandomState = None,
    n_jobs: int | None = None,
    **reading: Any,
) -> Audit:
    """Audit the usual analysis of a table: partialling out on five folds. It needs no host.

    Parameters
    ----------
    data : pandas or polars DataFrame, or the path of a file
    outcome, treatment, controls, cluster, weights, fixed_effects, instruments, **reading
        As in :func:`estimate`.
    model_y, model_t : {"linear", "lasso", "forest", "boosting"} or estimator
        The learners under audit. ``model_t`` also predicts any instruments.
    challenger, tolerance, random_state, n_jobs
        As in :func:`audit`.

    Examples
    --------
    >>> import pandas as pd
    >>> from augmented_dml.datasets import make_paper
    >>> sample = make_paper(1000, random_state=0)
    >>> data = pd.DataFrame({"y": sample.y, "t": sample.t, "x": sample.x[:, 0]})
    >>> audit_frame(data, outcome="y", treatment="t", controls="x", random_state=0).verdict
    'sensitive'
    """
    arguments = {"outcome": outcome, "treatment": treatment, "controls": controls}
    arguments |= {"fixed_effects": fixed_effects, "instruments": instruments}
    arguments |= {"cluster": cluster, "weights": weights, "model_y": model_y, "model_t": model_t}
    return run_audit(
        Request.of(data, arguments | reading, challenger, random_state, n_jobs), tolerance
    )


def audit_predictions(
    data: Any,
    *,
    outcome: str,
    treatment: str,
    m_hat: str | ArrayLike,
    l_hat: str | ArrayLike | None = None,
    g_hat: str | ArrayLike | None = None,
    fold: str | ArrayLike | None = None,
    controls: Controls = None,
    cluster: Names | None = None,
    weights: str | None = None,
    fixed_effects: Names | None = None,
    challenger: Pool = "auto",
    tolerance: float = 0.5,
    random_state: RandomState = None,
    n_jobs: int | None = None,
    **reading: Any,
) -> Audit:
    """Audit out-of-fold predictions exported from R, Stata or elsewhere. It needs no host.

    Parameters
    ----------
    data, outcome, treatment, controls, cluster, weights, fixed_effects, **reading
        As in :func:`estimate`.
    tolerance, random_state, n_jobs, challenger
        As in :func:`audit`.
    m_hat, l_hat, g_hat : column name or array
        Predictions of E[T|X], E[Y|X] and g. With ``g_hat`` the score is IV-type, and
        otherwise partialling out.
    fold : column name or array, optional
        Each row's test fold, for the challenger to share.
    """
    arguments: dict[str, Any] = {"outcome": outcome, "treatment": treatment, "controls": controls}
    arguments |= {"fixed_effects": fixed_effects}
    arguments |= {"cluster": cluster, "weights": weights, "fold": fold}
    arguments |= {"m_hat": m_hat, "l_hat": l_hat, "g_hat": g_hat}
    return run_audit(
        Request.of(data, arguments | reading, challenger, random_state, n_jobs), tolerance
    )


def reestimate(
    subject: Any,
    *,
    effect: int = 0,
    challenger: Pool = "auto",
    random_state: RandomState = 0,
    n_jobs: int | None = None,
    **arguments: Any,
) -> Estimate | DiD:
    """The audit's challenger as a result of its own: the same data and folds, with the pool.

    Parameters
    ----------
    subject, challenger, random_state, n_jobs, **arguments
        What :func:`audit`, :func:`audit_frame` or :func:`audit_predictions` got. With the
        audit's seed, the numbers are those of its challenger.
    effect : int
        Which of the audit's ``effects``, where there are several.
    """
    request = Request.of(subject, arguments, challenger, random_state, n_jobs)
    options = {"effect": effect, "challenger": challenger}
    return challenger_estimate(request, effect)._from(origin("reestimate", options, request.seed))
