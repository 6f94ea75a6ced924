import csv
import json
import os
import shutil
import signal
import subprocess
import sys
import urllib.request
import uuid
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import SimpleNamespace

import pyarrow as pa
import pytest
from hypothesis import HealthCheck, settings

import splitgate
from splitgate import telemetry
from splitgate.cli.main import main
from splitgate.engine import compile as _compile
from splitgate.engine.frame import Frame
from splitgate.engine.runtime import sized
from splitgate.engine.settings import Sizes
from splitgate.inputs.columns import Columns
from splitgate.inputs.input import Input
from splitgate.inputs.schema import Schema
from splitgate.keys.comparison import settle_comparison
from splitgate.policy import Policy
from tests.loopback import await_start, free_ports
from tests.publishers import spare_charts

telemetry.switch_off()
# The tests must reach no server but their own, whatever the developer has configured.
for name in [name for name in os.environ if name.startswith("PREFECT_")]:
    if name not in telemetry.SWITCHES:
        del os.environ[name]
for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
    del os.environ[name]
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
os.environ["AWS_CONFIG_FILE"] = os.environ["AWS_SHARED_CREDENTIALS_FILE"] = os.devnull

DEADLINE_SECONDS = 600

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def prefect_home(tmp_path_factory):
    assert "prefect" not in sys.modules, "import Prefect inside tests, after its home is set"
    os.environ["PREFECT_HOME"] = str(tmp_path_factory.mktemp("prefect"))


def pytest_configure(config):
    """Not the developer's cache, yet one that lasts, so that the loops are compiled once."""
    os.environ["SPLITGATE_CACHE_DIR"] = str(config.rootpath / ".pytest_cache" / "splitgate")


def pytest_addoption(parser):
    parser.addoption("--tiny-pieces", type=int, help="run every test as `tiny_pieces` would")
    parser.addoption("--charts", action="store_true", help="draw every test's report in full")
    parser.addoption("--seeds", type=int, default=1, help="how often to run the lineage property")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """One worker starts each server, and the longest groups go first."""

    def group(item):
        if "server" in item.fixturenames:
            return "1-prefect"
        if "s3" in item.fixturenames or item.path.parent.name == "store":
            return "2-store"
        is_long = item.path.parent.name in ("airflow", "flows", "lineage", "engine", "tests")
        return f"{3 if is_long else 4}-{item.path.parent.name}-{item.path.stem}"

    for item in items:
        item.add_marker(pytest.mark.xdist_group(group(item)))
    items.sort(key=lambda item: group(item)[0])


@pytest.hookimpl(wrapper=True)
def _within_deadline():
    """No wait of a test or a fixture is endless. The alarm repeats, as cleaning up may wait too."""
    previous = signal.signal(signal.SIGALRM, lambda *_: pytest.fail("still waiting"))
    signal.setitimer(signal.ITIMER_REAL, DEADLINE_SECONDS, 60)
    try:
        return (yield)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)


pytest_runtest_setup = pytest_runtest_call = pytest_runtest_teardown = _within_deadline


def pytest_generate_tests(metafunc):
    if "lineage_seed" in metafunc.fixturenames:
        metafunc.parametrize("lineage_seed", range(metafunc.config.getoption("--seeds")))


@pytest.fixture
def tiny_pieces():
    """Make a few rows behave like millions: many pieces, all spilled, joined by partition."""

    def tiny_pieces(rows=7):
        sizes = Sizes(rows, 2 * rows + 1, small_rows=1, held_bytes=0, job_bytes=200 * rows)
        stack.enter_context(sized(sizes))

    with ExitStack() as stack:
        yield tiny_pieces


@pytest.fixture(autouse=True)
def tiny_pieces_on_request(request, tiny_pieces):
    if rows := request.config.getoption("--tiny-pieces"):
        tiny_pieces(rows)


@pytest.fixture(autouse=True)
def charts_where_they_are_looked_at(request, monkeypatch):
    if request.path.parent.name != "report" and not request.config.getoption("--charts"):
        spare_charts(monkeypatch)


