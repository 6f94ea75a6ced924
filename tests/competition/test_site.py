import gzip
import re
import shutil
import time
import zipfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import httpx
import numpy as np
import pytest
from limits import RateLimitItemPerMinute
from starlette.testclient import TestClient

from splitgate import Board
from splitgate.competition.board_store import transaction
from splitgate.competition.site import guard
from splitgate.competition.site.app import Site
from splitgate.competition.standings import for_visitors
from tests.competition.boards import ANSWERS, TRUTH

PAGES = ("/", "/leaderboard", "/sign-in", "/submissions", "/organiser", "/close", "/reveal")


class Person:
    """Uses the pages with a cookie, and the API with a token."""

    def __init__(self, client, token):
        self.client, self.token, self.get = client, token, client.get
        page = client.post("/sign-in", data={"token": token}).text
        self.key = re.search(r'name="form_key" value="(\w+)"', page)[1]

    def form(self, path, file=None, headers=None, **fields):
        fields = {"form_key": self.key} | fields
        return self.client.post(path, data=fields, files=upload(file), headers=headers)

    def call(self, name, file=None, **fields):
        headers = {"Authorization": f"Bearer {self.token}"}
        return self.client.post(f"/api/{name}", data=fields, files=upload(file), headers=headers)


def upload(file):
    data = Path(file).read_bytes() if isinstance(file, str) else file
    return None if file is None else {"file": ("../../mine.csv", data)}


@pytest.fixture
def people():
    """Invite teams to the board. Returns them and then the organiser, all signed in."""
    with ExitStack() as stack:

        def people(*teams, max_upload=10**6):
            invited = Board("board").invite(*teams, organiser=True)
            app = Site(Path("board"), max_upload).app()
            return [
                Person(stack.enter_context(TestClient(app)), each.token)
                for each in (*invited.teams, invited.organiser)
            ]

        yield people


def test_nothing_that_is_sent_before_the_reveal_depends_on_a_private_answer(
    create, people, wrong_on
):
    def transcript(answers, **options):
        shutil.rmtree("board", ignore_errors=True)
        create(answers, limit=9, final=2, **options)
        owls, larks, organiser = everyone = people("owls", "larks")
        files = [wrong_on(*range(30)), wrong_on(*range(90, 150)), wrong_on(1), b"id,y\n150,7\n"]
        said = [owls.form(path, file) for file in files for path in ("/checks", "/submissions")]
        said += [larks.call(name, file) for file in files[:2] for name in ("checks", "submissions")]
        said += [owls.call("selections", number=2), larks.call("selections", number=2)]
        said += [organiser.call("withdrawals", number=3, reason="late")]
        for _ in range(2):
            paths = (*PAGES, "/api/leaderboard", "/results.csv")
            said += [person.get(path) for person in everyone for path in paths]
            said += [organiser.call("close", confirm="yes")]
        texts = [f"{answer.status_code} {answer.text}" for answer in said]
        texts.append(organiser.call("reveal", confirm="yes").text)
        return [re.sub(r'form_key" value="\w+|\d{4}-\d\d-\d\d.[\d:]+', "", text) for text in texts]

    other = ANSWERS | {"y": np.r_[TRUTH[:100], np.random.default_rng(0).integers(2, size=100)]}
    for options in ({"metric": "roc_auc"}, {"metric": "f1_macro", "ladder": True}):
        (*ours, revealed), (*theirs, differently) = (
            transcript(answers, **options) for answers in (ANSWERS, other)
        )
        assert ours == theirs
        assert revealed != differently


def test_each_call_needs_its_own_kind_of_token(create, people, wrong_on):
    board, (owls, larks, organiser) = create(), people("owls", "larks")
    owls.call("submissions", file := wrong_on(0))
    before = board.show()
    calls = {
        "checks": organiser,
        "submissions": organiser,
        "selections": organiser,
        **dict.fromkeys(("invitations", "withdrawals", "close", "reveal"), owls),
    }
    for name, outsider in calls.items():
        fields = {"number": 1, "team": "x", "reason": "x", "confirm": "yes"}
        assert outsider.call(name, file, **fields).status_code == 403
        assert outsider.form(f"/{name}", file, **fields).status_code == 403
        for headers in ({}, {"Authorization": "Bearer "}, {"Authorization": "Bearer 00"}):
            for signed_in in (owls, organiser):
                assert signed_in.client.post(f"/api/{name}", headers=headers).status_code == 401
    assert [owls.get(path).status_code for path in ("/organiser", "/results.csv")] == [403, 403]
    assert "not from team" in larks.call("selections", number=1).json()["error"]
    assert larks.form("/repeats", number=1, seen=0).status_code == 404
    assert organiser.call("reveal").status_code == 400
    assert board.show() == before


