"""The examples in the docstrings of the public API for checking and splitting are true."""

import doctest

import pytest

import splitgate


@pytest.mark.parametrize(
    "name", ["audit", "AuditResult", "init", "InitResult", "DuplicateAwareKFold"]
)
def test_the_example_gives_what_it_shows(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(getattr(splitgate, name).__doc__, {}, name, "", 0)
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted
    assert not failed
