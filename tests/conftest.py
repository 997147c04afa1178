from pathlib import Path

import pytest
from hypothesis import settings

import dactylo

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real():
    """The folder of real fingerspelling, which is kept beside the project."""
    folder = Path(__file__).parents[2] / "shared" / "data" / "spelling"
    if not folder.is_dir():
        pytest.skip("the real data in ../shared is not here")
    return folder


@pytest.fixture(scope="session")
def reader():
    return dactylo.load("builtin")
