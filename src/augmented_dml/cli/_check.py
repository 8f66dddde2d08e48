"""``augmented-dml check``."""

import typer

from augmented_dml._requirements import SUPPORTED, is_installed, require
from augmented_dml.cli._options import reporting_errors
from augmented_dml.errors import HostError


def check() -> None:
    """Hold the adapters of the installed hosts, estimate and did to the NumPy reference.

    Exits with 1 if a case differs, and with 2 if no supported host is installed.
    """
    from augmented_dml._progress import progress
    from augmented_dml._tally import track
    from augmented_dml.conformance import CASES, TOLERANCE, compare
    from augmented_dml.conformance._cases import Route

    hosts = [host for host in SUPPORTED if is_installed(host)]
    failed = False
    with reporting_errors():
        if not hosts:
            needs = " ".join(f'"{host}{versions}"' for host, versions in SUPPORTED.items())
            raise HostError(f"Neither host is installed. Run: pip install {needs}")
        for host in hosts:
            require(host)
    routes: list[Route] = [*SUPPORTED, "estimate", "did"]
    for route in routes:
        if route in SUPPORTED and route not in hosts:
            typer.echo(f"{route}: not installed")
            continue
        with progress(f"Checking {route}"):
            cases = [case for case in CASES if route in case.hosts]
            errors = {case.id: compare(case, route).error for case in track(cases)}
        wrong = {name: error for name, error in errors.items() if not error <= TOLERANCE}
        for name, error in wrong.items():
            typer.echo(f"{route}: {name} differs by {error:.1e}")
        typer.echo(
            f"{route}: {len(errors) - len(wrong)} of {len(errors)} cases match the reference; "
            f"the largest relative difference is {max(errors.values(), default=0):.1e}"
        )
        failed = failed or bool(wrong)
    if failed:
        raise typer.Exit(1)
