import pytest

from tests import lean


@pytest.fixture
def release(spec_file):
    """Every stage, without Prefect's engine. Tests of what Prefect sees use `splitgate.release`."""
    run = lean.runner(models=True)
    return lambda **options: run(spec_file(**options))
