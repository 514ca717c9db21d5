"""Chromium drives the page against a whole gateway. Every test also fails on a console error or an outside request."""

import io
import json
import re
import shutil
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect, sync_playwright

from gateway.synthetic import make
from tests import scripted_model
from tests.analysis.results import HOSTILE
from tests.harness import EXAMPLE, KEY, TINY
from tests.scripted_model import Call, Fail, Hold, Say, ScriptedModel
from tests.servers import in_thread

expect.set_options(timeout=60_000)

#: Answers as the Perfetto UI does, and shows what it was given.
VIEWER = b"""<link rel=icon href=data:,><script>onmessage = ({data, source}) => data === "PING"
  ? source.postMessage("PONG", "*") : document.title = data.perfetto.buffer.byteLength</script>"""


@pytest.fixture(scope="module")
def model():
    with ScriptedModel() as model:
        yield model


@pytest.fixture(scope="module")
def viewer():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: text/html\r\n\r\n" + VIEWER)

    with in_thread(ThreadingHTTPServer(("127.0.0.1", 0), Handler)) as url:
        yield url


@pytest.fixture(scope="module")
def gateway(start_gateway, model, viewer):
    env = {
        "SMARTPERFETTO_PERFETTO_UI_URL": viewer,
        "SMARTPERFETTO_EXTERNAL_ISSUE_URL": "https://example.invalid/issues/new",
    }
    return start_gateway(env=model.env("pi-agent-core") | env, policy=f'providers.private_origins = ["{model.url}"]')


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def page(browser, gateway, viewer):
    """`page.refusals` lists the HTTP statuses that the test means to get, which Chromium logs as errors."""
    errors, requests = [], []
    with browser.new_context(viewport={"width": 1400, "height": 900}) as context:
        context.set_default_timeout(60_000)
        context.on("console", lambda message: message.type == "error" and errors.append(message.text))
        context.on("weberror", lambda error: errors.append(str(error.error)))
        context.on("dialog", lambda dialog: (errors.append("a script ran"), dialog.dismiss()))
        context.on("request", lambda request: requests.append(request.url))
        page = context.new_page()
        page.refusals = []
        page.goto(gateway.url)
        yield page
    assert [re.sub(r"Failed to load resource.* (\d+) .*", r"\1", error) for error in errors] == page.refusals
    assert [url for url in requests if KEY in url or not url.startswith((gateway.url, viewer, "file:", "blob:"))] == []


def sign_in(page, key=KEY):
    page.get_by_label("API key").fill(key)
    page.keyboard.press("Enter")


def press(scope, name):
    scope.get_by_role("button", name=name, exact=True).click()


def drop(page, name, data):
    page.get_by_label("Trace file").set_input_files(
        {"name": name, "mimeType": "application/octet-stream", "buffer": data}
    )


def ask(page, question):
    expect(page.get_by_role("button", name="Ask", exact=True)).to_be_visible()
    page.get_by_label("Question").fill(question)
    page.keyboard.press("Enter")
    return page.locator(".turn", has=page.get_by_role("heading", name=question, exact=True))


