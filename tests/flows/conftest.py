import pytest

from tests import serverless


@pytest.fixture
def release(spec_file):
    """Every stage, without Prefect's engine. Tests of what Prefect sees use `splitgate.release`."""
    run = serverless.flow(models=True)
    return lambda **options: run(spec_file(**options))
