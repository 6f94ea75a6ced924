"""The page of a scan, in a browser."""

from splitgate import scan

QUESTION = "Which <b>river</b> runs through Vienna, <script>alert(1)</script> and Budapest"


def test_the_shared_span_is_marked_and_text_stays_text(write, look):
    corpus = write("<i>chats.json", ["Hello", f"Quiz\u202e: {QUESTION}. Thanks"])
    quiz, other = write("<u>quiz.json", [QUESTION]), write("other.json", ["Name two moons of Mars"])
    scan(corpus, [quiz, other], report="scan.html", show_text=True)
    page = look("scan.html", width=380)
    assert page.locator("h1").inner_text() == "Overlap <i>chats.json"
    assert page.locator("mark").all_inner_texts() == [QUESTION, QUESTION]
    rows = [row.split() for row in page.locator("#benchmarks tr").all_inner_texts()[1:]]
    assert [row[:3] for row in rows] == [["<u>quiz", "1", "1"], ["other", "1", "0"]]
    page.fill("input", "moons")
    assert not page.locator("#match-list li").is_visible()

    scan(corpus, other, report="scan.html")
    assert look("scan.html").locator("h1").inner_text() == "Clean <i>chats.json"
