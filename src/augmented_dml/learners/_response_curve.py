"""A response that may bend with the dose."""

import warnings
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.stats import norm

from augmented_dml._core.data import Array, Data, Indices
from augmented_dml._estimands.doses import DoseFit
from augmented_dml._learning.dose import DoseModel
from augmented_dml._learning.foreign.doses import HeldOut
from augmented_dml._learning.foreign.folds import Folds
from augmented_dml._learning.learn import Searcher
from augmented_dml._learning.surface import Surface
from augmented_dml.errors import InputError, SupportWarning
from augmented_dml.learners._residuals import ResidualLearner, average_prediction, vector

# A dose is supported for a row if its residual lies between these quantiles of the data's.
SUPPORT = (0.005, 0.995)
# Predictions warn when more than this share of them is unsupported.
WARNING_SHARE = 0.05
MAX_GROUPS = 12
_GRID = 25


class ResponseCurve(ResidualLearner):
    """Counterfactual outcomes ℓ̂(x) + f(x, t − m̂(x)), where f learns the outcome's residual.

    Its ``average_curve`` is doubly robust. It knows nothing outside the data's support.

    Parameters
    ----------
    model_y, model_t, model_final : estimator, optional
        The learners of E[Y|X], E[T|X] and f. Each defaults to the pool's learner with the least
        out-of-fold loss. A given ``model_final`` sees x and then the treatment's residual; the
        default also sees t and m̂.
    cv : int, splitter or list of (train, test)
    random_state : int, optional
    n_jobs : int, optional

    Attributes
    ----------
    l_hat_, m_hat_ : (n,)
        Out-of-fold predictions of the outcome and the treatment.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> x = rng.normal(size=(3000, 2))
    >>> t = x[:, 0] + rng.normal(size=3000)
    >>> y = t**2 + x[:, 0] + rng.normal(size=3000)
    >>> curve = ResponseCurve(random_state=0).fit(y, t, x)
    >>> print(curve.marginal_effect([-1.0, 1.0], [[0.0, 0.0]]).round())
    [-2.  2.]
    """

    def _fit_final(self, data: Data, folds: Folds) -> None:
        y, t = data.y, data.t[:, 0]
        self._x, self._t, self._data = data.x, t, data
        self._sees_dose = self.model_final is None
        self._v = t - self.m_hat_
        self._v_range = np.quantile(self._v, SUPPORT)
        final = replace(data, y=y - self.l_hat_, x=self._features(t, data.x, self.m_hat_))
        learner, fitter = self._choose_final(final, folds)
        (fitted,) = fitter.predict((learner, final.y))
        assert fitted.models is not None
        self._f_models = fitted.models
        self._held_out = HeldOut([(1.0, fitted)], folds, len(y))

    def _features(self, t: Array, x: Array, m_hat: Array) -> Array:
        return np.column_stack([x, t - m_hat, *([t, m_hat] if self._sees_dose else [])])

    def _query(self, t: ArrayLike, x: Any) -> tuple[Array, Array, Array]:
        """Doses, controls and m̂ on common rows; one dose or one row stands for all."""
        controls = self._controls(x)
        if len(controls) == 1:
            controls = np.repeat(controls, np.size(t), axis=0)
        return vector("t", t, len(controls)), controls, average_prediction(self._m_models, controls)

    def _supported(self, t: Array, m_hat: Array) -> Any:
        v, (low, high) = t - m_hat, self._v_range
        return (low <= v) & (v <= high) & (self._t.min() <= t) & (t <= self._t.max())

    def _warn_outside(self, t: Array, m_hat: Array) -> None:
        outside = 1 - self._supported(t, m_hat).mean()
        if outside > WARNING_SHARE:
            warnings.warn(
                f"{outside:.0%} of these doses lie outside the data's support for their rows, "
                "where the curve is a guess. in_support(t, x) marks them.",
                SupportWarning,
                stacklevel=3,
            )

    def in_support(self, t: ArrayLike, x: Any) -> Any:
        """Whether rows like x were seen with doses like t.

        Parameters
        ----------
        t : (n,) or float
            Doses. One serves all rows, and one row serves all doses.
        x : (n, controls)
            The controls, as numbers.
        """
        doses, _, m_hat = self._query(t, x)
        return self._supported(doses, m_hat)

    def predict(self, t: ArrayLike, x: Any) -> Array:
        """The outcome that rows with controls x would have at dose t.

        Parameters
        ----------
        t : (n,) or float
            Doses. One serves all rows, and one row serves all doses.
        x : (n, controls)
            The controls, as numbers.
        """
        doses, controls, m_hat = self._query(t, x)
        self._warn_outside(doses, m_hat)
        own = average_prediction(self._f_models, self._features(doses, controls, m_hat))
        return average_prediction(self._l_models, controls) + own

    def marginal_effect(self, t: ArrayLike, x: Any) -> Array:
        """The slope of :meth:`predict` in t.

        It is the least-squares slope over half a standard deviation of the treatment's residual
        on either side, which smooths a tree's steps and is exact for a parabola. Near the ends
        of the observed doses, the window shifts inwards. If the dose takes 25 values or fewer,
        it is the slope between the observed values on either side.

        Parameters
        ----------
        t : (n,) or float
            Doses. One serves all rows, and one row serves all doses.
        x : (n, controls)
            The controls, as numbers.
        """
        doses, controls, m_hat = self._query(t, x)
        self._warn_outside(doses, m_hat)
        levels = np.unique(self._t)

        def height(at: Array) -> Array:
            return average_prediction(self._f_models, self._features(at, controls, m_hat))

        if len(levels) <= _GRID:
            below = (np.searchsorted(levels, doses, "left") - 1).clip(0, len(levels) - 2)
            above = np.searchsorted(levels, doses, "right").clip(1, len(levels) - 1)
            return (height(levels[above]) - height(levels[below])) / (levels[above] - levels[below])
        half = self._v.std() / 2
        centres = doses.clip(levels[0] + half, levels[-1] - half)
        offsets = np.linspace(-half, half, 9)
        return (
            offsets @ np.array([height(centres + step) for step in offsets]) / (offsets @ offsets)
        )

    def average_curve(
        self, t: ArrayLike | None = None, *, by: Any = None, level: float = 0.95
    ) -> pd.DataFrame:
        """The mean outcome had every training row received each dose, with a pointwise band.

        Parameters
        ----------
        level : float
            The confidence of the band.
        t : array, optional
            The doses; by default a grid over the observed ones.
        by : column of x, or a label for each training row, optional
            Gives a curve for each group.

        Returns
        -------
        DataFrame
            ``t``, ``estimate``, ``se``, ``lower``, ``upper``, ``support`` (the share of rows for
            which the dose is supported) and ``supported``; with ``by``, also ``group``.
        """
        self._check_fitted()
        if not 0 < level < 1:
            raise InputError(f"level must lie between 0 and 1, such as 0.95, not {level!r}.")
        doses = self._grid() if t is None else vector("t", t, np.size(t))
        if by is None:
            table = self._curves(doses, None)
        else:
            codes, labels = self._groups(by)
            table = self._curves(doses, np.eye(len(labels))[codes])
            table["group"] = np.repeat(labels, len(doses))
        margin = norm.ppf((1 + level) / 2) * table["se"]
        table.insert(3, "lower", table["estimate"] - margin)
        table.insert(4, "upper", table["estimate"] + margin)
        return table

    def plot(self, t: ArrayLike | None = None, *, by: Any = None, ax: Any = None) -> Any:
        """Draw :meth:`average_curve`, dotted where it is unsupported, and return the axes.

        Parameters
        ----------
        t, by
            As in :meth:`average_curve`.
        ax : Axes, optional
            By default, that of a new figure.
        """
        from augmented_dml.report.curves import draw_curves

        return draw_curves(self.average_curve(t, by=by), ax)

    def _grid(self) -> Array:
        levels = np.unique(self._t)
        if len(levels) <= _GRID:
            return levels
        low, high = np.quantile(self._t, SUPPORT)
        return np.linspace(low, high, _GRID)

    def _groups(self, by: Any) -> tuple[Indices, Any]:
        if np.ndim(by) == 0:
            names = list(getattr(self, "feature_names_in_", []))
            if by not in names and by not in range(self._x.shape[1]):
                raise InputError(f"by={by!r} is no column of x. Give a column's name or position.")
            by = self._x[:, names.index(by) if by in names else by]
        if np.shape(by) != self._t.shape:
            raise InputError(
                f"by must hold one label for each of the {len(self._t)} training rows."
            )
        codes, labels = pd.factorize(np.asarray(by), sort=True, use_na_sentinel=False)
        if len(labels) > MAX_GROUPS:
            raise InputError(
                f"by has {len(labels)} groups; the limit is {MAX_GROUPS}. Bin it first."
            )
        return codes, labels

    def _curves(self, doses: Array, basis: Array | None) -> pd.DataFrame:
        """Each segment's in turn, as ``estimate`` has them."""
        data = replace(self._data, basis=basis)
        dose = DoseModel(data, Searcher(data, self._seed, self.n_jobs), known=self.m_hat_)
        surface = partial(Surface, dose=dose, predictions=self._outcomes)
        fit = DoseFit(data, dose, surface, ("", ""), [])
        found, support = fit.curve(doses), fit.support(doses)
        shape = support.share.shape
        estimate, se = (values.reshape(shape) for values in (found.theta, found.se))
        columns: dict[str, np.ndarray] = {
            "t": np.broadcast_to(doses[:, None], shape),
            "estimate": np.where(support.share > 0, estimate, np.nan),
            "se": np.where(support.is_seen, se, np.nan),
            "support": support.share,
            "supported": support.is_enough,
        }
        return pd.DataFrame({name: values.T.ravel() for name, values in columns.items()})

    def _outcomes(self, t: Array, rows: Indices | slice) -> Array:
        """Training rows' outcomes at some doses, each from the models that did not see it."""
        features = self._features(t, self._x[rows], self.m_hat_[rows])
        return self.l_hat_[rows] + self._held_out(features, rows)
