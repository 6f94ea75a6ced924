"""The spec's `data`: where the inputs are, and how to read them."""

from __future__ import annotations

from dataclasses import asdict, dataclass

from splitgate._errors import InputError
from splitgate.tables._columns import Columns, expecting
from splitgate.tables._input import DateOrder, ReadOptions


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

    def __post_init__(self) -> None:
        if set(self.locations) not in ({"pool"}, {"train", "test"}, {"train", "holdout", "test"}):
            raise InputError("give either `pool`, or `train` and `test` with an optional `holdout`")

    @property
    def locations(self) -> dict[str, str]:
        names = ("pool", "train", "holdout", "test")
        return {name: getattr(self, name) for name in names if getattr(self, name)}

    def options_for(self, columns: Columns) -> ReadOptions:
        options = ReadOptions(self.encoding, self.delimiter, self.header, self.date_order)
        return expecting(options, **asdict(columns))
