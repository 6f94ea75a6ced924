"""The rows that share their key with another row."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from splitgate.engine._arrays import blocks, look_up
from splitgate.engine._twins import is_first
from splitgate.keys._rows import KEY, Indices, Mask, Rows
from splitgate.splitting._groups import Groups


@dataclass(frozen=True)
class Copies:
    among: Mask  # of all the rows; the other fields are of these alone
    rows: Rows
    first: Indices  # the first row with the same key
    conflicting: Mask  # true for the first row of a key that has several labels

    @classmethod
    def of(cls, groups: Groups) -> Copies:
        among = np.zeros(len(groups.rows), bool)
        for starts, ends in groups.links[0].blocks():
            among[starts] = among[ends] = True
        rows = groups.rows.pick(among)
        first, labels = rows.codes(KEY), rows.codes("label")
        highest, conflicting = np.full(len(rows), -1, np.int32), np.zeros(len(rows), bool)
        np.maximum.at(highest, first, labels)
        for block in blocks(len(rows)):
            keys, own = first[block], labels[block]
            conflicting[keys[(own >= 0) & (own != highest[keys])]] = True
        return cls(among, rows, first, conflicting)

    def surplus(self) -> Mask:
        """Mark all but one row of each key whose labels agree. Contents decide which stays."""
        lowest, keeper = np.full(len(self.rows), ~np.uint64(0)), np.empty_like(self.first)
        digests = self.rows.content_digests()
        np.minimum.at(lowest, self.first, digests)
        for block in reversed(list(blocks(len(digests)))):
            best = np.flatnonzero(digests[block] == lowest[self.first[block]])[::-1] + block.start
            keeper[self.first[best]] = best
        stays = look_up(self.conflicting, self.first)
        stays[keeper[is_first(self.first)]] = True
        surplus = self.among.copy()
        surplus[self.among] = ~stays
        return surplus
