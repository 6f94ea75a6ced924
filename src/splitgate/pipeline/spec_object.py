"""The public `Spec`: a spec's keys as Python gives them, before they are checked and typed."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeAlias

from splitgate import spec as checked
from splitgate.documents import load_document
from splitgate.errors import InputError, require_choice

GivenSpec: TypeAlias = "str | os.PathLike[str] | Mapping[str, Any] | Spec"


class Spec:
    """A spec in Python, for every function that takes the path of one.

    Unlike a dict, it knows the folder in which its paths, modules and waivers are found.
    `spec["name"]` gives a key as it was set. The values are checked when the spec is used.

    Parameters
    ----------
    folder
        Where its paths start.
    **keys
        Those of a spec file. They may hold tables in memory, models and functions.

    Examples
    --------
    >>> spec = splitgate.Spec(name="tickets", data=frame, columns={"key": "text"})
    >>> splitgate.release(spec.replace(split={"test": 0.1}), prefect=False).status
    'published'
    """

    def __init__(self, folder: str | os.PathLike[str] = ".", /, **keys: Any) -> None:
        if not isinstance(folder, str | os.PathLike):
            raise InputError("Spec: give its keys by name, as in Spec(name=...) or Spec(**keys)")
        for key in keys:
            require_choice("spec", key, [field.name for field in fields(checked.Spec)])
        self.folder, self._keys = Path(folder).absolute(), keys

    @classmethod
    def read(cls, path: str | os.PathLike[str] = "splitgate.yaml") -> Spec:
        """Read a spec file, and check it.

        Parameters
        ----------
        path
            The file, whose folder becomes the spec's.
        """
        name = checked.load_spec(path := Path(path)).name  # which a file may leave out
        return cls(path.parent, **load_document(path, str(path)) | {"name": name})

    def replace(self, **keys: Any) -> Spec:
        """Return a copy with these keys. Each takes the place of all that was under it.

        Parameters
        ----------
        **keys
            Keys from the top of a spec, such as `policy`.
        """
        return Spec(self.folder, **self._keys | keys)

    def __getitem__(self, key: str) -> Any:
        return self._keys[key]

    def __repr__(self) -> str:
        return f"<Spec of {self._keys.get('name')} with {', '.join(self._keys)}>"


def keys_and_folder(spec: object) -> tuple[dict[str, Any], Path]:
    """Of a spec that is no file."""
    if not isinstance(spec, Mapping | Spec):
        raise InputError(f"spec: expected a path, a dict or a Spec, not {type(spec).__name__}")
    keys, folder = (spec._keys, spec.folder) if isinstance(spec, Spec) else (spec, Path())
    if not keys.get("name"):
        raise InputError("spec: name: this key is required")
    return dict(keys), folder
