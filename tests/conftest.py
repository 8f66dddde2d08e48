import os

import pytest

from augmented_dml._requirements import is_installed

# Test workers and the subprocesses that they start share a few cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("MPLBACKEND", "Agg")

collect_ignore = [f"{host}_adapter" for host in ("doubleml", "econml") if not is_installed(host)]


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
