import tempfile

import pytest


@pytest.fixture(autouse=True)
def locks_of_its_own(tmp_path, monkeypatch):
    """Otherwise tests that run at the same time wait for each other, as the workers of one machine do."""
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", None)
