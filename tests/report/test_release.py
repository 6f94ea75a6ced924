import re

import numpy as np
import pytest

import splitgate

HOSTILE = '</script><img src=x onerror="alert(1)">$\\frac{$\u202e'


def rows(page, selector):
    """Each table row as the words in it."""
    return [" ".join(text.split()) for text in page.locator(selector).all_inner_texts()]


def drawn(page, title):
    return page.locator(f'[aria-label^="{title}"] text').all_text_contents()


@pytest.fixture
def leaky(tickets):
    train, test = tickets(0, 60), tickets(100, 20)
    test["text"][3] = f" {train['text'][7].upper()}\u00a0"
    test["text"][4] = train["text"][8]
    return {"train": train, "test": test}


def test_a_blocked_run_leads_with_its_verdict_and_keeps_text_private(report_of, look, leaky):
    path = report_of(**leaky)
    assert not re.search("my (order|parcel)", path.read_text(), re.IGNORECASE)
    page = look(path, 360)
    first = page.locator("main > :first-child")
    assert first.bounding_box()["height"] < 800
    for said in ("Blocked tickets", "2 row(s) overlap between train and test", "drop-from-train"):
        assert said in first.inner_text()
    assert rows(page, ".matrix tr")[1:] == ["normalized blocks 2", "id on id reports 0"]
    assert drawn(page, "From the inputs") == ["train", "60", "test", "20"] * 2
    assert drawn(page, "Groups by size") == ["1 row", "2 rows", "76", "2"]
    page.get_by_role("searchbox").fill("T103 casefold")
    (found,) = rows(page, "#match-list li:visible")
    assert found.startswith("test[3] t103 → train[7] t7 blocks normalized")
    assert page.locator("output").inner_text() == "1 of 2"


def test_show_text_marks_the_differences_and_the_invisible_ones(report_of, look, leaky):
    path = report_of(show_text=True, **leaky)
    assert "parcel" not in path.with_name("manifest.json").read_text().lower()
    page = look(path, 360)
    page.get_by_role("searchbox").fill("u+00a0 parcel")
    later, earlier = page.locator("#match-list li:visible .sides div").all()
    assert later.bounding_box()["y"] == earlier.bounding_box()["y"]
    assert earlier.inner_text() == "track my parcel number 7"
    assert "PARCEL" in "".join(later.locator("mark").all_inner_texts())
    assert "7" not in "".join(later.locator("mark").all_inner_texts())
    assert later.locator("mark.spaces").first.bounding_box()["width"] > 0
    label = later.locator(".unseen").evaluate("e => getComputedStyle(e, '::before').content")
    assert label == '"U+00A0"'


def test_a_release_shows_its_repair_its_scores_and_what_changed(report_of, look, leaky, tickets):
    policy = {"repair": "drop-from-train"}
    path = report_of(policy=policy, impact=True, **leaky)
    page = look(path)
    assert rows(page, ".tiles div") == [
        *("52 train rows", "6 holdout rows", "20 test rows", "2 quarantine rows"),
        *("0 overlap, from 2", "1.000 f1_macro on test"),
    ]
    assert rows(page, ".matrix tr:has-text('normalized')") == [
        "normalized blocks 2",
        "normalized blocks 0 0 0",
    ]
    assert drawn(page, "Confusion of words on test")[-2:] == ["10", "10"]
    assert "accuracy leaked 2 1.000 1.000 to 1.000" in rows(page, "#impact tr")
    assert {"words", "constant baseline"} <= set(drawn(page, "Scores on the holdout"))
    assert page.locator("#match-list li:has-text('before the repair')").count() == 2
    assert splitgate.verify(path.parent).ok
    published = path.read_bytes()
    path.write_bytes(published.replace(b"1.000", b"0.999"))
    assert "report.html" in splitgate.verify(path.parent).problems[0]
    path.write_bytes(published)

    leaky["test"]["label"][0] = "delivery"
    policy |= {"max_set_aside": 0.5}
    page = look(report_of(show_text=True, policy=policy, **leaky | {"train": tickets(0, 61)}), 360)
    changes = page.locator("#changes").inner_text()
    assert "not comparable: 1 test row(s) were relabelled" in changes
    assert "policy.max_set_aside was 0.25 and is now 0.5" in changes
    assert "The input train changed, from 60 to 61 rows" in changes
    assert "delivery in test went from 50.0% to 55.0%" in changes
    assert "test 20 20 0 0 1" in rows(page, "#changes tr")