def test_an_analysis_from_upload_to_feedback(page, gateway, model):
    sign_in(page)
    drop(page, "slow.pftrace", EXAMPLE.read_bytes())
    expect(page.locator(".verdict")).to_contain_text("Made without a model")
    expect(page.locator(".timeline")).to_contain_text("cold start")
    ms = page.locator(".causes .share a").first.inner_text()
    with page.expect_popup() as popup:
        page.get_by_role("button", name="Open in Perfetto").first.click()
    expect(popup.value).to_have_title(str(EXAMPLE.stat().st_size))
    assert re.search(r"\?visStart=\d+&visEnd=\d+$", popup.value.url)
    popup.value.close()

    # The steps and the answer stream in, and a reload in the middle loses and repeats nothing.
    held = Hold(
        Say(["The cold start ", f"lost {ms} [startup.causes#0]. ", "And 9 ms more [startup.causes#0.share_pct]."])
    )
    model.script = [Call("execute_sql", {"sql": "SELECT 77 AS n"}), held]
    turn = ask(page, "Why was startup slow?")

    def reload_and_lose_the_connection_once():
        page.route("**/stream", lambda route: route.fulfill(body="id: 1\nevent: cut"), times=1)
        page.reload()

    for again in (reload_and_lose_the_connection_once, held.release):
        expect(turn.locator(".draft")).to_have_text("The cold start")
        expect(turn.locator(".step")).to_have_text([re.compile("execute_sqlSELECT 77 AS n.*0,77", re.DOTALL)])
        again()
    expect(turn.locator(".tally")).to_have_text("1 of 2 numbers verified · 1 unverified")
    expect(turn.locator(".unverified")).to_contain_text("9 ms")
    expect(turn.locator(".facts")).to_contain_text(re.compile("provider .*pi-agent-core.*sandbox docker.*policy test"))

    number = turn.locator(".verdict a.number").first
    number.press("Enter")
    expect(page.locator(".drawer td.target")).to_have_text(ms.removesuffix(" ms"))
    expect(page.locator(".drawer .sql")).to_contain_text("SELECT")
    page.keyboard.press("Escape")
    expect(number).to_be_focused()

    model.script = [held := Hold(Say("This will never end"))]
    page.locator(".lane button").first.click()
    page.get_by_label("Mode", exact=True).select_option("fast")
    turn = ask(page, "And in this part?")
    expect(turn.locator(".draft")).to_have_text("This")
    expect(turn.locator(".facts")).to_contain_text("time range")
    press(page, "Cancel")
    expect(turn).to_contain_text("Cancelled.")
    held.release()

    model.script = [Say("It is slower than the reference.")]
    page.get_by_label("Compare with").select_option("upload")
    drop(page, "healthy.pftrace", make(None, 1).trace)
    expect(page.get_by_label("Compare with")).to_contain_text("healthy.pftrace")
    turn = ask(page, "How does its startup compare?")
    expect(turn.locator(".comparison")).to_contain_text("prove no regression")
    expect(page.get_by_label("Compare with")).to_be_disabled()
    assert "Why was startup slow?" in model.requests[-1].raw.decode()

    press(turn, "Report a problem")
    page.get_by_label("What was wrong?").fill("It names no cause.")
    press(page, "Send feedback")
    expect(page.locator("dialog")).to_contain_text("No model reviewed this")
    candidate = page.locator(".candidate[open]")
    candidate.get_by_role("textbox").fill("A cause.")
    candidate.get_by_label("nothing confidential").check()
    press(candidate, "Draft an issue")
    expect(page.get_by_role("link", name="Open on GitHub")).to_have_attribute(
        "href", re.compile("^https://example.invalid/")
    )
    page.keyboard.press("Escape")

    page.get_by_role("link", name="Trajectory").click()
    page.get_by_label("Type of step").select_option("permission")
    expect(page.locator(".log summary")).to_have_text([re.compile("allow execute_sql")])
    page.get_by_role("link", name="Traces").click()
    page.locator(".sessions a", has_text="Why was startup slow?").click()
    expect(page.locator(".turn > header h3")).to_have_count(3)


def test_hostile_names_and_answers_stay_text(page, model, tmp_path):
    def assert_text():
        expect(page.locator("main")).to_contain_text("<script>alert(1)</script>")
        assert page.locator("main :is(script, img, iframe), main a[href*='invalid']").count() == 0

    events = [{"name": HOSTILE, "ph": "X", "ts": 0, "dur": 5000, "pid": 1, "tid": 1}]
    events += [
        {"name": kind, "ph": "M", "pid": 1, "tid": 1, "args": {"name": HOSTILE}}
        for kind in ("process_name", "thread_name")
    ]
    sign_in(page)
    drop(page, "<img src=x onerror=alert(1)>.json", json.dumps(events).encode())
    expect(page.locator("h1")).to_have_text("<img src=x onerror=alert(1)>.json")
    assert_text()
    answer = (
        f"{HOSTILE} ![image](https://example.invalid/i.png) [link](https://example.invalid) <https://example.invalid>"
    )
    model.script = [Call("execute_sql", {"sql": "SELECT name FROM slice"}), held := Hold(Say([answer, " End."]))]
    page.get_by_label("Mode", exact=True).select_option("fast")
    turn = ask(page, "<b>Why?</b>")
    expect(turn.locator(".draft")).to_contain_text("[link](https://example.invalid)")
    assert_text()
    held.release()
    expect(turn.locator(".prose")).to_contain_text("![image](https://example.invalid/i.png)")
    assert_text()
    with page.expect_download() as download:
        press(turn, "Download report")
    download.value.save_as(tmp_path / "report.html")
    page.get_by_role("link", name="Trajectory").click()
    assert_text()
    page.get_by_role("link", name="SQL").click()
    page.get_by_role("textbox", name="SQL").press("Control+Enter")
    assert_text()

    # The report by itself: its style passes its own policy, and a number opens its table with no script.
    page.goto((tmp_path / "report.html").as_uri())
    assert_text()
    expect(page.locator("body")).to_have_css("max-width", "1020px")
    page.locator("figure a.number").first.click()
    expect(page.locator("td:target")).to_have_text("5")
    expect(page.locator("td:target")).to_be_visible()


