import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def corpora():
    """The folder of real corpora; tests that need it skip without it."""
    if not os.environ.get("ESC_MODELS_DATA"):
        pytest.skip("set ESC_MODELS_DATA to the folder of real corpora")
    return Path(os.environ["ESC_MODELS_DATA"])
