"""The splitter as a scikit-learn cross-validator."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, issparse
from sklearn.model_selection import BaseCrossValidator

from splitgate.checks.overlap import require_comparable
from splitgate.errors import BlockedError, InputError
from splitgate.inputs.columns import Columns, Task, as_names, require_columns
from splitgate.inputs.derived import with_paths
from splitgate.inputs.input import ReadOptions
from splitgate.inputs.read import read_input
from splitgate.inputs.schema import Schema
from splitgate.inputs.stored_types import settle_task
from splitgate.keys.comparison import index_inputs, settle_comparison
from splitgate.keys.labels import Strata, class_names, strata_of
from splitgate.keys.rows import Indices
from splitgate.keys.tags import settle_tags
from splitgate.policy import DEFAULT_STEPS, MatchMode, Tokenizer, blocking_policy
from splitgate.splitting.carve import check_seed
from splitgate.splitting.folds import draw_folds
from splitgate.splitting.groups import Groups, group_rows

_LABEL, _GROUPS = "y (the labels)", "groups (the argument)"


class DuplicateAwareKFold(BaseCrossValidator):  # type: ignore[misc]
    """Stratified folds that keep duplicates, near duplicates and groups together.

    Pass it as `cv` to scikit-learn. Values that are passed to `split` as `groups` tie rows too.

    Parameters
    ----------
    n_splits
        The number of folds, at least 2.
    key
        The columns of X that make two rows the same example, by position for an array. By
        default it is every column that is not a group.
    match
        How two keys match: in "all" of their columns, in "any" one text, or "unordered".
    group
        Columns of X whose values must stay in one fold.
    near
        Tie keys whose token sets have at least this Jaccard similarity.
    tokenizer
        The tokens of `near`: "words" or "characters".
    contained
        Tie texts that share a run of this many tokens.
    normalize
        The steps that text goes through before it is compared, or "none".
    task
        "classification" or "regression", for stratifying. By default it is inferred from y.
    seed
        The same seed and the same rows give the same folds.

    Examples
    --------
    >>> import pandas as pd
    >>> from splitgate import DuplicateAwareKFold
    >>> X = pd.DataFrame({"text": ["red fox", "blue jay", "RED FOX", "Blue Jay"]})
    >>> sorted(test.tolist() for _, test in DuplicateAwareKFold(2).split(X))
    [[0, 2], [1, 3]]
    """

    __metadata_request__split: ClassVar[dict[str, bool]] = {"groups": True}

    def __init__(
        self,
        n_splits: int = 5,
        *,
        key: str | Sequence[str] | None = None,
        match: MatchMode = "all",
        group: str | Sequence[str] | None = None,
        near: float | None = None,
        tokenizer: Tokenizer = "words",
        contained: int | None = None,
        normalize: str | Sequence[str] = DEFAULT_STEPS,
        task: Task | None = None,
        seed: int = 0,
    ) -> None:
        if n_splits < 2:
            raise InputError(f"n_splits: {n_splits} is fewer than 2")
        check_seed(seed)
        self.n_splits, self.key, self.match, self.group = n_splits, key, match, group
        self.near, self.tokenizer, self.contained = near, tokenizer, contained
        self.normalize, self.task, self.seed = normalize, task, seed

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:  # noqa: N803
        return self.n_splits

    def split(
        self,
        X: Any,  # noqa: N803
        y: Any = None,
        groups: Any = None,
    ) -> Iterator[tuple[Indices, Indices]]:
        """Yield (train, test) positions. Every row is in exactly one test fold.

        Parameters
        ----------
        X
            The rows, with the columns of `key` and `group`.
        y
            The labels to stratify by.
        groups
            A value for each row. Rows with the same value stay in one fold.
        """
        if issparse(X) and (self.near or self.contained):
            raise InputError("X: a sparse matrix has no text to match; pass the texts themselves")
        tied, strata, cover = self._prepare(_as_frame(X), y, groups)
        if tied.count < self.n_splits:
            raise BlockedError(
                f"X: its rows form {tied.count} group(s), too few for {self.n_splits} folds"
            )
        folds = draw_folds(tied, strata, self.n_splits, self.seed, cover=cover)
        for fold in range(self.n_splits):
            yield np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)

    def _prepare(self, frame: pd.DataFrame, y: Any, groups: Any) -> tuple[Groups, Strata, bool]:
        tying = as_names(self.group)
        key = as_names(self.key) or tuple(name for name in frame.columns if name not in tying)
        if groups is not None:
            frame[_GROUPS], tying = np.asarray(groups), (*tying, _GROUPS)
        label = None if (labels := _as_labels(y)) is None else _LABEL
        if label:
            frame[label] = labels
        inputs, columns = [read_input("X", frame, ReadOptions())], Columns(key, None, label, tying)
        inputs = [with_paths(inputs[0], {name: name for name in (*key, *tying)})]
        require_columns(inputs, columns)
        schema = Schema(inputs)
        for name in key if self.key is None and len(key) > 1 else ():
            if not name.isdigit() and schema[name].is_id and frame[name].is_unique:
                raise InputError(
                    f"X: '{name}' looks like an id, which would hide every duplicate; "
                    "name the columns that make two rows the same example in `key`"
                )
        steps = as_names(self.normalize)
        policy = blocking_policy(
            steps, "warn", self.near, self.tokenizer, self.contained, match=self.match
        )
        comparison, _ = settle_comparison(schema, columns, policy)
        comparison = replace(comparison, tags=settle_tags(inputs, label, None))
        (rows,), _ = index_inputs(inputs, comparison)
        require_comparable(rows, comparison)
        task = settle_task("classification" if rows.tagged else self.task, inputs[0], label)[0]
        classes = class_names([rows], task)
        strata = strata_of(rows, classes, len(rows) // self.n_splits)
        return group_rows(rows, comparison), strata, bool(classes)


def _as_labels(y: Any) -> Any:
    """One for each row: a value, or a list of tags. Several quantities give no strata."""
    if y is None:
        return None
    if not issparse(y):
        y = y if hasattr(y, "shape") else pd.Series(list(y)).to_numpy()
        if np.ndim(np.squeeze(y)) == 1 and not np.ndim(next(iter(np.ravel(y)), 0)):
            return np.ravel(y)
        rows = list(map(list, np.asarray(y)))
        if len(set(map(len, rows))) > 1 or np.asarray(rows).dtype.kind not in "fiub":
            return rows
        y = np.asarray(rows)
        if y.shape[1] == 1:
            return y.ravel()
    marks = csr_array(y)
    if not np.isin(marks.data, (0, 1)).all():
        return None
    return [[f"tag {n}" for n in own] for own in (marks != 0).tolil().rows]


def _as_frame(data: Any) -> pd.DataFrame:
    if issparse(data):
        rows = data.tocsr(copy=True)
        rows.sum_duplicates()
        rows.eliminate_zeros()
        cells = (np.split(part, rows.indptr[1:-1]) for part in (rows.indices, rows.data))
        data = {"0": [b"\xff" + i.tobytes() + v.tobytes() for i, v in zip(*cells, strict=True)]}
    try:
        frame = pd.DataFrame(data.to_pandas() if hasattr(data, "to_pandas") else data)
    except (TypeError, ValueError):
        kind = type(data).__name__
        raise InputError(f"X: expected a table, a matrix or a list of texts, not {kind}") from None
    return frame.reset_index(drop=True).rename(columns=str)
