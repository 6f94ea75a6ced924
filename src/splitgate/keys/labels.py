"""Labels: which of them are one class in all the inputs, and strata and samples drawn by them."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import DTypeLike, NDArray

from splitgate.engine.arrays import Indices, Mask, look_up, one_array, positions, tally, valid
from splitgate.engine.frame import Column
from splitgate.inputs.cells import as_text, finite_number, is_list, ungrouped
from splitgate.inputs.columns import Task
from splitgate.inputs.input import ClassNames, Input
from splitgate.inputs.spelling import gist
from splitgate.keys.fingerprints import first_words
from splitgate.keys.normalize import normalizer
from splitgate.keys.rows import KEY, Rows
from splitgate.keys.tags import count_tags, respelled_tags, tag_sets, tags_in

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_NO_LABEL = "-1"  # as Hugging Face marks a test whose answers are withheld
_TRAILING_MARKS = ".,;:!?。"  # not +, - or #, which tell C from C++
_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)(e[+-]?[0-9]{1,3})?")
_BETWEEN_WORDS = re.compile(r"(?<=[^\W\d])[_-](?=[^\W\d])|(?<=[^\W\d])_(?=\d)| (?!\d)|(?<!\d) ")
_NOTED_PAIRS = _FEWEST_SWAPPED = 5
_QUANTILES = 10


@dataclass(frozen=True)
class Labels:
    """How the label column is read. Its cells are stored as they came."""

    column: str | None = None
    unlabelled: tuple[str, ...] = ()  # the inputs in which every label is -1
    spellings: dict[str, str] = field(default_factory=dict)  # another input's, and train's
    class_names: ClassNames = field(default_factory=dict)  # of every ClassLabel column
    doubts: tuple[str, ...] = ()  # each would make a score meaningless

    def applied_to(self, rows: Rows) -> Rows:
        labels = rows.attributes["label"]
        if rows.name in self.unlabelled:
            return rows.with_attribute("label", labels.repeat(pa.scalar(None, labels.type)))
        if rows.tagged and self.spellings:
            return rows.with_attribute(
                "label", labels.view(partial(respelled_tags, self.spellings))
            )
        return rows.with_attribute("label", self.respelled(labels)) if self.spellings else rows

    def respelled(self, labels: Column) -> Column:
        """As text, in train's spelling."""
        return labels.view(partial(_respelled, self.spellings))

    def name_of(self, label: str) -> str:
        names = self.class_names.get(self.column or "", ())
        return names[int(label)] if label.isdecimal() and int(label) < len(names) else label

    def named(self, counts: Mapping[str, int]) -> dict[str, int]:
        return {self.name_of(label): count for label, count in counts.items()}


def _respelled(spellings: Mapping[str, str], labels: pa.ChunkedArray) -> pa.ChunkedArray:
    labels = as_text(labels)
    theirs, ours = (pa.array(side, labels.type) for side in ([*spellings], [*spellings.values()]))
    return pc.coalesce(ours.take(pc.index_in(labels, theirs)), labels)


def settle_labels(
    inputs: Sequence[Input], splits: Sequence[Rows], column: str | None, task: Task
) -> tuple[list[Rows], Labels, list[str]]:
    """Read the later splits' labels as classes of the first. `splits` are the indexed `inputs`."""
    names, disputed = _class_names(inputs)
    doubts = [disputed[column]] if column in disputed else []
    notes = [said for name, said in disputed.items() if name != column]
    own_names = names.get(column or "", ())
    taught = set(class_names(splits[:1], task))
    # ClassLabel has no negative code, so there -1 is never a class.
    may_be_withheld = own_names or _meaning(_NO_LABEL) not in map(_meaning, taught)
    unlabelled, spellings = [], dict[str, str]()
    for found, rows in zip(inputs[1:], splits[1:], strict=True):
        labels, where = rows.attributes["label"], f"{found.origin}: in '{column}',"
        if not rows.labelled:
            continue
        if rows.tagged and not class_counts(rows):
            unlabelled.append(rows.name)
            notes.append(f"{where} no row has a tag, so {rows.name} is unlabelled")
        elif may_be_withheld and labels.first(_is_a_label) is None:
            unlabelled.append(rows.name)
            notes.append(f"{where} every label is -1, so {rows.name} is unlabelled")
        elif taught:
            same, doubt = match_classes(class_counts(rows), taught, own_names)
            spellings |= same
            doubts += [f"{where} {doubt}"] if doubt else []
            pairs = [f"{where} '{own}' is read as train's '{same[own]}'" for own in sorted(same)]
            notes += _first_few(pairs, "class(es) are read as train's")
    settled = Labels(column, tuple(unlabelled), spellings, names, tuple(doubts))
    splits = [settled.applied_to(rows) for rows in splits]
    alike = _first_few(
        list(_look_alikes(class_names(splits, task))), "pair(s) of classes look alike"
    )
    return splits, settled, [*notes, *doubts, *alike]


