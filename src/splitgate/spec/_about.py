"""The spec's `about`: what only its author can say of a dataset. It is published as written."""

from __future__ import annotations

import re
from dataclasses import asdict, dataclass

from splitgate._errors import InputError


@dataclass(frozen=True)
class About:
    description: str | None = None
    license: str | None = None
    url: str | None = None
    citation: str | None = None

    def __post_init__(self) -> None:
        for name, text in asdict(self).items():
            if re.search(r"://[^/\s]*@|://[^/\s:]*:(?!\d+/)[^\s@]*@", text or ""):
                raise InputError(f"{name}: it is published, so leave out the URL's credentials")
        if self.url and not re.fullmatch(r"https?://\S+", self.url):
            raise InputError("url: give the dataset's web page, starting with https://")