@pytest.fixture(autouse=True)
def no_work_done_yet(monkeypatch):
    """Whether a test runs compiled must not depend on the tests before it."""
    monkeypatch.setattr(_compile, "_interpreted_seconds", 0.0)


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def repository():
    return Path(__file__).parent.parent


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("SPLITGATE_TEST_DATA")
    if not folder:
        pytest.skip("set SPLITGATE_TEST_DATA to the folder of public data sets")
    return Path(folder)


@pytest.fixture
def write():
    """Write text or bytes as they are, and anything else in the format of the extension."""

    def write(name, content):
        path = Path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str | bytes):
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        elif path.suffix == ".parquet":
            import pyarrow.parquet as pq

            pq.write_table(pa.table(content), path)
        elif path.suffix == ".csv":
            with path.open("w", newline="", encoding="utf-8") as file:
                csv.writer(file).writerows([content, *zip(*content.values(), strict=True)])
        else:
            path.write_text(json.dumps(content))
        return str(path)

    return write


@pytest.fixture
def cli(capfd):
    def run(*arguments):
        capfd.readouterr()
        code = main([str(argument) for argument in arguments])
        out, err = capfd.readouterr()
        return SimpleNamespace(code=code, out=out, err=err)

    return run


@pytest.fixture(scope="session")
def rows_of():
    """Index a dict of columns as a pool, under the default policy."""

    def rows_of(columns, key=("text",), name="pool", with_comparison=False, **roles):
        found = Input(name, name, Frame.of(pa.table(columns)))
        comparison, _ = settle_comparison(Schema([found]), Columns(key, **roles), Policy())
        rows = comparison.index(name, found.table)
        return (rows, comparison) if with_comparison else rows

    return rows_of


# Playwright keeps an event loop running, which other tests should not inherit.
@pytest.fixture(scope="module")
def browser():
    names = ("chromium", "chromium-browser", "google-chrome")
    if not (program := next(filter(None, map(shutil.which, names)), None)):
        pytest.skip("put Chromium on the PATH to test pages in a browser")
    from playwright.sync_api import sync_playwright

    quiet = ["background-networking", "component-update", "sync", "quic"]
    with sync_playwright() as playwright:
        flags = [f"--disable-{name}" for name in quiet]
        with playwright.chromium.launch(executable_path=program, args=flags) as browser:
            yield browser


@pytest.fixture(scope="session")
def background(tmp_path_factory):
    @contextmanager
    def background(*arguments, program=(sys.executable, "-m"), **options):
        log = tmp_path_factory.mktemp("log") / "output.txt"
        with log.open("w") as output:
            command = [*program, *arguments]
            process = subprocess.Popen(command, stdout=output, stderr=output, **options)
        try:
            yield SimpleNamespace(process=process, log=log)
        finally:
            process.terminate()
            try:
                process.wait(30)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()

    return background


@pytest.fixture(scope="session")
def server(background):
    """A real Prefect server on loopback. Returns its API URL."""
    (port,) = free_ports(1)
    url = f"http://127.0.0.1:{port}/api"
    start = ("prefect", "server", "start", "--host", "127.0.0.1", "--port", str(port), "--no-ui")
    with background(*start) as started:
        await_start(started, lambda: urllib.request.urlopen(f"{url}/health", timeout=5).close())
        yield url
        from prefect.logging.handlers import APILogWorker

        APILogWorker.drain_all()  # while there is still a server to take the logs


