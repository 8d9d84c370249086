import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from foresight.cli.main import main
from tests.runs import quick_flags

RUN = "tiny/wordtaboo"
MARKUP = '<img src=x onerror="document.title=1"><script>document.title=2</script><b>bold</b>'

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser") or pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        yield playwright.chromium.launch(executable_path=path, args=[only_loopback])


@pytest.fixture
def page(browser):
    with browser.new_context() as context:
        page, errors = context.new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: request.url.startswith("http://127.0.0.1") or errors.append(request.url))
        yield page
    assert not errors


@pytest.fixture(scope="session")
def _original(tmp_path_factory):
    out = tmp_path_factory.mktemp("web") / "runs"
    for command in (["train"], ["train", "--algo=ppo", "--online"], ["eval"]):
        assert main([*command, "tiny", "WordTaboo", *quick_flags(out)]) == 0
    return out


@pytest.fixture
def runs(_original, tmp_path):
    """A real run of tiny on WordTaboo, offline and online, where the `quick` flags look for it."""
    return shutil.copytree(_original, tmp_path / "runs")