def test_a_run_that_stopped_early_never_shows_an_overlap_of_zero(report_of, look, tickets):
    train = tickets(0, 60)
    train["id"][1] = train["id"][0]
    page = look(report_of(train=train))
    assert "the overlap is unknown" in page.locator("#overlap").inner_text()
    assert page.locator(".matrix").count() == 0


def test_a_long_list_says_what_its_search_cannot_find(report_of, look, tickets):
    page = look(report_of(train=tickets(0, 1200), test=tickets(0, 1100)))
    page.get_by_role("searchbox").fill("t1099")
    assert page.locator("output").inner_text() == "0 of 1000; 100 more are not on this page"


def test_users_text_stays_text(report_of, look, tickets):
    def hostile(columns):
        return {
            "id": [HOSTILE + id for id in columns["id"]],
            HOSTILE: [f"{text} {HOSTILE * 9}" for text in columns["text"]],
            "label": [HOSTILE + label for label in columns["label"]],
        }

    path = report_of(
        show_text=True,
        train=hostile(tickets(0, 60)),
        test=hostile(tickets(59, 20)),
        columns={"id": "id", "key": [HOSTILE], "label": "label"},
        policy={"repair": "drop-from-train"},
        candidates={HOSTILE: ["sklearn.dummy.DummyClassifier"]},
    )
    page = look(path, 360)
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 1)
    assert "\u202e" not in path.read_text()
    assert HOSTILE[:-1] in page.locator(".sides div").first.inner_text()
    assert any(text.startswith("</script>") for text in drawn(page, "Class shares"))


CONTRAST = """() => {
  const light = (colour) => colour.match(/[\\d.]+/g).slice(0, 3).map((c) => c / 255)
    .map((c) => (c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4))
    .reduce((sum, c, i) => sum + c * [0.2126, 0.7152, 0.0722][i], 0.05);
  const behind = (e) => {
    const colour = getComputedStyle(e).backgroundColor;
    return colour === "rgba(0, 0, 0, 0)" ? behind(e.parentElement) : light(colour);
  };
  const written = [...document.querySelectorAll("main :not(style)")]
    .filter((e) => [...e.childNodes].some((node) => node.nodeType === 3 && node.data.trim()));
  const ink = (e) => light(getComputedStyle(e)[e.closest("svg") ? "fill" : "color"]);
  const ratios = written.map((e) => ink(e) / behind(e));
  return [behind(document.body), Math.min(...ratios.map((r) => Math.max(r, 1 / r)))];
}"""


def test_all_text_can_be_read_in_light_and_in_dark(report_of, look, leaky):
    path = report_of(show_text=True, **leaky)
    (light, on_light), (dark, on_dark) = (
        look(path, scheme=scheme).evaluate(CONTRAST) for scheme in ("light", "dark")
    )
    assert dark < 0.1 < 0.9 < light
    assert min(on_light, on_dark) >= 4.5


def test_a_regression_has_residuals_and_no_labels(report_of, look):
    x = np.random.default_rng(0).normal(size=100)
    labels = (x * 7 + np.sin(x * 99)).round(4).tolist()
    path = report_of(
        pool={"x": x.tolist(), "y": labels},
        columns={"key": ["x"], "label": "y"},
        task="regression",
        candidates={"line": ["sklearn.linear_model.LinearRegression"]},
    )
    page = look(path)
    assert "true minus predicted" in drawn(page, "Residuals of line on test")
    assert drawn(page, "From the inputs")[:2] == ["pool", "100"]
    assert not drawn(page, "Class shares")
    shown = page.locator("main").text_content()
    assert not [label for label in labels if f"{label:.4f}" in shown]
    assert path.stat().st_size < 200_000