def test_failures_say_what_to_do(page, model):
    page.refusals += ["401", "400", "400"]
    sign_in(page, "not-the-key")
    expect(page.get_by_role("alert")).to_be_visible()
    sign_in(page)
    drop(page, "notes.txt", b"not a trace at all")
    expect(page.get_by_role("alert")).to_contain_text("Known formats")
    drop(page, "tiny.json", TINY)
    model.script = [Fail(401)] * 3
    page.get_by_label("Mode", exact=True).select_option("fast")
    turn = ask(page, "Why?")
    expect(turn.get_by_role("alert")).to_contain_text("PROVIDER")
    expect(turn).to_contain_text("Found so far")
    page.get_by_role("link", name="SQL").click()
    page.get_by_role("textbox", name="SQL").fill("SELECT * FROM slices_")
    press(page, "Run")
    expect(page.get_by_role("alert")).to_contain_text("slices_")


def test_an_admin_manages_providers_and_keys_and_a_viewer_only_reads(page, model, gateway):
    sign_in(page)
    page.get_by_role("link", name="Settings").click()
    press(page, "Add provider")
    page.get_by_label("Type").select_option("custom")
    for label, value in (("Name", "Lab"), ("Base URL", model.url), ("API key", scripted_model.KEY), ("Model", "small")):
        page.get_by_label(label, exact=True).fill(value)
    press(page, "Save")
    row = page.get_by_role("row").filter(has_text="Lab")
    press(row, "Edit")
    expect(page.get_by_label("API key")).to_have_value(re.compile(r"^\*{4}.{4}$"))
    page.get_by_label("Model", exact=True).fill("large")
    press(page, "Save")
    expect(row).to_contain_text("large")
    model.script = [Say("OK")] * 2
    press(row, "Test")
    expect(page.locator("main")).to_contain_text("Lab answered in")
    press(row, "Activate")
    expect(page.locator("main")).to_contain_text("from Lab")
    press(row, "Delete")
    press(page, "Delete provider")
    expect(page.locator("main")).to_contain_text("No providers are stored")

    page.get_by_role("link", name="Usage").click()
    expect(page.locator(".figures")).to_contain_text("of 100,000,000")
    page.get_by_role("link", name="Keys").click()
    page.get_by_label("Name").fill("Dashboard")
    page.get_by_label("Role").select_option("viewer")
    press(page, "Create key")
    key = page.get_by_label("New key").input_value()
    page.keyboard.press("Escape")
    press(page, "Sign out")
    sign_in(page, key)
    expect(page.locator("nav footer")).to_contain_text("viewer")
    page.goto(f"{gateway.url}/#/trace/{gateway.upload()}")
    expect(page.locator(".verdict")).to_be_visible()
    assert page.locator("main :is(textarea, form)").count() == 0


def test_a_private_source_makes_the_session_private(page, gateway, model):
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as files:
        files.writestr("Main.kt", "fun main() {}")
    sign_in(page)
    page.get_by_role("link", name="Settings").click()
    page.get_by_role("link", name="Private sources").click()
    page.get_by_label("Archive").set_input_files({"name": "app.zip", "mimeType": "", "buffer": archive.getvalue()})
    press(page, "Add source")
    expect(page.get_by_role("row").last).to_contain_text("locations only")
    page.goto(f"{gateway.url}/#/trace/{gateway.upload()}")
    page.locator(".sources summary").click()
    page.get_by_label("app.zip").check()
    model.script = [Call("submit_plan", {"steps": ["a secret step"]}), Say("Nothing is slow.")]
    expect(ask(page, "Why?").locator(".prose")).to_have_text("Nothing is slow.")
    expect(page.locator(".top .tag")).to_have_text("private")
    assert "secret" not in page.content()
    page.get_by_role("link", name="Trajectory").click()
    expect(page.locator(".log")).to_contain_text("submit_plan")
    assert "secret" not in page.content()


def test_only_the_pages_own_files_are_served(gateway):
    assert "script-src 'self';" in gateway.http.get("/").headers["content-security-policy"]
    assert {gateway.http.get(f"/web/{name}").status_code for name in ("index.html", "..%2Fsettings.py", "%00.js")} == {
        404
    }
