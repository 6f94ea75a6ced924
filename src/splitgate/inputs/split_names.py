"""What the name of a file or a folder says: which split it is, or that it holds no rows."""

from __future__ import annotations

import re
from dataclasses import dataclass

_SPLIT_WORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("holdout", "heldout", "validation", "valid", "val"), "holdout"),
    **dict.fromkeys(("dev", "devel", "eval", "evaluation", "testa"), "holdout"),
    **dict.fromkeys(("test", "testing", "tst", "testb"), "test"),
}
_WORD = r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])"
# As in `y_train.csv` and `test_labels.csv`, which go with a split and are not the split.
_COMPANION_WORDS = {"y", "label", "labels", "target", "targets", "answers", "solution", "metadata"}
_NO_ROWS = (
    r"(?is).*\.(py|pyc|ipynb|r|sh|ya?ml|toml|cfg|ini|lock|pdf|html?|rst|docx|names|bib|cff"
    r"|md5|sha256|dvc|skops|png|jpe?g|svg)|makefile|dockerfile|thumbs\.db"
    r"|(citation|changelog|notice|copying|requirements|.*(readme|description))(\.txt)?"
    r"|(labels?|class(es)?|categories|tags|vocab)([-_]?(names|map|list))?\.(txt|json)"
    r"|vocab\.[a-z]{2}"
    r"|(.*[-_.])?(manifest|croissant|metadata|config|schema|stats|id2label|label2id)\.json"
    r"|((sample|example|gender)[-_ ]?submission[^.]*|submission([-_ ]?(sample|format))?)\.[\w.]+"
)


@dataclass(frozen=True)
class SplitName:
    """A file's or a folder's name with a split's word in it: `banking_` `train` `-01` `.csv`."""

    split: str
    before: str
    word: str
    after: str
    suffixes: str

    @classmethod
    def of(cls, name: str) -> SplitName | None:
        words = [(_split_of(word[0]), word) for word in re.finditer(_WORD, name)]
        named = [(split, word) for split, word in words if split]
        if len({split for split, _ in named}) != 1:
            return None
        split, word = named[0]
        after, dot, suffixes = name[word.end() :].partition(".")
        found = cls(split, name[: word.start()], word[0], after, dot + suffixes)
        if "=" in name:  # a partition, whose value is a cell: `env=dev` is no split
            about_splits = split != "holdout" or re.search("(?i)split|set", found.before)
            return found if about_splits and name.endswith(f"={word[0]}") else None
        return found

    @property
    def series(self) -> str:
        """What the parts of one split have in common."""
        return self.before + self.word + re.sub(r"[-_ ]?[0-9].*", "", self.after)

    @property
    def is_bare(self) -> bool:
        return self.series == self.word or self.before.endswith("=")

    @property
    def is_companion(self) -> bool:
        return any(word.lower() in _COMPANION_WORDS for word in re.findall(_WORD, self.series))


def _split_of(word: str) -> str | None:
    return _SPLIT_WORDS.get(word.lower().removesuffix("set").removesuffix("data"))


def split_named(name: str) -> str | None:
    found = SplitName.of(name)
    return found.split if found else None


def is_no_data(name: str) -> bool:
    """By its name alone: code, a document, a list of classes or a sample submission."""
    return bool(re.fullmatch(_NO_ROWS, name))
