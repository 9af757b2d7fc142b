import zlib
from pathlib import Path

import numpy as np
import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"


def pytest_addoption(parser):
    parser.addoption("--seed", type=int, default=0, help="draw other cases in the property tests")


@pytest.fixture
def rng(request):
    """Random numbers that depend only on the test's name and on `--seed`."""
    name = zlib.crc32(request.node.name.encode())
    return np.random.default_rng([name, request.config.getoption("--seed")])


@pytest.fixture(scope="session")
def shared():
    """Find a file among the cases and real rasters beside the checkout, or skip the test."""

    def find(name):
        if not (SHARED / name).exists():
            pytest.skip(f"../shared/{name} is not beside the checkout")
        return SHARED / name

    return find