def _is_a_label(labels: pa.ChunkedArray) -> Mask:
    is_label: Mask = (numbers_of(labels) != -1) & pc.is_valid(labels).to_numpy()
    return is_label


def match_classes(
    counts: Mapping[str, int], taught: Collection[str], names: Sequence[str] = ()
) -> tuple[dict[str, str], str | None]:
    """Train's spelling of each class that has another, and why they cannot be scored, if so.

    `counts` are the rows of each class, and `names` what train's codes stand for.
    """
    new, same, doubt = sorted(counts.keys() - set(taught)), {}, None
    called = {name: name for name in taught}
    called = {name: str(code) for code, name in enumerate(names)} | called
    # The strictest reading goes first, so `a.` is `a` even if train has `A` too.
    readings: list[Callable[[str], Hashable]] = [_trimmed, _folded, _meaning]
    for read in readings if new else ():
        meant: dict[Hashable, set[str]] = {}
        for name, label in called.items():
            # An input that has both 3.1 and 3.10 means two things by them.
            if read is not _meaning or name not in counts:
                meant.setdefault(read(name), set()).add(label)
        for name in (name for name in new if name not in same):
            found = sorted(meant.get(read(name), ()))
            if len(found) == 1:
                same[name] = found[0]
            elif found and not doubt:
                doubt = f"the class '{name}' could be train's '{found[0]}' or its '{found[1]}'"
    unknown = [name for name in new if name not in same]
    unmet = sorted(set(taught) - counts.keys() - set(same.values()))
    rows, total = sum(counts[name] for name in unknown), sum(counts.values())
    # As many classes vanished as appeared, and too many rows for a rare class of test's own.
    is_swapped = len(unmet) == len(unknown) and rows >= max(_FEWEST_SWAPPED, total / 10)
    if unmet and (2 * rows > total or is_swapped) and not doubt:
        doubt = (
            f"{rows} of {total} rows have a class that train lacks, such as '{unknown[0]}', "
            f"and none has train's '{unmet[0]}'"
        )
    return same, doubt


def _trimmed(name: str) -> str:
    """Without spaces, quotes and a closing mark around it, or the `.0` of a whole number."""
    name = normalizer(("mojibake",))(name)
    name = "".join(c for c in unicodedata.normalize("NFC", name) if c.isprintable()).strip()
    name = re.sub(r"""^b?(['"])(.+)\1$""", r"\2", name)
    return re.sub(r"^(-?[0-9]+)\.0+$", r"\1", name.rstrip(_TRAILING_MARKS + " ") or name)


def _folded(name: str) -> str:
    """Also without case, and without what parts words. Digits stay apart: `1 2` is not `12`."""
    return _BETWEEN_WORDS.sub("", gist(_trimmed(name)))


def _meaning(name: str) -> Decimal | str:
    name = _folded(name)
    name = {"true": "1", "false": "0"}.get(name, name)
    return Decimal(name) if _NUMBER.fullmatch(name) else name


def _look_alikes(classes: Sequence[str]) -> Iterator[str]:
    """Within one input they may be meant: `a` and `A` are two letters."""
    first: dict[Hashable, str] = {}
    for name in classes:
        if (other := first.setdefault(_meaning(name), name)) != name:
            yield f"the classes '{other}' and '{name}' look alike but count as different"


