"""A check in one new file and one line of the registry is a whole check."""

import json

import pandas as pd
import pytest

from splitgate import SplitgateError, verify
from tests.extended import extend


@pytest.fixture(scope="module")
def splitgate(tmp_path_factory):
    return extend(tmp_path_factory.mktemp("prefix"), "Add a kind of leak")


def orders(prefixes, start=0):
    """Three rows for each prefix, with texts that share nothing."""
    codes = [f"{prefix:03}-{n}" for prefix in prefixes for n in range(3)]
    return pd.DataFrame({"text": [f"row {start + n}" for n in range(len(codes))], "order": codes})


@pytest.fixture
def release(splitgate, tmp_path):
    def release(policy, group=(), **tables):
        for name, table in tables.items():
            table.to_csv(tmp_path / f"{name}.csv", index=False)
        data = {name: f"{name}.csv" for name in tables}
        columns = {"key": "text", "group": group}
        spec = {"name": "orders", "data": data, "columns": columns, "policy": policy}
        (tmp_path / "spec.yaml").write_text(json.dumps(spec))
        return splitgate("release", tmp_path / "spec.yaml", "--no-prefect", "--json")

    return release


def prefixes(folder, split):
    return set(pd.read_parquet(folder / split)["order"].str[:3])


TRAIN, TEST = orders(range(30)), orders([29, 30, 31], start=1000)


def test_it_blocks_and_shows_in_the_report(release, tmp_path):
    done = release({"prefix": "order"}, train=TRAIN, test=TEST)
    assert done.returncode == 1, done.stderr
    assert "3 row(s) overlap between train and test (prefix on order)" in done.stdout
    (report,) = (tmp_path / "releases").rglob("report.html")
    assert '<span class="tag">prefix on order</span>' in report.read_text()
    assert not (tmp_path / "releases/orders/v1").exists()


def test_it_is_repaired_recorded_and_verified(release, splitgate, tmp_path):
    done = release({"prefix": "order", "repair": "drop-from-train"}, train=TRAIN, test=TEST)
    assert done.returncode == 0, done.stderr
    folder = tmp_path / "releases/orders/v1"
    assert prefixes(folder, "quarantine") == {"029"}
    assert not prefixes(folder, "train") & (prefixes(folder, "test") | prefixes(folder, "holdout"))
    manifest = json.loads((folder / "manifest.json").read_text())
    settings = {"column": "order", "length": 3, "action": "block"}
    for record in ("spec", "comparison"):
        assert manifest[record]["policy"]["prefix"] == settings
    assert splitgate("verify", folder).returncode == 0

    with pytest.raises(SplitgateError, match=r"policy\.prefix: this splitgate has no such check"):
        verify(folder)

    (part,) = (folder / "test").glob("*.parquet")
    pd.read_parquet(part).assign(order=min(prefixes(folder, "train"))).to_parquet(part)
    assert "9 row(s) overlap train (prefix)" in splitgate("verify", folder).stdout


def test_it_ties_the_groups_of_a_pool(release, tmp_path):
    done = release({"prefix": {"column": "order", "length": 3}}, pool=TRAIN)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["stages"]["group"]["groups"] == 30
    sides = [prefixes(tmp_path / "releases/orders/v1", s) for s in ("train", "holdout", "test")]
    assert all(sides)
    assert sum(map(len, sides)) == 30


def test_on_a_group_column_it_remembers_the_rows_that_left(release):
    policy, clean = {"prefix": "order"}, orders([30, 31], start=1000)
    assert release(policy, "order", train=TRAIN, test=clean).returncode == 0
    alike = pd.DataFrame({"text": ["a new row"], "order": ["029-new"]})
    done = release(policy, "order", train=orders(range(29)), test=pd.concat([clean, alike]))
    assert done.returncode == 1, done.stderr
    assert "and test (history on order)" in done.stdout


def test_a_spec_without_it_is_unchanged(release, tmp_path):
    from splitgate import release as release_without_it

    assert release({}, train=TRAIN, test=TEST).returncode == 0
    assert '"prefix"' not in (tmp_path / "releases/orders/v1/manifest.json").read_text()
    assert release_without_it(tmp_path / "spec.yaml", prefect=False).status == "unchanged"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"column": "order", "lenght": 2}, "policy.prefix.lenght: unknown key"),
        ({"length": 2}, "policy.prefix.column: this key is required"),
        ("ordre", "policy.prefix: train has no 'ordre'"),
    ],
)
def test_its_settings_are_checked(release, settings, message):
    done = release({"prefix": settings}, train=TRAIN, test=TEST)
    assert done.returncode == 2
    assert message in done.stdout + done.stderr


def test_its_settings_are_in_the_schema(splitgate):
    kinds = json.loads(splitgate("schema").stdout)["$defs"]
    assert "PrefixSettings" in json.dumps(kinds["Policy"]["properties"]["prefix"])
    assert "length" in json.dumps(kinds["PrefixSettings"])
