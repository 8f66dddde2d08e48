"""Rules that give each row an arm, from its predicted gains over the baseline, net of costs."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from augmented_dml._core.data import Array, Indices

# A tree cuts each column at up to so many quantiles, and chooses among so many columns and rows.
_CUTS, _COLUMNS, _ROWS = 24, 20, 20_000
# Under a budget, the candidates are the trees that would be best at so many prices on treating.
_PRICES = 12


@dataclass(frozen=True)
class Threshold:
    """Gives the best arm if its gain is over the ``cut``, and at the cut with a ``chance``."""

    cut: float
    chance: float

    @classmethod
    def of(cls, gains: Array, w: Array, budget: float) -> "Threshold":
        """The one that treats all who gain, or the share ``budget`` that gains most."""
        best, due = gains.max(axis=1), budget * w.sum()
        if w @ (best > 0) <= due:
            return cls(0.0, 0.0)
        order = np.argsort(-best)
        cut = best[order[np.searchsorted(w[order].cumsum(), due, "right").clip(max=len(w) - 1)]]
        is_tied = np.isclose(best, cut, rtol=1e-9, atol=0)
        chance = (due - w @ ((best > cut) & ~is_tied)) / (w @ is_tied)
        return cls(float(cut), float(chance) if is_tied.sum() > 1 else 0.0)

    def __call__(self, gains: Array, x: Array, lots: Array) -> Indices:
        best = gains.max(axis=1)
        is_tied = np.isclose(best, self.cut, rtol=1e-9, atol=0)
        return np.where(is_tied, lots < self.chance, best > self.cut) * (1 + gains.argmax(axis=1))


@dataclass(frozen=True)
class Tree:
    """A leaf with its ``arm``; or a cut, with a tree for the rows up to it and one for the rest."""

    arm: int = 0
    column: int = 0
    cut: float = 0.0
    sides: tuple["Tree", ...] = ()

    @classmethod
    def of(cls, x: Array, gains: Array, w: Array, budget: float, depth: int) -> "Tree":
        """The best of this depth, or under a budget the best candidate that keeps to it."""
        some = slice(None, None, len(w) // _ROWS + 1)
        search = _Search(x[some], gains[some], w[some], depth)

        def worth(tree: Tree) -> float:
            arms = tree(gains, x)
            is_within = w @ (arms > 0) <= budget * w.sum() * (1 + 1e-9)
            total = (w * (arms > 0)) @ gains[np.arange(len(w)), arms - 1]
            return float(total) if is_within else -np.inf

        if worth(best := search.best(0.0, 1.0)) > -np.inf:
            return best
        # A sample's share may fall short of the whole's.
        room = budget - 3 * np.sqrt(budget * (1 - budget) * (1 / len(w[some]) - 1 / len(w)))
        prices = np.unique(np.quantile(gains.max(axis=1).clip(min=0), np.linspace(0, 1, _PRICES)))
        return max([cls(), *(search.best(price, room) for price in prices)], key=worth)

    @classmethod
    def split(cls, column: int, cut: float, under: "Tree", over: "Tree") -> "Tree":
        """A cut, unless it changes nothing."""
        return under if under == over else cls(0, column, cut, (under, over))

    def __call__(self, gains: Array, x: Array, lots: Array | None = None) -> Indices:
        if not self.sides:
            return np.full(len(x), self.arm)
        under, over = (side(gains, x) for side in self.sides)
        return np.where(x[:, self.column] > self.cut, over, under)

    def leaves(self) -> Iterator[tuple[list[tuple[int, float, bool]], int]]:
        """Each one's conditions, as (column, cut, whether over it), and its arm."""
        if not self.sides:
            yield [], self.arm
        for is_over, side in enumerate(self.sides):
            for conditions, arm in side.leaves():
                is_implied = (self.column, bool(is_over)) in {(c[0], c[2]) for c in conditions}
                yield (
                    [*[(self.column, self.cut, bool(is_over))] * (not is_implied), *conditions],
                    arm,
                )