def _first_few(notes: list[str], others: str) -> list[str]:
    more = len(notes) - _NOTED_PAIRS
    return notes[:_NOTED_PAIRS] + [f"{more} more {others}"] * (more > 0)


def _class_names(inputs: Sequence[Input]) -> tuple[dict[str, tuple[str, ...]], dict[str, str]]:
    """The names that fit each ClassLabel column in every input, and where inputs disagree."""
    names, disputed = {}, {}
    for column in dict.fromkeys(name for found in inputs for name in found.class_names):
        holders = [found for found in inputs if column in found.table.columns]
        coded = [f for f in holders if _any_code(f.table[column], _is_a_label)]
        # The names of an input that uses none of them say nothing against the others'.
        naming = [f for f in coded if column in f.class_names]
        if not (naming := naming or [f for f in holders if column in f.class_names]):
            continue
        most = max(naming, key=lambda found: len(found.class_names[column]))
        own = most.class_names[column]
        for found in naming:
            theirs = found.class_names[column]
            if [*map(_folded, theirs)] != [*map(_folded, own[: len(theirs)])]:
                disputed[column] = (
                    f"{found.origin}: in '{column}', the codes stand for other classes than in "
                    f"{most.origin}, so their names are not kept"
                )
        unnamed = partial(_is_unnamed, len(own))
        fits = not any(_any_code(f.table[column], unnamed) for f in coded)
        if fits and column not in disputed and len(set(own)) == len(own):
            names[column] = own
    return names, disputed


def _any_code(cells: Column, test: Callable[[pa.ChunkedArray], Mask]) -> bool:
    return any(cells.each(partial(_any_in_piece, test)))


def _any_in_piece(test: Callable[[pa.ChunkedArray], Mask], cells: pa.ChunkedArray) -> bool:
    return bool(test(as_text(pc.list_flatten(cells) if is_list(cells.type) else cells)).any())


def _is_unnamed(classes: int, labels: pa.ChunkedArray) -> Mask:
    codes = numbers_of(labels)
    return (codes < -1) | (codes >= classes) | (codes % 1 > 0)


def numbers_of(labels: pa.ChunkedArray) -> NDArray[np.float64]:
    try:
        numbers = np.asarray(labels.cast(pa.float64()))
    except pa.ArrowInvalid:
        numbers = np.array([finite_number(label or "") for label in ungrouped(labels).to_pylist()])
    return np.where(np.isfinite(numbers), numbers, np.nan)


def label_numbers(rows: Rows) -> NDArray[np.float64]:
    """Labels as numbers, with NaN for one that is missing or is not a finite number."""
    return rows.attributes["label"].gather(numbers_of, np.float64)


def _is_number(labels: pa.ChunkedArray) -> Mask:
    return ~np.isnan(numbers_of(labels))


def usable_labels(rows: Rows, task: Task) -> Mask:
    return rows.attributes["label"].gather(valid if task == "classification" else _is_number, bool)


def class_counts(rows: Rows) -> Counter[str]:
    """The rows of each class, or of each tag."""
    labels = rows.attributes["label"]
    return count_tags(labels) if rows.tagged else labels.counts


def class_names(splits: Sequence[Rows], task: Task = "classification") -> list[str]:
    """A regression has none."""
    if task != "classification":
        return []
    return sorted(set().union(*map(class_counts, splits)))


