"""Guards around state that a fit touches."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache

import numpy as np
from threadpoolctl import ThreadpoolController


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


def is_main_thread() -> bool:
    """Whether process-wide settings can be changed and put back safely."""
    return threading.current_thread() is threading.main_thread()


def one_blas_thread() -> AbstractContextManager[object]:
    """Small matrices are slower on several threads, and round differently on each number."""
    return _blas().limit(limits=1) if is_main_thread() else nullcontext()


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")
