"""The table of cases, as pytest tests."""

import pytest

from augmented_dml._requirements import is_installed
from augmented_dml.conformance import CASES, TOLERANCE, Case, compare
from augmented_dml.conformance._cases import Route


@pytest.mark.parametrize(
    ("host", "case"),
    [pytest.param(host, case, id=f"{host}: {case.id}") for case in CASES for host in case.hosts],
)
def test_adapter_matches_reference(host: Route, case: Case) -> None:
    if host not in ("estimate", "did") and not is_installed(host):
        pytest.skip(f"{host} is not installed")
    comparison = compare(case, host)
    assert comparison.error <= TOLERANCE, comparison
