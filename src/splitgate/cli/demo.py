"""The demo's data: model-written support tickets, with a few leaks planted in them."""

from __future__ import annotations

import csv
import io
import itertools
import random
from pathlib import Path

from splitgate.errors import InputError

_REQUESTS = {
    "account": [
        "reset my password",
        "change the email on my account",
        "close my account",
        "get back in after being locked out",
        "turn on two-step login",
    ],
    "billing": [
        "get a copy of my invoice",
        "change the card that you charge",
        "find out why I paid twice",
        "move to the yearly plan",
        "add a tax number to my bill",
    ],
    "delivery": [
        "track my parcel",
        "change the delivery address",
        "find out why my order is late",
        "pick another delivery day",
        "report a parcel that never came",
    ],
    "refund": [
        "return a damaged item",
        "get my money back",
        "cancel my order",
        "swap this for another size",
        "check where my refund is",
    ],
}
_OPENINGS = ("I need to", "Help me", "I would like to", "Tell me how to", "I am trying to")
_CLOSINGS = ("", " today", ", please", " as soon as possible", ", thanks", " before Friday")
_MISFILED = 0.08  # real labels are noisy, and without noise every candidate would score 1
_TEST_ROWS = 120

_SPEC = """\
name: tickets
data: {{train: train.csv, test: test.csv}}
columns: {{id: ticket_id, key: [text], label: intent, group: [customer_id]}}
policy: {{repair: {repair}}}
split: {{holdout: 0.2}}
metric: {{name: f1_macro, points: {{zero_at: 0.40, full_at: 0.95}}}}
"""


def write_demo(folder: Path) -> tuple[Path, Path]:
    """Write the data and two specs, and return the one that blocks and the one that repairs."""
    train, test = _tickets()
    contents = {
        "train.csv": _csv(train),
        "test.csv": _csv(test),
        "splitgate.yaml": _SPEC.format(repair="none"),
        "repaired.yaml": _SPEC.format(repair="drop-from-train"),
    }
    files = {folder / name: text.encode() for name, text in contents.items()}
    for path, data in files.items():
        if path.exists() and path.read_bytes() != data:
            raise InputError(f"{path}: exists and is not the demo's; give the demo a new folder")
    folder.mkdir(parents=True, exist_ok=True)
    for path, data in files.items():
        path.write_bytes(data)
    return folder / "splitgate.yaml", folder / "repaired.yaml"


def _tickets() -> tuple[list[list[str]], list[list[str]]]:
    chance, intents = random.Random(0), list(_REQUESTS)
    asked = [
        (f"{opening} {request}{closing}", intent)
        for intent in intents
        for request, opening, closing in itertools.product(_REQUESTS[intent], _OPENINGS, _CLOSINGS)
    ]
    chance.shuffle(asked)
    rows = [
        [f"T-{i:04}", f"C-{i // 2:03}", text, chance.choice(intents) if misfiled else intent]
        for i, (text, intent) in enumerate(asked)
        for misfiled in [chance.random() < _MISFILED]
    ]
    train, test = rows[:-_TEST_ROWS], rows[-_TEST_ROWS:]
    test[3][2:] = train[17][2:]
    test[41][2:] = f"  {train[230][2].upper()}", train[230][3]
    test[88][1] = train[305][1]
    return train, test


def _csv(rows: list[list[str]]) -> str:
    text = io.StringIO()
    header = ["ticket_id", "customer_id", "text", "intent"]
    csv.writer(text, lineterminator="\n").writerows([header, *rows])
    return text.getvalue()
