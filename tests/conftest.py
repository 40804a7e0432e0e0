import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

from fastreg._backends.kernels.baseline import runnable_isas

# Imported here so that a missing extension fails the whole run, rather than testing NumPy twice.
from fastreg._backends.selection import load_kernels

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("FASTREG_EXAMPLES", 30)),
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")


def _using(name):
    with pytest.MonkeyPatch.context() as patch:
        if name != "numpy":
            patch.setenv("FASTREG_ISA", name)
        load_kernels.cache_clear()
        yield "numpy" if name == "numpy" else "native"
    load_kernels.cache_clear()


@pytest.fixture(params=runnable_isas())
def native(request):
    """Runs a test on each ISA that this CPU has."""
    yield from _using(request.param)


@pytest.fixture(params=[*runnable_isas(), "numpy"])
def backend(request):
    """Runs a test on each ISA, and on the NumPy reference."""
    yield from _using(request.param)


@pytest.fixture
def rng():
    return np.random.default_rng(7)


@pytest.fixture(scope="session")
def data():
    if not os.environ.get("FASTREG_DATA"):
        pytest.skip("set FASTREG_DATA to the folder of public reference data")
    return Path(os.environ["FASTREG_DATA"])
