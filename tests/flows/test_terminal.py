import os
import pty
import re
import subprocess
import sys
from contextlib import suppress

RELEASE = "ingest expectations group overlap holdout scoring submission publish"
GOLD = "accounts overlap answers score"


def stderr_on_a_terminal(script, **environment):
    """The lines that are left on the screen."""
    screen, terminal = pty.openpty()
    command, said = [sys.executable, "-c", script], b""
    environment = os.environ | {"TERM": "xterm"} | environment
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=terminal, env=environment):
        os.close(terminal)
        with (
            os.fdopen(screen, "rb", buffering=0) as shown,
            suppress(OSError),
        ):  # Linux's end of file
            while more := shown.read(4096):
                said += more
    lines = [""]
    for part in re.findall(r"\x1b\[[\d;?]*\w|\r\n|[^\r\x1b]+", said.decode()):
        if part == "\r\n":
            lines.append("")
        elif part == "\x1b[1A":  # up, as a progress bar goes to erase itself
            lines.pop()
        elif part[0] != "\x1b":
            lines[-1] += part
        elif part.endswith("K"):
            lines[-1] = ""
    return lines[:-1]


def test_a_terminal_shows_a_line_for_each_stage_and_none_of_prefects(server, write, spec_file):
    write("gold.yaml", {"name": "lines", "model": "baseline", "levels": ["clean"]})
    spec_file(data={"pool": "absent.csv"})
    script = """if True:
        from splitgate.cli.main import main
        for command in ("demo", "gold run", "release"):
            main(command.split())
    """
    *said, error = stderr_on_a_terminal(script, PREFECT_API_URL=server)
    said = [line for line in said if line and not line.startswith("NOTE: ")]
    found = [re.fullmatch(r"(\w+) +(ok|BLOCKED|failed) +[\d.]+s *(.*)", line) for line in said]
    assert all(found), said
    lines, stages = [line.groups() for line in found], RELEASE.split()
    assert [stage for stage, *_ in lines] == [*stages[:4], *stages, *GOLD.split(), "ingest"]
    assert lines[3] == ("overlap", "BLOCKED", "3 matched row(s)")
    assert lines[7] == ("overlap", "ok", "0 matched row(s), 3 before the repair")
    assert all(detail for *_, detail in lines[:-2])
    assert (lines[-1], error[:17]) == (("ingest", "failed", ""), "ERROR: absent.csv")