def test_a_replaced_token_ends_its_sign_ins_and_keeps_the_team(create, people, wrong_on):
    create()
    owls, organiser = people("owls")
    owls.call("submissions", wrong_on(0))
    (new,) = organiser.call("invitations", team="OWLS", replace="yes").json()["teams"]
    assert owls.get("/submissions").status_code == owls.call("checks", b"x").status_code == 401
    assert Person(owls.client, new["link"]).form("/submissions", wrong_on(1)).status_code == 200
    assert [(s.team, s.spent) for s in Board("board").show().ranking] == [("owls", 2)]


@pytest.mark.parametrize(
    "forged",
    [
        {"form_key": ""},
        {"form_key": "é"},
        {"headers": {"Origin": "http://testserver:81"}},
        {"headers": {"Origin": "null"}},
        {"headers": {"Sec-Fetch-Site": "same-site"}},
    ],
)
def test_a_form_from_another_site_does_nothing(create, people, wrong_on, forged):
    board, (owls, organiser) = create(), people("owls")
    assert owls.form("/submissions", wrong_on(0), **forged).status_code == 403
    assert organiser.form("/reveal", confirm="yes", **forged).status_code == 403
    assert owls.form("/sign-in", token=organiser.token, **forged).status_code == 403
    assert (board.show().closed, board.show().submissions) == (False, ())


def test_the_cookie_is_kept_from_scripts_and_from_plain_http(create, people):
    create()
    owls, _ = people("owls")
    form = {"data": {"token": owls.token}, "follow_redirects": False}
    owls.form("/sign-out")
    assert owls.get("/submissions").status_code == 401
    cookie = owls.client.post("https://testserver/sign-in", **form).headers["set-cookie"]
    assert {"HttpOnly", "Secure", "SameSite=lax"} <= set(cookie.split("; "))


def test_only_public_files_can_be_downloaded(create, people, wrong_on, write):
    create()
    owls, _ = people("owls")
    owls.call("submissions", wrong_on(0))
    write("board/public/more/å #1.csv", "a,b\n")
    write("board/public/.notes", "mine")
    Path("board/public/link.parquet").symlink_to("../answers.parquet")
    (link,) = re.findall(r'href="(/files/.*?)"', owls.get("/").text)
    assert owls.get(link).text == "a,b\n"
    hidden = ("..%2Fanswers.parquet", "%2E%2E/submissions/1.csv", "link.parquet", ".notes", "%00")
    for name in (*hidden, "more", str(Path("board/board.sqlite").absolute()), "x" * 300):
        assert owls.get(f"/files/{name}").status_code == 404, name


def test_users_text_stays_text_in_every_page(create, people, wrong_on, write):
    mark = '"><img src=x>'
    create(title=mark, description=write("task.md", f"**Predict** {mark} [a](javascript:x)"))
    team, organiser = people(mark)
    said = [team.form("/submissions", file) for file in (wrong_on(0), wrong_on(1))]
    said += [team.form("/checks", f"id,y,{mark}\n<img src=x>,<img src=x>,1\n".encode())]
    said += [organiser.form("/invitations", team=f"</textarea>{mark}\nb") for _ in range(2)]
    said += [organiser.form("/withdrawals", number=1, reason=mark)]
    organiser.form("/reveal", confirm="yes")
    said += [person.get(path) for person in (team, organiser) for path in PAGES]
    for answer in said:
        assert "&lt;img" in answer.text
        assert not re.search('<img|href="javascript', answer.text)
        assert "default-src 'none'" in answer.headers["content-security-policy"]
    assert "<strong>Predict</strong>" in team.get("/").text


def test_the_form_asks_before_a_repeat_and_spends_one_at_most(create, people, wrong_on):
    board, (owls, _), file = create(), people("owls"), wrong_on(0)
    owls.form("/submissions", file)
    assert "Submit the same again?" in owls.form("/submissions", file).text
    assert len(board.show().submissions) == 1
    assert [owls.form("/repeats", number=1, seen=1).status_code for _ in range(2)] == [200, 409]
    assert "identical" in owls.call("submissions", file).json()["warnings"][0]
    assert len(board.show().submissions) == 3


def test_a_request_that_is_too_large_or_ill_formed_spends_nothing(create, people):
    board, (owls, _) = create(), people("owls", max_upload=10_000)
    assert "0.01 MB" in owls.call("submissions", b"x" * 20_000).json()["error"]
    assert owls.form("/submissions", b"x" * 20_000).status_code == 413
    headers = {
        "Authorization": f"Bearer {owls.token}",
        "Content-Type": "multipart/form-data; boundary=b",
    }
    start = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n'
    for content, status in ((iter([start, b"x" * 20_000]), 413), (start, 400), (b"junk", 400)):
        answer = owls.client.post("/api/submissions", content=content, headers=headers)
        assert answer.status_code == status
    assert owls.call("submissions").status_code == 400
    assert owls.call("selections", number="1e99").status_code == 400
    assert board.show().rejected == ()


