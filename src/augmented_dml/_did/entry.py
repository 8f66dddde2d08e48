"""``did``: from a table to the effects of adopting a treatment."""

from numbers import Integral
from typing import Any, Literal

from augmented_dml._did.plan import Plan
from augmented_dml._did.reading import read_study
from augmented_dml._did.result import DiD
from augmented_dml._learning.foreign.estimators import RandomState, integer_seed
from augmented_dml._origin import origin
from augmented_dml._progress import progress
from augmented_dml._tables.options import Controls, Names, Reading
from augmented_dml._tables.roles import Roles
from augmented_dml.errors import InputError


def did(
    data: Any,
    *,
    outcome: str,
    time: str,
    treatment: str | None = None,
    start: str | None = None,
    unit: str | None = None,
    group: str | None = None,
    controls: Controls = None,
    cluster: Names | None = None,
    weights: str | None = None,
    comparison: Literal["not yet", "never"] = "not yet",
    anticipation: int = 0,
    extrapolate: bool = False,
    model_y: Any = "auto",
    model_t: Any = "auto",
    random_state: RandomState = 0,
    n_jobs: int | None = None,
    **reading: Any,
) -> DiD:
    """Differences in differences, doubly robust, for a treatment that is adopted for good.

    Parameters
    ----------
    data : DataFrame or path
        With a row for each unit and period, as far as they were seen.
    outcome, time : str
        Column names. Times are numbers or dates.
    treatment, start : str
        One of them: a yes or no in each row, or the unit's first treated time. That is empty or
        0 if it is never treated.
    unit, group : str
        One of them: the unit of a panel, or the group of repeated cross-sections.
    controls : list of str, or ...
        Trends need be parallel only given these. A panel's are read before treatment.
    cluster : str or list of two, optional
        By default the unit, or the group if there are over two. ``[]`` takes rows of repeated
        cross-sections as independent.
    weights : str, optional
        Sampling weights. A panel's are read before treatment.
    comparison : {"not yet", "never"}
        Whether units that adopt later are comparisons until then.
    anticipation : int
        For how many periods before adoption the outcome may already respond.
    extrapolate : bool
        Whether the outcome model may answer for treated units that no comparison resembles.
    model_y, model_t, random_state, n_jobs, **reading
        As in :func:`estimate`. The models are those of the outcome's change, and of being in the
        cohort.

    Examples
    --------
    >>> import pandas as pd
    >>> data = pd.DataFrame({"town": [*"abcd"] * 2, "year": [1] * 4 + [2] * 4, "start": [0, 2] * 4})
    >>> data["y"] = [1, 2, 3, 4, 2, 6, 5, 9]
    >>> print(did(data, outcome="y", start="start", unit="town", time="year").coef["start"])
    3.0
    """
    options, seed = dict(locals()), integer_seed(random_state)
    when, who = _one_of(treatment=treatment, start=start), _one_of(unit=unit, group=group)
    if comparison not in ("not yet", "never"):
        raise InputError(f"comparison must be 'not yet' or 'never', not {comparison!r}.")
    if not (isinstance(anticipation, Integral) and int(anticipation) >= 0):
        raise InputError(f"anticipation must be a number of periods, not {anticipation!r}.")
    if extrapolate not in (True, False):
        raise InputError(f"extrapolate must be True or False, not {extrapolate!r}.")
    if not isinstance(time, str):
        raise InputError(f"time must be a column's name, not {time!r}.")
    roles = Roles(outcome, when, controls, cluster, weights, who, extras={"time": time})
    study = read_study(
        data,
        roles,
        Reading.of(reading),
        is_start=start is not None,
        is_panel=unit is not None,
        anticipation=int(anticipation),
    )
    models = model_y, model_t, extrapolate, seed, origin("did", options, seed)
    with progress("Estimating"):
        return DiD._of(Plan(study, comparison == "never", int(anticipation), *models), n_jobs)


def _one_of(**options: Any) -> Any:
    given = [value for value in options.values() if value is not None]
    if len(given) != 1 or isinstance(given[0], list | tuple):
        raise InputError(f"Name one column, as {' or as '.join(f'{name}=' for name in options)}.")
    return given[0]
