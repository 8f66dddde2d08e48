import os
from pathlib import Path

import pytest

from augmented_dml._requirements import is_installed

# Test workers and the subprocesses that they start share a few cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("MPLBACKEND", "Agg")

collect_ignore = [f"{host}_adapter" for host in ("doubleml", "econml") if not is_installed(host)]


def pytest_collection_modifyitems(items):
    """A warning of ours that one of these tests does not expect is a failure."""
    strict = pytest.mark.filterwarnings("error::augmented_dml.errors.AugmentedDMLWarning")
    for item in items:
        if item.path.is_relative_to(Path(__file__).parent):
            item.add_marker(strict, append=False)


@pytest.fixture(autouse=True, scope="session")
def _one_thread():
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1):
        yield


@pytest.fixture(params=["doubleml", "econml"])
def host(request):
    """Each installed host's name."""
    if not is_installed(request.param):
        pytest.skip(f"{request.param} is not installed")
    return request.param
