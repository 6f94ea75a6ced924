import io
import json
import zipfile

import fsspec
import pyarrow.parquet as pq
import pytest

import splitgate
from splitgate.keys.rows import SPLITS


@pytest.fixture(params=["folder", "s3"])
def store(request):
    return request.getfixturevalue("s3") if request.param == "s3" else "releases"


def _contents(store):
    """Each file's bytes, with what is compressed or encoded in them."""
    system, root = fsspec.url_to_fs(str(store))
    system.invalidate_cache()
    for path in system.find(root):
        data = system.cat_file(path)
        if data.startswith(b"PAR1") and data.endswith(b"PAR1") and len(data) > 12:
            table = pq.read_table(io.BytesIO(data))
            coded = [c.dictionary for col in table for c in col.chunks if hasattr(c, "dictionary")]
            decoded = table.schema, table.to_pylist(), [values.to_pylist() for values in coded]
            data += str(decoded).encode()
        elif zipfile.is_zipfile(io.BytesIO(data)):
            with zipfile.ZipFile(io.BytesIO(data)) as archive:
                data += b"".join(map(archive.read, archive.namelist()))
        yield path.removeprefix(f"{root}/"), data


@pytest.fixture
def files_with():
    """The files of a store that hold any of these texts or bytes."""

    def files_with(store, *needles):
        sought = [(n if isinstance(n, bytes) else n.encode()).lower() for n in needles]
        return [name for name, data in _contents(store) if any(n in data.lower() for n in sought)]

    return files_with


@pytest.fixture
def sides():
    """The split of each id in a version."""

    def sides(version, store="releases", name="tickets"):
        with fsspec.open(f"{store}/{name}/v{version}/manifest.json", skip_instance_cache=True) as f:
            splits = json.load(f)["splits"]
        return {
            id: split
            for split in (*SPLITS, "quarantine")
            if split in splits
            for id in splitgate.load(store, name, version, split)["id"].to_pylist()
        }

    return sides


@pytest.fixture
def customers(tickets):
    """Tickets, two for each customer."""
    return lambda start, count: (
        tickets(start, count) | {"who": [f"c{n // 2}" for n in range(start, start + count)]}
    )


@pytest.fixture
def pooled(publish):
    """Publish a pool that is grouped by `who`, with no model."""
    keys = {"columns": {"id": "id", "key": ["text"], "group": ["who"]}, "split": {"holdout": 0}}
    return lambda pool, **more: publish(pool=pool, **keys | more)
