"""format_1/ holds a model-written release as format version 1 wrote it. Never regenerate it."""

import shutil
from pathlib import Path

import pandas as pd

import splitgate


def test_a_release_of_format_1_opens_verifies_and_can_be_extended(prefect_client):
    shutil.copytree(Path(__file__).parent / "format_1", ".", dirs_exist_ok=True)
    Path("stored").rename("releases")
    assert splitgate.verify("releases/tickets/v1").ok
    assert pd.read_parquet("releases/tickets/v1/quarantine")["id"].tolist() == ["t3"]
    assert splitgate.release().status == "unchanged"
    with Path("test.csv").open("a") as test:
        test.write("t200,a new request,refund,c200,2025-03-01\n")
    assert splitgate.release().version == 2