@pytest.fixture(scope="session")
def s3_server(background, tmp_path_factory):
    """SeaweedFS on loopback, with one bucket. Returns the environment that reaches it."""
    if not (weed := shutil.which("weed")):
        pytest.skip("put SeaweedFS's `weed` on the PATH to test against a real S3 server")
    import s3fs

    folder, key, secret = tmp_path_factory.mktemp("s3"), "splitgate-key", "hush/hush-9f2c"
    user = {"name": "tests", "credentials": [{"accessKey": key, "secretKey": secret}]}
    (folder / "s3.json").write_text(json.dumps({"identities": [user | {"actions": ["Admin"]}]}))
    names = [f"{p}.port{g}" for p in ("s3", "master", "volume", "filer") for g in ("", ".grpc")]
    ports = free_ports(len(names))
    flags = [f"-{name}={port}" for name, port in zip(names, ports, strict=True)]
    flags += ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-dir=.", "-s3"]
    flags += ["-s3.config=s3.json", "-s3.port.iceberg=0", "-master.volumeSizeLimitMB=64"]
    flags += ["-volume.max=32", "-volume.preStopSeconds=0"]
    flags += ["-master.peers=none"]  # or it waits for an election
    environment = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports[0]}",
        "AWS_ACCESS_KEY_ID": key,
        "AWS_SECRET_ACCESS_KEY": secret,
        "AWS_DEFAULT_REGION": "us-east-1",
    }

    def write_one_file():
        with pytest.MonkeyPatch.context() as patch:
            for name, value in environment.items():
                patch.setenv(name, value)
            s3 = s3fs.S3FileSystem(skip_instance_cache=True)
            s3.makedirs("bucket", exist_ok=True)
            s3.pipe_file("bucket/ready", b"yes")

    with background("server", *flags, program=[weed], cwd=folder) as started:
        await_start(started, write_one_file)
        yield environment
        started.process.kill()  # it takes many seconds to stop by itself


@pytest.fixture
def s3(s3_server, monkeypatch):
    """The URL of an empty prefix."""
    import s3fs

    for name, value in s3_server.items():
        monkeypatch.setenv(name, value)
    s3fs.S3FileSystem.clear_instance_cache()
    return f"s3://bucket/{uuid.uuid4().hex}"


@pytest.fixture
def prefect_client(server):
    from prefect import get_client
    from prefect.settings import PREFECT_API_URL, temporary_settings

    with temporary_settings({PREFECT_API_URL: server}), get_client(sync_client=True) as client:
        yield client


@pytest.fixture
def tickets():
    """Columns for `count` distinct tickets of two classes, numbered from `start`."""

    def tickets(start, count):
        numbers = range(start, start + count)
        return {
            "id": [f"t{n}" for n in numbers],
            "text": [
                f"{('refund my order', 'track my parcel')[n % 2]} number {n}" for n in numbers
            ],
            "label": [("refund", "delivery")[n % 2] for n in numbers],
        }

    return tickets


@pytest.fixture
def spec_file(write, tickets):
    """Write a spec for train.csv and test.csv, or for pool.csv, and return its path."""

    def spec_file(train=None, test=None, pool=None, holdout=None, **keys):
        given = {"pool": pool}
        if not pool:
            given = {"train": train or tickets(0, 60), "test": test or tickets(100, 20)}
            given |= {"holdout": holdout} if holdout else {}
        spec = {
            "name": "tickets",
            "data": {name: write(f"{name}.csv", columns) for name, columns in given.items()},
            "columns": {"id": "id", "key": ["text"], "label": "label"},
            "candidates": {
                "words": [
                    "sklearn.feature_extraction.text.CountVectorizer",
                    "sklearn.naive_bayes.MultinomialNB",
                ]
            },
        }
        return write("splitgate.yaml", spec | keys)

    return spec_file


@pytest.fixture
def release(prefect_client, spec_file):
    return lambda **options: splitgate.release(spec_file(**options))


@pytest.fixture
def publish(spec_file):
    """Like `release`, without Prefect. There are no models unless `columns` names a label."""

    def publish(new_lineage=False, *, accept_shrinkage=False, **keys):
        columns = keys.setdefault("columns", {"id": "id", "key": ["text"]})
        cheapest = {"constant": "sklearn.dummy.DummyClassifier"} if "label" in columns else None
        spec = spec_file(**{"candidates": cheapest} | keys)
        return splitgate.release(
            spec, prefect=False, new_lineage=new_lineage, accept_shrinkage=accept_shrinkage
        )

    return publish


@pytest.fixture
def no_retries(monkeypatch):
    """A run without Prefect reports a transient error at once."""
    monkeypatch.setattr("splitgate.pipeline.events.RETRY_SECONDS", [])


@pytest.fixture
def datasets(tmp_path, monkeypatch):
    """Offline by attribute: the hub's client is shared with tests that download a model."""
    import datasets
    import huggingface_hub.constants

    assert huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    return datasets
