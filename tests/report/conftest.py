import shutil

import pytest

_QUIET = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update"


@pytest.fixture(scope="session")
def browser():
    api = pytest.importorskip("playwright.sync_api")
    chromium = shutil.which("chromium")
    if not chromium:
        pytest.skip("needs Chromium")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=[*_QUIET.split(), "--disable-sync"])


@pytest.fixture
def tab(browser):
    context = browser.new_context(viewport={"width": 1100, "height": 900}, offline=True, service_workers="block")
    context.set_default_timeout(120_000)
    yield context.new_page()
    context.close()
