import gzip
import io
import zipfile

import pytest

import splitgate

FILE = b"id,y\n1,a\n2,b\n"


def zipped(members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return packed.getvalue()


@pytest.fixture
def score(write):
    return lambda content: splitgate.score_submission(
        write("file.csv", content), answers=write("answers.csv", FILE), metric="accuracy"
    )


def test_an_archive_is_known_by_its_bytes(score):
    assert score(gzip.compress(FILE)).score == 1
    from_a_mac = {"out/": "", "out/f.csv": FILE, "__MACOSX/out/._f.csv": "x", "out/.DS_Store": "x"}
    assert score(zipped(from_a_mac)).score == 1


REFUSED = {
    "holds 2 files": lambda: zipped({"a.csv": FILE, "b.csv": FILE}),
    "holds 0 files": lambda: zipped({}),
    "a workbook": lambda: zipped({"[Content_Types].xml": "", "xl/workbook.xml": ""}),
    "rare compression": lambda: zipped({"a.csv": FILE}, zipfile.ZIP_BZIP2),
    "packed twice": lambda: zipped({"a.csv.gz": gzip.compress(FILE)}),
    "cut short": lambda: zipped({"a.csv": FILE})[:-9],
    "damaged": lambda: zipped({"a.csv": FILE}, zipfile.ZIP_STORED).replace(b"1,a", b"1,b"),
    "more than 16 MiB": lambda: gzip.compress((b"0" * 1023 + b"\n") * 2**10) * 2**12,  # 4 GiB
    "a line of over": lambda: gzip.compress(FILE + b"," * 2**22),
    "more than 100004 lines": lambda: zipped({"a.csv": FILE + b"\n" * 2**20}),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_any_other_archive_is_an_invalid_file_with_its_cause(score, cause):
    (problem,) = score(REFUSED[cause]()).problems
    assert cause in problem.fix
