"""Which host versions are supported, checked without importing the host."""

from importlib import metadata, util
from typing import Literal

from packaging.specifiers import SpecifierSet

from augmented_dml.errors import HostError

Host = Literal["doubleml", "econml"]

# The adapters override private hooks, so a new minor release is unsupported until it is tested.
SUPPORTED: dict[Host, str] = {"doubleml": ">=0.11.3,<0.12", "econml": ">=0.16,<0.18"}


def is_installed(host: Host) -> bool:
    """Whether any version of the host can be imported."""
    try:
        return util.find_spec(host) is not None
    except ImportError:
        return False


def require(host: Host) -> None:
    """Raise HostError, with the command that fixes it, unless a supported host is installed."""
    remedy = f'Run: pip install "{host}{SUPPORTED[host]}", as the extra augmented-dml[{host}] does.'
    if not is_installed(host):
        raise HostError(f"augmented_dml.{host} needs {host}, which is not installed. {remedy}")
    version = metadata.version(host)
    if not SpecifierSet(SUPPORTED[host]).contains(version, prereleases=True):
        raise HostError(f"augmented_dml.{host} does not support {host} {version}. {remedy}")
