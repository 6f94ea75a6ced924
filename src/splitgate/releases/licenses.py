"""A license as its author typed it, in the forms that the Hugging Face Hub and Croissant take."""

from __future__ import annotations

import re
from contextlib import suppress

from packaging.licenses import InvalidLicenseExpression, canonicalize_license_expression

# The Hub refuses a card with any other id. One that it has added since still passes as `other`.
_ON_THE_HUB = """
    afl-3.0 agpl-3.0 apache-2.0 artistic-2.0 bigcode-openrail-m bigscience-bloom-rail-1.0
    bigscience-openrail-m bsd bsd-2-clause bsd-3-clause bsd-3-clause-clear bsl-1.0 c-uda cc
    cc-by-2.0 cc-by-2.5 cc-by-3.0 cc-by-4.0 cc-by-nc-2.0 cc-by-nc-3.0 cc-by-nc-4.0 cc-by-nc-nd-3.0
    cc-by-nc-nd-4.0 cc-by-nc-sa-2.0 cc-by-nc-sa-3.0 cc-by-nc-sa-4.0 cc-by-nd-4.0 cc-by-sa-3.0
    cc-by-sa-4.0 cc0-1.0 cdla-permissive-1.0 cdla-permissive-2.0 cdla-sharing-1.0
    creativeml-openrail-m deepfloyd-if-license ecl-2.0 epl-1.0 epl-2.0 etalab-2.0 eupl-1.1 gemma
    gfdl gpl gpl-2.0 gpl-3.0 isc lgpl lgpl-2.1 lgpl-3.0 lgpl-lr llama2 lppl-1.3c mit mpl-2.0 ms-pl
    ncsa odbl odc-by ofl-1.1 openrail openrail++ osl-3.0 pddl postgresql unknown unlicense wtfpl
    zlib
"""
_HUB_IDS = {name: name for name in _ON_THE_HUB.split()}
_HUB_IDS |= {"odbl-1.0": "odbl", "odc-by-1.0": "odc-by", "pddl-1.0": "pddl"}  # SPDX's spelling


def _as_id(name: str) -> str:
    """`CC BY 4.0` is `cc-by-4.0`, and `Apache License, Version 2.0` is `apache-2.0`."""
    words = re.findall(r"[^\s,]+", name.lower())
    return "-".join(word for word in words if word not in ("the", "license", "licence", "version"))


def for_hub(name: str) -> dict[str, str]:
    """The keys of a dataset card."""
    if "://" in name:
        link = {"license_link": name} if re.fullmatch(r"https?://\S+", name) else {}
        return {"license": "other", "license_name": "custom", **link}
    if listed := _HUB_IDS.get(_as_id(name)):
        return {"license": listed}
    slug = "-".join(re.findall(r"[a-z0-9.]+", name.lower().replace("+", " or later ")))
    return {"license": "other", "license_name": slug if name.isascii() and slug else "custom"}


def for_croissant(name: str) -> str | dict[str, str]:
    """A URL if the license has one, or else a work of that name."""
    if re.fullmatch(r"\w+://\S+", name):
        return name
    if re.fullmatch(r"(?!licenseref-)[a-z0-9.-]+", spelled := _as_id(name)):
        with suppress(InvalidLicenseExpression):
            return f"https://spdx.org/licenses/{canonicalize_license_expression(spelled)}.html"
    return {"@type": "sc:CreativeWork", "name": name}
