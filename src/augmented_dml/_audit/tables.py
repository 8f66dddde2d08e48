"""The analysis of a table, by learners or by exported predictions."""

from dataclasses import fields, replace
from typing import Any

import numpy as np

from augmented_dml._core.scores import IV_ONE_STEP, PARTIALLING_OUT
from augmented_dml._estimands.analysis import Analysis
from augmented_dml._estimands.coefficient import fit_model
from augmented_dml._estimands.specification import Specification
from augmented_dml._learning.foreign.folds import N_FOLDS, draw_stratified
from augmented_dml._learning.foreign.learners import Learners, OutOfFold
from augmented_dml._learning.foreign.named import named_learner
from augmented_dml._learning.foreign.twins import regressor_twin
from augmented_dml._tables.options import Reading
from augmented_dml._tables.roles import Roles
from augmented_dml._tables.selection import Columns
from augmented_dml.errors import InputError

MAX_FOLDS = 20
PREDICTIONS = ("m_hat", "l_hat", "g_hat", "fold")


def table_analyses(
    data: Any, arguments: dict[str, Any], seed: int, n_jobs: int | None
) -> list[Analysis]:
    """One analysis for each treatment. ``arguments`` are those of either entry for tables."""
    extras = {name: arguments.pop(name) for name in PREDICTIONS if name in arguments}
    own = Learners()
    if not extras:
        roles = "model_t", "model_y"
        m, l = (named_learner(role, arguments.pop(role, "linear"), seed) for role in roles)
        own = Learners.of(m, l, regressor_twin(l, seed))
    named = {
        f.name: arguments.pop(f.name)
        for f in fields(Roles)
        if f.name in arguments.keys() - {"by", "others", "blocks"}
    }
    columns = Columns(data, Roles(**named, extras=extras), Reading.of(arguments))
    if not columns.controls:
        raise InputError("There are no controls, so there are no models to audit. Name some.")
    if columns.named.instruments and (extras or len(columns.named.treatments) > 1):
        raise InputError("With instruments, audit one treatment, by its learners.")
    if extras and len(columns.named.treatments) > 1:
        raise InputError("Exported predictions belong to one treatment. Audit each in turn.")
    return [_analysis(columns, t, own, seed, n_jobs) for t in columns.named.treatments]


def _analysis(
    columns: Columns, treatment: Any, own: Learners, seed: int, n_jobs: int | None
) -> Analysis:
    """Partialling out with the user's ``own`` learners, or else the exported predictions."""
    data = intended = columns.data([treatment])
    if not (own.m or columns.named.fixed_effects):
        # Exported predictions are judged as they are, with whatever fixed effects they lost.
        data = columns.plain_data([treatment])
    if (labels := columns.extras.get("fold")) is None:
        folds = draw_stratified(data.t, N_FOLDS, seed, data.clusters)
    elif 2 <= len(levels := np.unique(labels)) <= MAX_FOLDS:
        folds = [(np.flatnonzero(labels != k), np.flatnonzero(labels == k)) for k in levels]
    else:
        raise InputError(f"The fold column must hold 2 to {MAX_FOLDS} values, not {len(levels):,}.")
    score = IV_ONE_STEP if "g_hat" in columns.extras else PARTIALLING_OUT
    used = own if own.m else _exported(columns)
    plan = Specification(score, used if data.z is None else replace(used, r=own.m), folds)
    return Analysis(
        origin="table" if own.m else "predictions",
        estimator="partially linear model",
        outcome=str(columns.named.outcome),
        treatment=str(treatment),
        position=0,
        fit=fit_model(data, plan, n_jobs=n_jobs),
        learners=own,
        reported=None,
        intended=intended,
        knows_folds=bool(own.m) or labels is not None,
        notes=columns.notes,
        readings=columns.readings,
        instruments=[str(name) for name, _ in columns.instruments],
        panel=columns.panel,
    )


def _exported(columns: Columns) -> Learners:
    given = {name: OutOfFold(values[:, None]) for name, values in columns.extras.items()}
    if "m_hat" not in given or not given.keys() & {"l_hat", "g_hat"}:
        raise InputError(
            "Give the predictions of the treatment (m_hat, --m-hat) and of the outcome "
            "(l_hat, --l-hat; or g_hat, --g-hat, for the IV-type score)."
        )
    for role, name in (("m_hat", columns.named.treatments[0]), ("l_hat", columns.named.outcome)):
        target = columns.values[name]
        if role in given and np.mean((target - columns.extras[role]) ** 2) > 2 * target.var():
            columns.notes.append(
                f"{role} predicts {name} far worse than its mean does. Check that it is the "
                "right column, on the right scale: probabilities, not log odds."
            )
    return Learners.of(given["m_hat"], given.get("l_hat"), given.get("g_hat"))