def test_a_packed_file_is_the_same_file_and_a_bomb_is_not_parsed(create, people, wrong_on):
    create()
    owls, _ = people("owls", max_upload=10**7)
    with zipfile.ZipFile("file.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(file := wrong_on(0))
    assert owls.call("submissions", "file.zip").json()["public"] == 0.99
    assert (
        "the same again?" in owls.form("/submissions", gzip.compress(Path(file).read_bytes())).text
    )
    lines = b"id,y\n" + b'"1",0\n' * 10**6
    for data, cause in (
        (gzip.compress(lines), "past the limit"),
        (lines, "has at least"),
        (b"id,y\n" + b"," * 2**22, "over 1 MiB"),
    ):
        (problem,) = owls.call("checks", data).json()["problems"]
        assert cause in problem["fix"]


def test_a_flood_from_one_team_leaves_the_others_alone(create, people, wrong_on, monkeypatch):
    monkeypatch.setattr(guard, "UPLOADS", RateLimitItemPerMinute(2))
    monkeypatch.setattr(guard, "REQUESTS", RateLimitItemPerMinute(6))
    create()
    owls, larks, _ = people("owls", "larks")
    assert [owls.call("checks", wrong_on()).status_code for _ in range(3)] == [200, 200, 429]
    assert [owls.get("/api/leaderboard").status_code for _ in range(4)] == [200, 200, 200, 429]
    assert larks.call("submissions", wrong_on()).status_code == 200


def test_a_failure_tells_the_log_and_not_the_team(create, people, wrong_on, caplog):
    create()
    owls, _ = people("owls")
    Path("board/answers.parquet").write_text("damaged")
    answer = owls.call("submissions", wrong_on())
    assert (answer.status_code, "parquet" in answer.text) == (500, False)
    assert "answers.parquet: is missing or was changed" in caplog.text


def test_a_served_board_keeps_its_quotas_and_outlives_a_kill(
    create, served, wrong_on, ask, refused, monkeypatch
):
    board = create()
    owls, larks = (each.token for each in board.invite("owls", "larks").teams)
    files = [wrong_on(*range(count)) for count in range(10)]
    with served() as site, ThreadPoolExecutor(10) as pool:
        told = list(pool.map(lambda file: Board(site.url).submit(file, token=owls), files))
        assert Counter(t.status for t in told) == {"scored": 3, "limit_reached": 7}
        assert "none was given that" in refused("board", "submit", site.url, files[0], "--token=x")
        assert "give the folder" in refused("board", "reveal", site.url)
        httpx.get(f"{site.url}/?token={owls}")
        before = board.show()
        with transaction(Path("board"), write=True):  # so that the file cannot be recorded yet
            killed = pool.submit(Board(site.url).submit, files[0], token=larks)
            while not list(Path("board/submissions").glob(".*/*/*.csv")):
                assert not killed.done()
                time.sleep(0.01)
            site.process.kill()
            assert "gave no answer" in str(killed.exception())
    assert owls not in site.log.read_text()
    assert "cannot be reached" in refused("board", "show", site.url, code=3)
    with served() as site:
        assert Board(site.url).show() == for_visitors(before)
        monkeypatch.setenv("SPLITGATE_TOKEN", larks)
        again = [ask("board", "submit", site.url, file) for file in files[:2]]
        assert [(t["number"], t["remaining"]) for t in again] == [(4, 2), (5, 1)]
        selected = ask("board", "select", site.url, 5)
        assert selected == for_visitors(Board("board").show()).to_dict() | {"exit": 0}
        port = site.url.rpartition(":")[2]
        assert "cannot be listened on" in refused("board", "serve", "board", "--port", port)
    assert site.process.returncode == 0
    assert sorted(p.name for p in Path("board/submissions").iterdir()) == [
        f"{number}.csv" for number in range(1, 6)
    ]


def test_no_guess_at_a_file_can_be_tested_before_the_reveal(create, people, wrong_on):
    board, file = create(), wrong_on(0)
    owls, larks, organiser = people("owls", "larks")
    sent = [owls.call("submissions", each).json() for each in (file, wrong_on(1, 2), b"id;y")]
    organiser.call("withdrawals", number=2, reason="late")
    larks.call("submissions", wrong_on(3))
    seen = larks.get("/api/leaderboard").text + larks.call("selections", number=4).text
    assert not any(each["sha256"][:12] in seen for each in sent)
    board.reveal()
    assert sent[0]["sha256"] in larks.get("/api/leaderboard").text
