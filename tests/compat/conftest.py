import pytest

import stratir.compat

stratir.compat.install()


@pytest.fixture(autouse=True)
def simulated_cuda(monkeypatch):
    monkeypatch.setenv("STRATIR_SIMULATE", "cuda")
