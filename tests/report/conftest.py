import shutil
from pathlib import Path

import pytest

import splitgate

_QUIET = ["background-networking", "component-update", "sync", "quic"]


# Playwright keeps an event loop running, which other tests should not inherit.
@pytest.fixture(scope="module")
def browser():
    names = ("chromium", "chromium-browser", "google-chrome")
    if not (program := next(filter(None, map(shutil.which, names)), None)):
        pytest.skip("put Chromium on the PATH to test the report in a browser")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        flags = [f"--disable-{name}" for name in _QUIET]
        with playwright.chromium.launch(executable_path=program, args=flags) as browser:
            yield browser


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
