"""All that competitions read of a release."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from splitgate.checks.registry import kind_named
from splitgate.competition.form import Sample, sample_from
from splitgate.competition.references import read_reference
from splitgate.competition.rules import Rules, rules_from
from splitgate.engine.frame import Frame
from splitgate.errors import BlockedError, InputError, reading, without_credentials
from splitgate.inputs.cells import SPELLED_LIST, any_match, as_text, is_text, ungrouped
from splitgate.inputs.columns import Task
from splitgate.inputs.derived import is_flat_list
from splitgate.inputs.input import Input
from splitgate.keys.comparison import Comparison
from splitgate.keys.labels import Labels, settle_labels
from splitgate.keys.rows import SPLITS, Rows
from splitgate.keys.tags import spaced
from splitgate.releases import store
from splitgate.releases.manifest import MANIFEST, Manifest, RunManifest, read_manifest
from splitgate.releases.parts import SUBMISSION, read_published
from splitgate.releases.verify import find_damage
from splitgate.scoring.metrics import DEFAULT_METRICS


@dataclass(frozen=True)
class Release:
    folder: Path  # a local copy, if the release is at a URL
    shown: str
    manifest: Manifest

    @property
    def comparison(self) -> Comparison:
        return self.manifest.comparison.restored()

    @property
    def metric(self) -> str:
        """The one that candidates were scored by, or else the default for the task.

        For the user's function, it is one that takes the same form of submission.
        """
        if self._run and self._run.metric_function:
            is_of_shares = self._run.spec["metric"].get("probabilities")
            return "log_loss" if is_of_shares else DEFAULT_METRICS[self.manifest.task]
        return (self._run and self._run.metric) or DEFAULT_METRICS[self.manifest.task]

    @property
    def chosen(self) -> str | None:
        return self._run.chosen if self._run else None

    @property
    def _run(self) -> RunManifest | None:
        """The run's manifest, or None for a folder that `split` wrote, which had no spec."""
        return self.manifest if isinstance(self.manifest, RunManifest) else None

    @property
    def has_sample(self) -> bool:
        return bool(self._run and self._run.has_sample)

    def completed(self, rules: Rules, splits: Sequence[Rows]) -> Rules:
        """The rules with the release's id, and its label and metric unless they name others."""
        comparison = self.comparison
        if not (label := rules.label or comparison.label):
            raise InputError(f"{self.shown}: has no label, so there is nothing to predict")
        if rules.id not in (None, comparison.id):
            raise InputError(f"id: a pack has the ids of its release, so leave out '{rules.id}'")
        if not rules.subtasks and not rules.metric.name:
            if self._run and self._run.metric_function:
                raise InputError(
                    f"{self.shown}: its metric is your own function, which a competition cannot "
                    "run; name one of splitgate's as the `metric` of --rules"
                )
            points = self._run.spec["metric"].get("points") if self._run else None
            written = {"name": self.metric, "points": points}
            own = rules_from({"metric": written}, self.folder / MANIFEST)
            rules = replace(rules, metric=own.metric)
        if comparison.tags and label == comparison.label:
            rules = replace(rules, lists=True)
        return replace(rules, id=comparison.id or name_for_numbers(splits), label=label)

    @property
    def giveaways(self) -> list[str]:
        """The columns that were found to predict the label."""
        checks = self._run.checks if self._run else ()
        return list(
            {
                c.column: None
                for c in checks
                if kind_named(c.kind).of_columns and c.rows and c.column is not None
            }
        )

    def splits(self) -> dict[str, Rows]:
        """Read the splits, with labels as the release read them: as train spells them, no -1."""
        names = [name for name in SPLITS if name in self.manifest.splits]
        inputs = [read_published(self.folder, self.manifest, n, streamed=False) for n in names]
        splits = [self.comparison.index(found.name, found.table) for found in inputs]
        if recorded := self.manifest.labels:
            labels = recorded.restored()
        else:
            labels = settle_labels(inputs, splits, self.comparison.label, self.manifest.task)[1]
        return {rows.name: _relabelled(rows, labels, self.manifest.task) for rows in splits}

    def with_spaced_tags(self, answers: Input) -> Input:
        """Answers may list their tags as the release's inputs did."""
        name, tags = self.comparison.label, self.comparison.tags
        if not name or not tags or name not in answers.table.columns:
            return answers
        cells, marks = answers.table[name], (SPELLED_LIST, re.escape(tags.separator or "["))
        if is_flat_list(cells.type) or any_match(cells.view(as_text), "|".join(marks)):
            cells = cells.view(tags.read).view(spaced)
        return replace(answers, table=answers.table.with_column(name, cells))

    def submission(self) -> tuple[Sample, Frame]:
        """The form of the chosen candidate's file, and its predictions as text."""
        if not self.chosen:
            raise InputError(f"{self.shown}: no candidate was chosen, so it has no predictions")
        found = read_reference("submission", self.folder / SUBMISSION)
        form = sample_from(found, self.comparison.id, self.comparison.label)
        return form, found.table.select(form.predictions)


def name_for_numbers(splits: Sequence[Rows]) -> str:
    """For a column of ids that a pack makes up."""
    name = "id"
    while any(name in rows.cells.columns for rows in splits):
        name = f"row_{name}"
    return name


def _relabelled(rows: Rows, labels: Labels, task: Task) -> Rows:
    """The rows with the label cells as they are scored."""
    read, name = labels.applied_to(rows), labels.column
    if not name or name not in rows.cells.columns:
        return read
    if rows.tagged:
        column = read.attributes["label"].view(spaced)
        return replace(read, cells=rows.cells.with_column(name, column))
    if read is rows and not (task == "regression" and is_text(rows.cells[name].type)):
        return read
    column = (
        read.attributes["label"].view(ungrouped)
        if task == "regression"
        else read.attributes["label"]
    )
    return replace(read, cells=rows.cells.with_column(name, column))


def open_release(release: str | os.PathLike[str]) -> Release:
    """A release, or a folder that `split` wrote. One that is damaged or has no test is refused."""
    versions, name = store.open_release(release)
    with reading(shown := without_credentials(os.fspath(release))):
        if damage := find_damage(folder := versions.fetch(name)):
            raise BlockedError(f"{shown}: the release is damaged: {'; '.join(damage)}")
        manifest = read_manifest(folder)
    if "test" not in manifest.splits:
        raise InputError(
            f"{shown}: has no test, so there is nothing to predict; give its spec `data.test`, "
            "and release it again"
        )
    return Release(folder, shown, manifest)
