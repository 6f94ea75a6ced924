from pathlib import Path

import pytest

import splitgate


@pytest.fixture
def look(browser):
    """Open a report. It must ask for nothing, log no error and fit the screen's width."""
    contexts, trouble = [], []

    def look(path, width=1000, scheme="light"):
        size, url = {"width": width, "height": 800}, Path(path).absolute().as_uri()
        contexts.append(browser.new_context(viewport=size, color_scheme=scheme, offline=True))
        page = contexts[-1].new_page()
        page.on("request", lambda request: request.url == url or trouble.append(request.url))
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda what: trouble.append(str(what)))
        page.goto(url)
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        return page

    yield look
    for context in contexts:
        context.close()
    assert trouble == []


@pytest.fixture
def report_of(spec_file):
    def report_of(show_text=False, **keys):
        result = splitgate.release(spec_file(**keys), prefect=False, show_text=show_text)
        return result.path / "report.html"

    return report_of
