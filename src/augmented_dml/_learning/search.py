"""The search for a target's features: a sum of parts of different kinds.

It starts with a line, a spline of each control and any jumps. It then adds, one at a time, a
Gaussian process in up to three controls, or a curve or a jump along one mix of them, and chooses
stepwise terms for what those leave. Each part gets the penalty that maximises the marginal
likelihood. A surface with a jump here and a wave there is beyond any learner of one kind.
"""

from dataclasses import replace

import numpy as np

from augmented_dml._core.data import Array
from augmented_dml._learning.blocks import Edge, Kernel, Line, Spline
from augmented_dml._learning.directions import best_curve, best_edge
from augmented_dml._learning.evidence import BlockRidge, Offer
from augmented_dml._learning.features import Features
from augmented_dml._learning.noise import Noise
from augmented_dml._learning.sampling import sample_rows
from augmented_dml._learning.screening import relevant
from augmented_dml._learning.stepwise import choose_terms
from augmented_dml._learning.subsets import Subset, SubsetScan
from augmented_dml._learning.tails import Inputs
from augmented_dml._learning.terms import Terms

# Of more controls than this, parts are sought in some leaders, and the others enter as a line.
_LEADERS = 30
# Leaders are chosen for their fit, so too many would fit the noise.
_ROWS_PER_LEADER = 50
_FEWEST = 4
_MOST_PARTS = 6
# The cost grows as the square of the features. What more of them would fit is left to neighbours.
_MOST_FEATURES = 300
_MAX_CENTRES = 300
# A stepwise term is the best of thousands, so it stays only with t² over 1 / (1 − this).
_FIRM = 0.95
# A spline stays only with these degrees of freedom, and these more for each control per row. On
# few rows, one of many controls would otherwise seem to bend by chance.
_BENT, _BENT_BY_CHANCE = 0.5, 5.0
# A target with this correlation inside its clusters belongs to them, and not to their rows.
_CONSTANT = 1 - 1e-9


def find_features(x: Array, y: Array, noise: Noise, rng: np.random.RandomState) -> Features:
    """The features of y among standardised controls, for a ridge regression on the same rows."""
    if len(y) < _FEWEST:
        return Features.none()
    if (clustered := noise.like(y)).correlation > _CONSTANT:
        return _of_clusters(x, y, clustered, rng)
    if not x.shape[1] or noise.freedom < 2:
        return Features.none()
    if (left := noise(y[:, None])[:, 0]).std() <= 1e-12 * np.abs(y).max():
        return Features.none()
    leaders = np.arange(x.shape[1])
    if len(leaders) > _LEADERS:
        count = int(np.clip(len(y) // _ROWS_PER_LEADER, _FEWEST, _LEADERS))
        leaders = relevant(x, y, noise.like(left / noise.root), count)
    inputs = Inputs.of(x, leaders)
    model = BlockRidge(inputs(x), y / left.std(), noise)
    _Search(model, inputs, rng).run()
    return Features(inputs, model.blocks, model.scales)


def _of_clusters(x: Array, y: Array, noise: Noise, rng: np.random.RandomState) -> Features:
    """From one row for each cluster."""
    given = None if noise.given is None else noise.means(noise.given)
    means, y = noise.means(x), y if noise.absorbed is None else noise.absorbed.within(y)
    found = find_features(means, noise.means(y), Noise(np.ones(len(means)), given=given), rng)
    return found.times(np.sqrt(len(means) / len(y)))


class _Search:
    """Proposes parts to a model, and adds those that are worth their price."""

    def __init__(self, model: BlockRidge, inputs: Inputs, rng: np.random.RandomState) -> None:
        n, self.p = len(model.x), len(inputs.leaders)
        self.model, self.inputs, self.rng = model, inputs, rng
        self.scan = SubsetScan(model.x[:, : self.p])
        self.points = model.x[sample_rows(n, min(60 + n // 12, _MAX_CENTRES), rng, None), : self.p]
        self.used: list[int] = []

    def run(self) -> None:
        """Give the model its blocks and their penalties."""
        model = self.model
        splines = (Spline.of(model.x, column) for column in range(self.p))
        model.add([Line(self.inputs.distinct)])
        least = _BENT + _BENT_BY_CHANCE * self.p / len(model.x)
        model.add([spline for spline in splines if spline], least=least)
        model.tune(3)
        model.rewhiten()
        # Smooth terms would only stand in for parts that are yet to be found, and hide them.
        self._add_terms([term for term in self._terms() if term.jumps])
        self._grow()
        terms = self._terms()
        model.keep(np.array([not isinstance(block, Terms) for block in model.blocks]))
        self._add_terms(terms)
        model.rewhiten()
        if len(self.inputs.rest):
            rest = model.offer(Line(2 * self.p + np.arange(len(self.inputs.rest))))
            model.add([rest.block], rest.penalty)
            model.tune(2)

    def _terms(self) -> list[Terms]:
        """Stepwise terms in the untamed controls for what the parts leave, each as a block."""
        model, p = self.model, self.p
        target = model.left_for(np.array([not isinstance(b, Kernel | Edge) for b in model.blocks]))
        found = choose_terms(model.x[:, p : 2 * p], target, model.root**2)
        return [replace(found, terms=[term], columns=found.columns + p) for term in found.terms]

    def _add_terms(self, terms: list[Terms]) -> None:
        self.model.add(terms, penalty=1e-2, least=_FIRM)
        self.model.tune(4)

    def _grow(self) -> None:
        """Add parts until none pays."""
        tried: set[Subset] = set()
        for _ in range(_MOST_PARTS):
            if len(self.model.penalties) > _MOST_FEATURES or not (offer := self._best(tried)):
                return
            self.model.add([offer.block], offer.penalty)
            self.model.tune(3)

    def _best(self, tried: set[Subset]) -> Offer | None:
        notable = self.scan.notable(self.model.residual * self.model.root, self.used)
        offers = {s: self._in(s) for s in [s for s in notable if s not in tried][:2]}
        tried |= {subset for subset, offer in offers.items() if offer.gain <= 0}
        subset = max(offers, key=lambda s: offers[s].gain, default=None)
        gain = 0.0 if subset is None else max(offers[subset].gain, 0.0)
        if (oblique := self._along_a_mix()) and oblique.gain > gain:
            return oblique
        if subset is None or not gain:
            return None
        tried.add(subset)
        self.used += subset.columns
        others = (self._in(subset._replace(width=subset.width * f)) for f in (1.5, 1 / 1.5))
        return next((offer for offer in others if offer.gain > gain), offers[subset])

    def _in(self, subset: Subset) -> Offer:
        """The offer of a process in these controls, less the price of having sought them."""
        metric = np.eye(self.p)[:, list(subset.columns)] / subset.width
        offer = self.model.offer(Kernel.of(self.points, metric))
        return offer._replace(gain=offer.gain - np.log(self.p) * len(subset.columns) / 2)

    def _along_a_mix(self) -> Offer | None:
        """The offer of a curve or a jump along a mix of controls, less its price."""
        if self.p == 1 or not (curve := best_curve(self.model, self.p, self.rng)):
            return None
        mix = curve.metric[:, 0]
        price = 2 * np.count_nonzero(mix)
        offer = self.model.offer(curve)
        if offer.gain > price:
            edge = self.model.offer(
                best_edge(self.model, mix / (self.model.x[:, : self.p] @ mix).std())
            )
            offer = max(offer, edge._replace(gain=edge.gain - 2), key=lambda each: each.gain)
        return offer._replace(gain=offer.gain - price)