class _Search:
    """Tries every tree of depth one or two, from sums over each pair of columns' bins."""

    def __init__(self, x: Array, gains: Array, w: Array, depth: int) -> None:
        self._cuts, self._depth = [_round_cuts(column) for column in x.T], depth
        bins = [
            np.searchsorted(c, np.nan_to_num(v, nan=-np.inf))
            for c, v in zip(self._cuts, x.T, strict=True)
        ]
        values = np.column_stack([0 * w, gains * w[:, None], w]).T / w.sum()
        centred = (gains - w @ gains / w.sum()).T * w

        def explained(own: Indices) -> float:
            return max(
                np.sum(np.bincount(own, v) ** 2 / np.bincount(own, w).clip(1e-300)) for v in centred
            )

        self._columns = np.argsort([-explained(own) for own in bins], kind="stable")[:_COLUMNS]
        size, own = _CUTS + 1, [bins[j] for j in self._columns]
        sums = [[[np.bincount(a * size + b, v, size**2) for v in values] for b in own] for a in own]
        # By first column, second column, value, and the two cuts: the rows that are over neither.
        self._sums = np.reshape(sums, (len(own), len(own), -1, size, size)).cumsum(3).cumsum(4)

    def best(self, price: float, budget: float) -> Tree:
        """The best first cut within the budget, if the rest are chosen as though at this price."""
        under, over = (
            self._side(sums, price) for sums in (self._sums, self._sums[..., -1:, :] - self._sums)
        )
        gain, share = under[:2] + over[:2]
        gain[share > budget + 1e-9] = -np.inf
        first, at = np.unravel_index(gain.argmax(), gain.shape)
        choices = (side[2:, first, at].astype(int) for side in (under, over))
        sides = (self._split(j, cut, Tree(int(a)), Tree(int(b))) for j, cut, a, b in choices)
        return self._split(first, at, *sides)

    def _side(self, sums: Array, price: float) -> Array:
        """For each first cut: one side's gain, share treated, column, cut and two arms."""
        leaves = []
        for own in (sums, sums[..., -1:] - sums):
            net = own[:, :, :-1].copy()
            net[:, :, 1:] -= price * own[:, :, -1:]
            arm = net.argmax(axis=2)
            leaves.append(np.array([net.max(axis=2), own[:, :, -1] * (arm > 0), arm]))
        worth, share = leaves[0][:2] + leaves[1][:2]
        # Of equally good trees, the one without a second cut is taken.
        worth[..., :-1] -= np.inf if self._depth == 1 else 1e-9 * np.abs(worth).max()
        _, column, _, cut = np.indices(worth.shape)
        table = np.array([worth + price * share, share, column, cut, leaves[0][2], leaves[1][2]])
        table, worth = (
            v.swapaxes(-2, -3).reshape(*v.shape[:-3], _CUTS + 1, -1) for v in (table, worth)
        )
        return np.take_along_axis(table, worth.argmax(axis=2)[None, ..., None], 3)[..., 0]

    def _split(self, place: np.intp, at: np.intp, under: Tree, over: Tree) -> Tree:
        cuts = self._cuts[column := int(self._columns[place])]
        return Tree.split(column, float(cuts[at]), under, over) if at < len(cuts) else under


def _round_cuts(values: Array) -> Array:
    """Values under the greatest, at even quantiles and with few digits."""
    known = values[~np.isnan(values)]
    if len(levels := np.unique(known)) <= _CUTS + 1:
        return levels[:-1]
    cuts = np.quantile(known, np.linspace(0, 1, _CUTS + 2)[1:-1], method="lower")
    spread = np.ptp(cuts) or np.ptp(levels)
    cuts = np.unique(cuts.round(2 - int(np.floor(np.log10(spread)))))
    return cuts[cuts < levels[-1]]
