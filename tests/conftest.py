"""The public data sets. They are shared by the whole session: copy a table before changing it."""

import os
import signal
from pathlib import Path

import pytest

from lambdafair import datasets


@pytest.fixture(scope="session", autouse=True)
def _restore_sigint_handler():
    """A background process ignores SIGINT, so the interrupt tests would hang."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def data_dir():
    default_directory = Path(__file__).resolve().parents[2] / "shared" / "data"
    directory = Path(os.environ.get("LAMBDAFAIR_DATA") or default_directory).expanduser()
    if not directory.is_dir():
        pytest.skip(f"no public data in {directory}; set LAMBDAFAIR_DATA (see docs/datasets.md)")
    # With the variable set, no loader downloads anything.
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LAMBDAFAIR_DATA", str(directory))
        yield directory


def load_or_skip(loader):
    try:
        return loader()
    except FileNotFoundError as error:
        pytest.skip(str(error))


@pytest.fixture(scope="session")
def adult(data_dir):
    return load_or_skip(datasets.load_adult)


@pytest.fixture(scope="session")
def compas(data_dir):
    return load_or_skip(datasets.load_compas)


@pytest.fixture(scope="session")
def german(data_dir):
    return load_or_skip(datasets.load_german)


@pytest.fixture(scope="session")
def crime(data_dir):
    return load_or_skip(datasets.load_crime)
