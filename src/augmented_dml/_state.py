"""Guards around state that a fit touches."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np


@contextmanager
def all_or_nothing(estimator: object) -> Iterator[None]:
    """Put the estimator's attributes back if the block fails, so an earlier fit survives."""
    before = dict(vars(estimator))
    try:
        yield
    except BaseException:
        vars(estimator).clear()
        vars(estimator).update(before)
        raise


@contextmanager
def drawing_from(generator: np.random.RandomState | None) -> Iterator[None]:
    """Serve NumPy's global draws from ``generator``, for host code that takes no seed."""
    if generator is None:
        yield
        return
    outside = np.random.get_state()
    np.random.set_state(generator.get_state())
    try:
        yield
    finally:
        generator.set_state(np.random.get_state())
        np.random.set_state(outside)
