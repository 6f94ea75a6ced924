import pytest

import splitgate


@pytest.fixture
def release(spec_file):
    """Every stage, without Prefect's engine. Tests of what Prefect sees use `splitgate.release`."""
    return lambda **options: splitgate.release(spec_file(**options), prefect=False)
