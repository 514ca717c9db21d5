"""Chromium records a page on loopback that has one planted fault, and the skills must name it."""

import shutil
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.async_api import async_playwright

from tests.analysis.surveying import ask, text
from tests.servers import in_thread

pytestmark = pytest.mark.anyio

DELAY_MS = 2500
SPIN = f"{{ for (const end = Date.now() + {DELAY_MS}; Date.now() < end; ) for (let n = 0; n < 1e6; n++); }}"
FILES = {
    "/slow.html": "<p>Late",
    "/styled.html": "<link rel=stylesheet href=slow.css><p>Late",
    "/scripted.html": "<script src=app.js></script><p>Late",
    "/app.js": f"function buildIndex() {SPIN} buildIndex()",
    "/shop.html": f"<button>Buy</button><script>document.onclick = function onBuy() {SPIN}</script>",
}
CATEGORIES = ["loading", "devtools.timeline", "blink.user_timing", "toplevel", "disabled-by-default-v8.cpu_profiler"]


@pytest.fixture(scope="module")
def site():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            time.sleep(DELAY_MS / 1000 * ("slow" in self.path))
            kind = {"css": "css", "js": "javascript"}.get(self.path.rpartition(".")[2], "html")
            self.wfile.write(f"HTTP/1.0 200 OK\r\nContent-Type: text/{kind}\r\n\r\n{FILES.get(self.path, '')}".encode())

    with in_thread(ThreadingHTTPServer(("127.0.0.1", 0), Handler)) as url:
        yield url


@pytest.fixture(scope="module")
async def browser():
    async with async_playwright() as playwright:
        yield await playwright.chromium.launch(executable_path=shutil.which("chromium"))


async def record(browser, url, click):
    async with await browser.new_page() as page:
        await browser.start_tracing(categories=CATEGORIES)
        await page.goto(url)
        if click:
            await page.click("button")
        # The browser writes an event's marks only once its frame has been shown.
        await page.evaluate(
            "type => new Promise(seen => new PerformanceObserver(() => seen()).observe({type, buffered: true}))",
            "event" if click else "largest-contentful-paint",
        )
        return await browser.stop_tracing()


@pytest.mark.parametrize(
    ("page", "cause", "named"),
    [
        ("slow.html", "server", "slow.html"),
        ("styled.html", "blocking_request", "slow.css"),
        ("scripted.html", "long_tasks", "buildIndex"),
        ("shop.html", "web_input", "onBuy"),
    ],
)
async def test_the_planted_fault_ranks_first(browser, site, open_trace, page, cause, named):
    trace = await record(browser, f"{site}/{page}", click=cause == "web_input")
    answer = await ask(await open_trace(trace), "Why is this slow?")
    first = answer.findings[0]
    assert first.cause == cause and named in first.title + first.description, text(answer)
    assert first.explained_ms > 0.9 * DELAY_MS
