"""From ``model_y`` and ``model_t`` to the learners of each role."""

from collections.abc import Mapping
from typing import Any

from augmented_dml._learning.foreign.learners import Learner, Learners, side_by_side
from augmented_dml._learning.foreign.named import candidates
from augmented_dml._learning.foreign.twins import regressor_twin
from augmented_dml._tables.names import plain_name
from augmented_dml.errors import InputError


def shared_name(model_y: Any, model_t: Any) -> str | None:
    """The name of the learner that serves every role, if one does."""
    return (
        model_y
        if isinstance(model_y, str) and isinstance(model_t, str) and model_y == model_t
        else None
    )


def choose_learners(
    model_y: Any, model_t: Any, treatments: list[Any], seed: int, role: str = "model_t"
) -> Learners:
    """Each role's candidates. Only the model of g is fitted to the outcome.

    With instruments, those take the place of the ``treatments``, and ``role`` says so.
    """
    g = [regressor_twin(learner, seed) for learner in candidates("model_y", model_y, seed)]
    kind = "treatment" if role == "model_t" else "instrument"
    if not isinstance(model_t, Mapping):
        model_t = dict.fromkeys(treatments, model_t)
    chosen = dict.fromkeys(map(plain_name, treatments), "auto")
    if strangers := [name for name in model_t if plain_name(name) not in chosen]:
        raise InputError(f"{role} has a learner for {strangers[0]!r}, which is no {kind}.")
    chosen |= {plain_name(name): model for name, model in model_t.items()}
    roles = {t: f"{role}[{t!r}]" if len(treatments) > 1 else role for t in treatments}
    of_each = [
        candidates(roles[t], model_t.get(t, chosen[plain_name(t)]), seed) for t in treatments
    ]
    # Member k of the pool is each treatment's k-th candidate, and the shorter lists start over.
    members = [[each[k % len(each)] for each in of_each] for k in range(max(map(len, of_each)))]
    return Learners.competing([*map(side_by_side, members)], (), g)


def average_learners(
    model_y: Any, model_t: Any, treatment: Any, seed: int, *, chances: bool = True
) -> tuple[list[Learner], list[Learner]]:
    """The candidates for the chance of treatment, and for each arm's outcome as it is."""
    if isinstance(model_t, Mapping):
        choose_learners("linear", model_t, [treatment], seed)
        model_t = next(iter(model_t.values()), "auto")
    return candidates("model_t", model_t, seed, chances=chances), candidates(
        "model_y", model_y, seed
    )
