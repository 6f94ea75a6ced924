"""What every benchmark is given: the options, cached inputs, races and the report."""

import json
import tempfile
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from benchmarks.process import Contender, Timing, race, run
from benchmarks.report import Report

PACKAGE = Path(__file__).resolve().parent
REPOSITORY = PACKAGE.parent
PEERS = PACKAGE / "peers"


@dataclass(frozen=True)
class Dataset:
    folder: Path

    @property
    def pair(self) -> list[Path]:
        return [self.folder / "train.parquet", self.folder / "test.parquet"]

    @property
    def pool(self) -> Path:
        return self.folder / "pool.parquet"

    @property
    def truth(self) -> Any:
        return json.loads((self.folder / "truth.json").read_text())


@dataclass(frozen=True)
class Bench:
    data: Path
    scale: float
    repeat: int
    report: Report = field(default_factory=Report)

    def __post_init__(self) -> None:
        self.data.mkdir(parents=True, exist_ok=True)

    def scaled(self, rows: int) -> int:
        return max(round(rows * self.scale), 100)

    def dataset(self, generator: str, *sizes: int) -> Dataset:
        """Cached by the generators' source too, so that an edit never meets stale files."""
        source = b"".join(file.read_bytes() for file in sorted(PACKAGE.glob("data/*.py")))
        folder = self.data / "-".join([generator, *map(str, sizes), f"{zlib.crc32(source):08x}"])
        if not folder.exists():
            with tempfile.TemporaryDirectory(prefix="partial-", dir=self.data) as staging:
                draft = Path(staging, "draft")
                arguments = ["-m", "benchmarks.data", generator, draft, *sizes]
                importable = {"PYTHONPATH": str(REPOSITORY)}
                run(
                    Contender(f"generating {generator}", arguments, variables=importable), self.data
                )
                draft.rename(folder)
        return Dataset(folder)

    def race(self, *contenders: Contender, repeat: int | None = None) -> list[Timing]:
        timings = race(contenders, repeat or self.repeat, self.data)
        self.report.table(timings)
        return timings
