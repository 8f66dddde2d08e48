"""A rule for whom to treat, and its value (Athey and Wager, 2021)."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from augmented_dml._core.averages import beside, scatter
from augmented_dml._core.controls import Control
from augmented_dml._core.data import Array, Indices
from augmented_dml._core.effects import Effects
from augmented_dml._estimands.rules import Threshold, Tree
from augmented_dml._estimands.targets import Targets
from augmented_dml._estimate.derived import retold
from augmented_dml._estimate.labels import Labels
from augmented_dml._estimate.subject import Subject
from augmented_dml._result import Result, Text
from augmented_dml._tables.again import NewRows
from augmented_dml._tables.arms import ArmLabels
from augmented_dml.errors import InputError
from augmented_dml.report.text import Section

# The words for being not over a cut and over it, and any control whose value is to follow.
_Question = tuple[str, str, Control | None]


class Policy(Result):
    """A rule, whose estimates are its value for each row over simpler rules, net of the costs.

    Attributes
    ----------
    rule : str
        In words.
    share : float
        That of the fit's rows which it treats.
    """

    _KEPT = (*Result._KEPT, "rule", "share")
    rule: str
    share: float
    _parts: tuple[Targets, ArmLabels, Callable[[Any], Any], Array, Threshold | Tree]

    def predict(self, data: Any = None) -> pd.Series:
        """The arm that the rule gives each row.

        Parameters
        ----------
        data : DataFrame or path, optional
            As in :meth:`Targeting.predict`.
        """
        targets, arms, read, costs, rule = self._live("_parts", "predict")
        x, index, is_read = read(data)
        chosen = rule(targets.predict(x) - costs, _questions(targets.on, x)[0], _lots(index))
        found = pd.Series(np.asarray(pd.Index(arms.in_order))[chosen], index, name=arms.name)
        return found if is_read.all() else found.where(is_read)

    def _body(self) -> list[str | Section]:
        return [self._table(), *self.rule.splitlines(), self.estimand]


def choose_policy(
    targets: Targets,
    subject: Subject,
    text: Text,
    read: Callable[[Any], Any],
    index: pd.Index,
    cost: Any,
    budget: Any,
    depth: Any,
) -> Policy:
    """The rule from all rows. Each fold of them is given its arms by the rule from the others."""
    arms, data = subject.arms, targets.data
    assert arms is not None
    costs = _costs(cost, arms)
    if not (budget is None or (isinstance(budget, Real) and 0 < float(budget) <= 1)):
        raise InputError(f"budget must be a share of the rows, such as 0.3, not {budget!r}.")
    if depth not in (None, 1, 2):
        raise InputError(
            f"depth must be 1 or 2, or None for a rule that is no tree, not {depth!r}."
        )
    (x, questions), most = _questions(targets.on, targets.x), float(budget or 1)

    def learnt(gains: Array, rows: Indices) -> Threshold | Tree:
        if depth is None:
            return Threshold.of(gains[rows], data.w[rows], most)
        return Tree.of(x[rows], gains[rows], data.w[rows], most, depth)

    lots = _lots(index)
    everyone, whole = np.arange(len(x)), targets.predict(targets.x) - costs
    rule, judged = learnt(whole, everyone), np.empty(len(x), int)
    for train, test in targets.folds:
        gains = targets.learnt_from(train) - costs
        judged[test] = learnt(gains, train)(gains[test], x[test], lots[test])
    chosen, shares = rule(whole, x, lots), data.w[:, None] / data.w.sum()
    net, hoped = (np.column_stack([0 * data.y, own]) for own in (targets.scores - costs, whole))
    gaps = net[everyone, judged][:, None] - net
    influence = beside(scatter(data, gap, shares) for gap in gaps.T)
    # The folds' rules are not quite the rule. The model and the scores each say by how much.
    bias = max(abs(data.mean(v[everyone, chosen] - v[everyone, judged])) for v in (hoped, net))
    allowance = np.full((net.shape[1],) * 2, bias**2)
    effects = replace(Effects.of(data.mean(gaps), influence, data.clusters), allowance=allowance)

    names = [f"{arms.name} = {arm}" for arm in arms.in_order]
    over = (
        [f"over {name} for all" for name in names] if len(names) > 2 else ["over none", "over all"]
    )
    labels, outcome = Labels(subject.labels.outcomes, "value", over, None, []), text.outcomes[0]
    meaning = (
        f"This estimates what the rule adds to the mean {outcome}, less the costs, over giving all "
        "rows the same. Each fifth of the rows judged the rule that the other fifths gave."
    )
    words = retold(text, labels, f"Value of a rule for {arms.name}", "a rule's value", meaning)
    policy = Policy(effects, labels.index, words)
    policy.share, policy._parts = float(data.mean(chosen > 0)), (targets, arms, read, costs, rule)
    lines = _in_words(rule, names, questions, subject.new_rows)
    policy.rule = "\n".join([*lines, f"It treats {policy.share:.0%} of the rows."])
    return policy


def _lots(index: pd.Index) -> Array:
    """Uniform draws that depend only on the rows' labels, and not on which rows come along."""
    return pd.util.hash_array(np.array([*map(str, index)], dtype=object)) / 2.0**64


def _costs(cost: Any, arms: ArmLabels) -> Array:
    """Each arm's, less the baseline's."""
    given = cost if isinstance(cost, Mapping) else dict.fromkeys(arms.in_order[1:], cost)
    costs = {arms.baseline: 0.0} | {arms.position(arm): own for arm, own in given.items()}
    if len(costs) < len(arms.labels) or not all(
        isinstance(c, Real) and np.isfinite(float(c)) for c in costs.values()
    ):
        raise InputError(f"cost must be a number, or a dict with one for each arm, not {cost!r}.")
    return np.array([costs[j] - costs[arms.baseline] for j in arms.order[1:]], dtype=float)


def _questions(controls: list[Control], x: Array) -> tuple[Array, list[_Question]]:
    """Columns that a tree can ask about, and their words."""
    columns = []
    words: list[_Question] = []
    for control, values in zip(controls, x.T, strict=True):
        name, has_gaps = control.name, np.isnan(control.values).any()
        if control.levels is None:
            columns.append(values)
            words.append(
                (f"{name} is {'missing or ' * bool(has_gaps)}at most", f"{name} is over", control)
            )
        levels = [(level, values == code) for code, level in enumerate(control.levels or ())]
        for level, is_level in [*levels, *[("missing", np.isnan(values))] * bool(has_gaps)]:
            columns.append(1.0 * is_level)
            words.append((f"{name} is not {level}", f"{name} is {level}", None))
    return np.column_stack(columns), words


def _in_words(
    rule: Threshold | Tree, names: list[str], questions: list[_Question], new_rows: NewRows
) -> list[str]:
    if isinstance(rule, Threshold):
        arm = names[1] if len(names) == 2 else "the best arm, net of costs,"
        margin = f" by over {rule.cut:.3g}" if rule.cut else ""
        lots = f" Of the rows that tie there, {rule.chance:.0%} are drawn by lot." * bool(
            rule.chance
        )
        return [
            f"Give {arm} if the predicted effect exceeds the cost{margin}, "
            f"and else {names[0]}.{lots}"
        ]

    def condition(column: int, cut: float, is_over: bool) -> str:
        under, over, control = questions[column]
        value = "" if control is None else f" {new_rows.in_words(control.name, cut)}"
        return (over if is_over else under) + value

    return [
        f"If {' and '.join(condition(*c) for c in own)}, give {names[arm]}."
        if own
        else f"Give everyone {names[arm]}."
        for own, arm in rule.leaves()
    ]
