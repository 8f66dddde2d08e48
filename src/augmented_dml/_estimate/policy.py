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
from augmented_dml._tables.arms import ArmLabels
from augmented_dml.errors import InputError
from augmented_dml.report.text import Section


class Policy(Result):
    """A rule, whose estimates are its value for each row over simpler rules, net of the costs.

    Attributes
    ----------
    rule : str
        In words.
    share : float
        That of the fit's rows which it treats.
    """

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
        targets, arms, read, costs, rule = self._parts
        x, index, is_read = read(data)
        chosen = rule(targets.predict(x) - costs, _questions(targets.on, x)[0])
        found = pd.Series(np.asarray(pd.Index(arms.in_order))[chosen], index, name=arms.name)
        found = found if is_read.all() else found.where(is_read)
        return found.sort_index() if data is None else found

    def _body(self) -> list[str | Section]:
        return [self._table(), *self.rule.splitlines(), self.estimand]


def choose_policy(
    targets: Targets,
    subject: Subject,
    text: Text,
    read: Callable[[Any], Any],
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
            return Threshold.of(gains[rows], data.w[rows], most, subject.seed)
        return Tree.of(x[rows], gains[rows], data.w[rows], most, depth)

    everyone, whole = np.arange(len(x)), targets.predict(targets.x) - costs
    rule, judged = learnt(whole, everyone), np.empty(len(x), int)
    for train, test in targets.folds:
        gains = targets.learnt_from(train) - costs
        judged[test] = learnt(gains, train)(gains[test], x[test])
    chosen, shares = rule(whole, x), data.w[:, None] / data.w.sum()
    net, hoped = (np.column_stack([0 * data.y, own]) for own in (targets.scores - costs, whole))
    gaps = net[everyone, judged][:, None] - net
    influence = beside(scatter(data, gap, shares) for gap in gaps.T)
    # The folds' rules are not quite the rule. The model says how far their values may differ.
    bias = data.mean(hoped[everyone, chosen] - hoped[everyone, judged])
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
    lines = _in_words(rule, names, questions)
    policy.rule = "\n".join([*lines, f"It treats {policy.share:.0%} of the rows."])
    return policy


def _costs(cost: Any, arms: ArmLabels) -> Array:
    """Each arm's, less the baseline's."""
    given = cost if isinstance(cost, Mapping) else dict.fromkeys(arms.in_order[1:], cost)
    costs = {arms.baseline: 0.0} | {arms.position(arm): own for arm, own in given.items()}
    if len(costs) < len(arms.labels) or not all(
        isinstance(c, Real) and np.isfinite(float(c)) for c in costs.values()
    ):
        raise InputError(f"cost must be a number, or a dict with one for each arm, not {cost!r}.")
    return np.array([costs[j] - costs[arms.baseline] for j in arms.order[1:]], dtype=float)


def _questions(controls: list[Control], x: Array) -> tuple[Array, list[tuple[str, str]]]:
    """Columns that a tree can ask about, and the words for being not over a cut and over it."""
    columns, words = [], []
    for control, values in zip(controls, x.T, strict=True):
        name, has_gaps = control.name, np.isnan(control.values).any()
        if control.levels is None:
            columns.append(values)
            words.append(
                (f"{name} is {'missing or ' * bool(has_gaps)}at most CUT", f"{name} is over CUT")
            )
        levels = [(level, values == code) for code, level in enumerate(control.levels or ())]
        for level, is_level in [*levels, *[("missing", np.isnan(values))] * bool(has_gaps)]:
            columns.append(1.0 * is_level)
            words.append((f"{name} is not {level}", f"{name} is {level}"))
    return np.column_stack(columns), words


def _in_words(
    rule: Threshold | Tree, names: list[str], questions: list[tuple[str, str]]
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
        phrase = questions[column][is_over]
        return f"{phrase[:-3]}{cut:,.10g}" if phrase.endswith(("most CUT", "over CUT")) else phrase

    return [
        f"If {' and '.join(condition(*c) for c in own)}, give {names[arm]}."
        if own
        else f"Give everyone {names[arm]}."
        for own, arm in rule.leaves()
    ]
