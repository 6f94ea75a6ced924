import csv
import runpy
import shutil
from pathlib import Path

import pandas as pd
import pytest

import splitgate


class Window:
    """One person's browser, worked by the keyboard alone. Every page must fit its width."""

    def __init__(self, context, site):
        self.page, self.trouble = context.new_page(), []
        self.page.on("request", lambda r: r.url.startswith(site) or self.trouble.append(r.url))
        self.page.on("console", lambda said: said.type == "error" and self.trouble.append(said))
        for event in ("pageerror", "dialog"):
            self.page.on(event, lambda said: self.trouble.append(said))

    def reach(self, role, name):
        found = self.page.get_by_label(name) if role == "field" else None
        found = found or self.page.get_by_role(role, name=name, exact=True)
        for _ in range(50):
            if found.evaluate("element => element === document.activeElement"):
                return
            self.page.keyboard.press("Tab")
        pytest.fail(f"the keyboard does not reach {name}")

    def press(self, role, name):
        self.reach(role, name)
        with self.page.expect_navigation():
            self.page.keyboard.press("Enter")
        assert self.page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        assert not self.trouble
        return self.page.locator("main").inner_text()

    def type(self, name, text):
        self.reach("field", name)
        self.page.keyboard.type(text)

    def join(self, link):
        self.page.goto(link)
        assert "#" not in self.page.url
        return self.press("button", "Sign in")

    def send(self, file, button="Submit"):
        self.reach("field", "Your predictions")
        self.page.get_by_label("Your predictions").set_input_files(file)
        return self.press("button", button)

    def download(self, name):
        self.reach("link", name)
        with self.page.expect_download() as download:
            self.page.keyboard.press("Enter")
        return download.value.path()

    def ranking(self):
        rows = self.page.locator(".ranking tbody tr").all()
        return [(r.locator("bdi").inner_text(), r.locator("b").inner_text()) for r in rows]


@pytest.fixture(scope="module")
def skies(repository, published, tmp_path_factory):
    folder = tmp_path_factory.mktemp("skies")
    leftovers = shutil.ignore_patterns("releases")
    shutil.copytree(repository / "examples/skies", folder, ignore=leftovers, dirs_exist_ok=True)
    release = published(folder / "splitgate.yaml").path
    splitgate.pack(release, folder / "task", answers=folder / "answers.csv")
    return folder


@pytest.mark.parametrize("width", [1280, 360])
def test_skies_from_the_invitation_to_the_reveal(browser, skies, served, width):
    board = splitgate.Board.create("board", pack=skies / "task", limit=4)
    with served() as site:
        organiser, owls, larks = (
            Window(browser.new_context(viewport={"width": width, "height": 740}), site.url)
            for _ in range(3)
        )
        organiser.join(board.invite(organiser=True, url=site.url).organiser.link)
        organiser.type("New teams", "Owls\nLarks")
        organiser.press("button", "Invite")
        for window, team in ((owls, "Owls"), (larks, "Larks")):
            link = organiser.page.get_by_label(team, exact=True).input_value()
            assert "4\nof 4 left" in window.join(link)

        assert "f1_macro" in owls.press("link", "Task")
        train, test = (pd.read_csv(owls.download(f"{name}.csv")) for name in ("train", "test"))
        solve = runpy.run_path(skies / "solve.py")["solve"]
        for model in ("linear", "neighbours", "quadratic"):
            solve(model, train, test).to_csv(f"{model}.csv", index=False)
        pd.read_csv("linear.csv").to_csv("indexed.csv")

        owls.press("link", "Submissions")
        assert "index=False" in owls.send("indexed.csv", "Check for free")
        assert "public score is 0.613" in owls.send("linear.csv")
        assert "public score is 0.868" in owls.send("neighbours.csv")
        assert "Submit the same again?" in owls.send("neighbours.csv")
        assert "2\nof 4 left" in owls.press("link", "Cancel")
        assert "public score is 0.779" in larks.send("quadratic.csv")
        for number, score in ((1, "0.613"), (2, "0.868")):
            owls.press("link", "Submissions")
            owls.type(f"Select submission {number}", " ")
            owls.press("button", "Save the selection")
            owls.press("link", "Leaderboard")
            assert dict(owls.ranking()) == {"Owls": score, "Larks": "0.779"}

        organiser.press("link", "Close the board…")
        assert "0.854" not in organiser.press("button", "Close for good")
        assert "Submit a file" not in larks.press("link", "Submissions")
        organiser.press("link", "Reveal the final ranking…")
        assert not board.show().revealed
        organiser.press("button", "Reveal for good")
        larks.press("link", "Leaderboard")
        assert larks.ranking() == [("Larks", "0.854"), ("Owls", "0.784")]
        moves = larks.page.locator(".moves title").all_text_contents()
        assert moves == ["Owls: from 1 to 2", "Larks: from 2 to 1"]
        assert "0.603" in owls.press("link", "Submissions")

        organiser.press("link", "Organiser")
        results = Path(organiser.download("Export the results as CSV")).read_text("utf-8-sig")
        assert [row["team"] for row in csv.DictReader(results.splitlines())] == ["Larks", "Owls"]
        organiser.type("A submission to take out", "3")
        organiser.type("The reason", "a fifth member")
        organiser.press("button", "Withdraw")
        assert "a fifth member" in larks.press("link", "Leaderboard")
        assert larks.ranking() == [("Owls", "0.784")]