def _codes(classes: pa.Array, labels: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.index_in(labels, value_set=classes).fill_null(len(classes))


def class_codes(rows: Rows, classes: Sequence[str], dtype: DTypeLike = np.int64) -> Indices:
    """Each row's position in `classes`; a missing label comes after them all."""
    return rows.attributes["label"].gather(
        partial(_codes, pa.array(classes, pa.large_string())), dtype
    )


@dataclass(frozen=True)
class Strata:
    """What a split keeps in proportion."""

    codes: Indices  # of each row: its class, its bin of labels, or its set of tags
    tags: csr_array | None = None  # for each code, a 1 under each of its tags

    def __getitem__(self, which: Mask) -> Strata:
        return Strata(self.codes[which], self.tags)

    @property
    def kinds(self) -> int:
        return int(self.codes.max()) + 1 if self.tags is None else int(self.tags.shape[0])

    def compact(self) -> Strata:
        """Without the codes that no row has."""
        present, codes = np.unique(self.codes, return_inverse=True)
        return Strata(codes, None if self.tags is None else self.tags[present])

    def tally(self, which: Mask) -> Indices:
        """Of these rows, how many have each code."""
        return tally(self.codes[which], self.kinds).astype(np.int64)

    def by_class(self, which: Mask, classes: int) -> Indices:
        """Of these rows, how many have each class or tag."""
        if self.tags is None:
            return tally(self.codes[which], classes + 1)[:classes]
        return np.asarray(self.tally(which) @ self.tags)


def strata_of(rows: Rows, classes: Sequence[str], most_bins: int) -> Strata:
    """With no classes, bins of labels by rank, where equal labels share one."""
    if rows.tagged and classes:
        return Strata(*tag_sets(rows.attributes["label"], classes))
    return Strata(_single_strata(rows, classes, most_bins))


def _single_strata(rows: Rows, classes: Sequence[str], most_bins: int) -> Indices:
    if classes:
        return class_codes(rows, classes, np.min_scalar_type(-len(classes) - 2))
    if not rows.labelled:
        return np.zeros(len(rows), np.int8)
    ranked, bins = label_numbers(rows), max(1, min(_QUANTILES, most_bins))
    ranked.sort()
    edges = ranked[-(-np.arange(1, bins) * len(rows) // bins) - 1]
    del ranked
    strata = rows.attributes["label"].gather(partial(_bin, edges), np.int8)
    return look_up((np.cumsum(tally(strata, bins + 1) > 0) - 1).astype(np.int8), strata)


def _bin(edges: NDArray[np.float64], labels: pa.ChunkedArray) -> Indices:
    numbers = numbers_of(labels)
    return np.where(np.isnan(numbers), len(edges) + 1, np.searchsorted(edges, numbers))


def lowest_keys(rows: Rows, count: int) -> Indices:
    """The `count` rows with the lowest fingerprints, in that order. Labels settle ties."""
    share = (1.2 * count + 1000) / max(len(rows), 1)
    while True:
        low = positions(rows.attributes[KEY].gather(partial(_is_below, share), bool))
        if len(low) >= count or share >= 1:
            break
        share *= 2
    labels = np.asarray(pc.rank(one_array(rows.attributes["label"].take(low)), tiebreaker="dense"))
    return low[np.lexsort((labels, first_words(rows.attributes[KEY].take(low))))[:count]]


def _is_below(share: float, keys: pa.ChunkedArray) -> Mask:
    return first_words(keys) <= min(int(share * 2**64), 2**64 - 1)


def sample_mask(rows: Rows, most: int, task: Task) -> Mask:
    """At most `most` rows. Up to a tenth of them go to classes that chance would leave out."""
    if len(rows) <= most:
        return np.ones(len(rows), bool)
    drawn, mask = lowest_keys(rows, most), np.zeros(len(rows), bool)
    if task == "classification":
        kept = pa.array(class_names([rows.pick(drawn[: most - most // 10])]), pa.large_string())
        if rows.tagged:
            taken = set(kept.to_pylist())
            sets = (own for own in rows.attributes["label"].counts if taken >= {*tags_in(own)})
            kept = pa.array(sets, pa.large_string())
        missed = rows.attributes["label"].gather(partial(_is_outside, kept), bool)
        if missed.any():
            mask[positions(missed)[lowest_keys(rows.pick(missed), most // 10)]] = True
    mask[drawn[~mask[drawn]][: most - np.count_nonzero(mask)]] = True
    return mask


def _is_outside(classes: pa.Array, labels: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.and_(pc.is_valid(labels), pc.invert(pc.is_in(labels, classes)))
