import gzip
import io
import zipfile
from pathlib import Path

import pytest

import splitgate
from splitgate.competition.archives import unpacked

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


def test_a_gzip_may_have_several_members_and_some_padding(score):
    assert score(gzip.compress(FILE[:7]) + gzip.compress(FILE[7:]) + bytes(10_240)).score == 1


def test_a_gzip_of_several_blocks_unpacks_whole(write):
    data = b"".join(b"%d,%d\n" % (n, n * n % 9973) for n in range(300_000))
    members = [gzip.compress(data[at : at + 2**16], 1) for at in range(0, len(data), 2**16)]
    for packed in (gzip.compress(data, 0), gzip.compress(data, 1), b"".join(members)):
        with unpacked(Path(write("file.gz", packed)), 2**24, 10**6) as plain:
            assert plain.read_bytes() == data


GZIPPED = gzip.compress(FILE)
PADDED = {
    "zeros": lambda: GZIPPED + bytes(2**22),
    "empty members": lambda: GZIPPED + gzip.compress(b"") * 2000,
    "empty blocks": lambda: GZIPPED[:10] + b"\0\0\0\xff\xff" * 2**20 + GZIPPED[10:],
    "a long name": lambda: b"\x1f\x8b\x08\x08" + bytes(6) + b"a" * 2**22 + b"\0" + GZIPPED[10:],
    "folders": lambda: zipped({"a.csv": FILE} | {f"{n:0200}/": "" for n in range(2000)}),
}


@pytest.mark.parametrize("padding", PADDED)
def test_bytes_that_unpack_to_nothing_are_refused(score, padding):
    (problem,) = score(PADDED[padding]()).problems
    assert "much that is not the CSV file" in problem.fix


REFUSED = {
    "is cut short": lambda: GZIPPED[:-3],
    "or damaged": lambda: GZIPPED[:-8] + bytes(8),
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
