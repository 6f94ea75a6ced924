"""The commands that check and score a submission, and make and rehearse a task."""

from dataclasses import asdict, dataclass
from typing import Annotated, Any

from cyclopts import Parameter

import splitgate
from splitgate.cli import competition_summaries as summaries
from splitgate.cli.options import Json, command_group, parse_size
from splitgate.errors import InputError

Sample = Annotated[str, Parameter(help="The sample submission, which gives the columns and ids.")]
Answers = Annotated[str, Parameter(help="A table with an id and the true answer of each row.")]
Release = Annotated[
    str | None, Parameter(help="Warn if the file is unlike this release's chosen candidate.")
]
Ordered = Annotated[bool, Parameter(help="Rows must be in the sample's order.")]
TimeLimit = Annotated[float | None, Parameter(help="The seconds that a rehearsal may take.")]


@dataclass(frozen=True, kw_only=True)
class ScoringFlags:
    metric: str | None = None
    """f1_macro, accuracy, balanced_accuracy, log_loss, roc_auc, rmse, mae, rmsle or r2."""
    points: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None
    """ZERO:FULL, the scores that earn 0 and 100 points."""
    rules: str | None = None
    """A file with the metric or the subtasks, such as a pack's rules.json."""
    classes: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None
    """The valid classes, with commas, if the answers lack some."""
    id: str | None = None
    """The id column of the answers."""
    label: str | None = None
    """The answer column."""

    def arguments(self) -> dict[str, Any]:
        if self.points is None:
            return asdict(self)
        try:
            zero, full = map(float, self.points.split(":"))
        except ValueError:
            raise InputError(
                f"--points: '{self.points}' is not ZERO:FULL, as in 0.4:0.85"
            ) from None
        return asdict(self) | {"points": (zero, full)}


Scoring = Annotated[ScoringFlags, Parameter(name="*")]
NO_SCORING = ScoringFlags()


submission = command_group(
    "submission",
    "Check or score a submission file.\n\n"
    "Example: splitgate submission check submission.csv --sample sample.csv",
)


@submission.command
def check(
    file: str,
    /,
    *,
    sample: Sample,
    classes: Annotated[
        str | None, Parameter(help="The valid classes, with commas.", allow_leading_hyphen=True)
    ] = None,
    numeric: Annotated[bool, Parameter(help="Predictions must be finite numbers.")] = False,
    probability: Annotated[bool, Parameter(help="Predictions must be probabilities.")] = False,
    rules: Annotated[str | None, Parameter(help="Take what is valid from a rules file.")] = None,
    ordered: Ordered = False,
    id: Annotated[str | None, Parameter(help="The sample's id column.")] = None,
    release: Release = None,
    json: Json = False,
) -> int:
    """List every reason why a platform would refuse a file. Exits 1 if there is any.

    Example: splitgate submission check submission.csv --sample sample.csv --classes yes,no
    """
    result = splitgate.check_submission(
        file,
        sample=sample,
        classes=classes,
        numeric=numeric,
        probability=probability,
        rules=rules,
        ordered=ordered,
        id=id,
        release=release,
    )
    summaries.report(result, summaries.check(result, file), json)
    return int(not result.valid)


@submission.command
def score(
    file: str,
    /,
    *,
    answers: Answers,
    flags: Scoring = NO_SCORING,
    sample: Annotated[str | None, Parameter(help="A sample, if its columns differ.")] = None,
    release: Release = None,
    json: Json = False,
) -> int:
    """Join a file to the answers by id, and score it. Exits 1 if it is invalid.

    Example: splitgate submission score submission.csv --answers answers.csv --metric f1_macro
    """
    result = splitgate.score_submission(
        file, answers=answers, sample=sample, release=release, **flags.arguments()
    )
    summaries.report(result, summaries.score(result, file), json)
    return int(not result.valid)


def pack(
    release: str,
    /,
    *,
    out: Annotated[str, Parameter(help="A new or empty folder for public/ and private/.")],
    answers: Annotated[str | None, Parameter(help="The answers, if test has no labels.")] = None,
    public: Annotated[
        str | None, Parameter(help="A fraction of test, or a row count; 0.3 by default.")
    ] = None,
    seed: Annotated[
        int | None,
        Parameter(help="Decides which rows are public; by default a secret one is drawn."),
    ] = None,
    rules: Annotated[str | None, Parameter(help="A file with a metric or subtasks.")] = None,
    time_limit: TimeLimit = None,
    drop: Annotated[list[str] | None, Parameter(help="A column to leave out. Repeatable.")] = None,
    json: Json = False,
) -> int:
    """Turn a release into a task, with public files and private answers.

    Example: splitgate pack releases/tickets/v1 --out task
    """
    result = splitgate.pack(
        release,
        out,
        answers=answers,
        public=None if public is None else parse_size("--public", public),
        seed=seed,
        rules=rules,
        time_limit=time_limit,
        drop=drop,
    )
    summaries.report(result, summaries.pack(result, out), json)
    return 0


def rehearse(
    pack: str,
    /,
    *command: Annotated[str, Parameter(help="After `--`. It must write submission.csv.")],
    time_limit: TimeLimit = None,
    keep: Annotated[str | None, Parameter(help="Run in this new folder, and keep it.")] = None,
    json: Json = False,
) -> int:
    """Run your command on a copy of a task, timed and offline. Exits 1 unless it is scored.

    Example: splitgate rehearse task -- python solve.py
    """
    result = splitgate.rehearse(pack, command, time_limit=time_limit, keep=keep)
    summaries.report(result, summaries.rehearsal(result), json)
    return int(result.status != "scored")


COMMANDS = (submission, pack, rehearse)
