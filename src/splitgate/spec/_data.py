"""The spec's `data`: where the inputs are, and how to read them."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from pathlib import Path

from splitgate._errors import InputError
from splitgate.tables._columns import Columns, expecting
from splitgate.tables._input import DateOrder, Quoting, ReadOptions
from splitgate.tables._ready_made import require_one_split


@dataclass(frozen=True)
class Data:
    train: str | None = None
    holdout: str | None = None
    test: str | None = None
    pool: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    header: bool | None = None
    date_order: DateOrder | None = None
    quoting: Quoting | None = None
    mix_splits: bool = False  # the pool may hold files that are named as different splits

    def __post_init__(self) -> None:
        if set(self.locations) not in ({"pool"}, {"train", "test"}, {"train", "holdout", "test"}):
            raise InputError("give either `pool`, or `train` and `test` with an optional `holdout`")

    @property
    def locations(self) -> dict[str, str]:
        names = ("pool", "train", "holdout", "test")
        return {name: getattr(self, name) for name in names if getattr(self, name)}

    def require_no_mixing(self, base: Path) -> None:
        if self.pool and not self.mix_splits:
            fix = "give `data` the keys `train` and `test`, or add `mix_splits: true` to it"
            require_one_split(self.pool, fix, base)

    def options_for(self, columns: Columns) -> ReadOptions:
        options = ReadOptions(
            self.encoding, self.delimiter, self.header, self.date_order, self.quoting
        )
        return expecting(options, **asdict(columns))
