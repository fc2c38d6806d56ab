"""The console and the snippet, in Chromium."""

import os
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect, sync_playwright
from serving_tools import CHROMIUM_FLAGS, PATIENCE, Server, eventually

KEY = "a-key-of-some-length"
MARKUP = "<img src=x onerror=\"document.title='ran'\"> Violins & choirs"
expect.set_options(timeout=PATIENCE * 1000)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A publisher's pages: another port is another origin."""
    folder = tmp_path_factory.mktemp("site")
    handler = partial(SimpleHTTPRequestHandler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        server.folder, server.url = folder, f"http://127.0.0.1:{server.server_port}"
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def server(models, site, tmp_path_factory):
    options = "--max-age", "1h", "--allow-origin", site.url
    with Server(models / "similar-text", tmp_path_factory.mktemp("db") / "db", *options) as running:
        items = [
            {"item": "a/markup", "title": MARKUP, "url": "javascript:document.title='ran'"},
            {"item": "next", "title": "Choirs and symphonies", "url": f"{site.url}/next.html"},
            {"item": "third", "title": "Laptops and compilers"},
        ]
        running.post("items", items=items)
        yield running


@pytest.fixture(scope="module")
def browser():
    program = shutil.which(os.environ.get("CHROMIUM", "chromium"))
    assert program, "Chromium is not installed. Run scripts/system-packages, or set CHROMIUM."
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program, args=CHROMIUM_FLAGS, timeout=0)


@pytest.fixture
def page(browser):
    with browser.new_page() as page:
        page.set_default_timeout(PATIENCE * 1000)
        errors, addresses = [], []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: addresses.append(request.url))
        yield page
        assert (errors, page.title() == "ran", page.locator("img").count()) == ([], False, 0)
        assert all(address.startswith("http://127.0.0.1:") for address in addresses)


def test_the_console(page, server, models):
    server.post("experiment", path=str(models / "similar-text"))
    server.post("recommend", user="u1")
    page.goto(server.url)
    expect(page.locator("#summary")).to_contain_text("123 articles")
    expect(page.locator("#latency svg path")).to_have_count(2)
    expect(page.locator("#experiment")).to_contain_text("Too early")

    page.get_by_label("Reader").fill("u1")
    page.get_by_role("button", name="Show", exact=True).click()
    read = server.client.get("/v1/users/u1").json()["titles"]
    expect(page.locator("#history .title").first).to_have_text(read[-1])
    page.get_by_role("button", name="Clear").click()

    page.get_by_label("Search").fill("onerror")
    expect(page.locator("#articles span.title")).to_have_text([MARKUP])
    page.locator("#articles").get_by_role("button", name="Read").click()
    expect(page.locator("#history .title")).to_have_text([MARKUP])
    expect(page.locator("#feed li").first).to_contain_text(f"because you read “{MARKUP}”")

    page.get_by_role("button", name="Clear").click()
    expect(page.locator("#feed li")).to_have_count(3)
    page.get_by_role("button", name="Hide").click()
    expect(page.locator("#feed li")).to_have_count(2)
    page.get_by_role("button", name="Unhide").click()
    expect(page.locator("#feed li")).to_have_count(3)

    page.get_by_role("link", name="API").click()
    expect(page.locator("section", has_text="POST /v1/recommend")).to_contain_text("up to 1000")


def test_the_console_asks_for_the_key(page, models, tmp_path):
    with Server(models / "popular", tmp_path / "db", "--api-key", KEY) as locked:
        page.goto(locked.url)
        page.get_by_label("API key").fill("wrong")
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text("not this server's key")
        page.get_by_label("API key").fill(KEY)
        page.keyboard.press("Enter")
        expect(page.locator("#notes")).to_contain_text("--clock log")
        page.get_by_role("button", name="any age").click()
        expect(page.locator("#feed li")).to_have_count(8)


def test_the_snippet_shows_a_feed_and_reports_a_click(page, server, site):
    script = f'<!doctype html><body><script src="{server.url}/snippet.js" async'
    (site.folder / "first.html").write_text(f'{script} data-item="third"></script>')
    (site.folder / "next.html").write_text(f"{script}></script>")
    page.goto(f"{site.url}/first.html")
    expect(page.locator(".broadsheet li")).to_have_count(2)
    expect(page.locator(".broadsheet span")).to_have_text([MARKUP])
    visitor = page.evaluate("JSON.parse(localStorage.broadsheet).visitor")
    page.get_by_role("link").click()
    expect(page.locator(".broadsheet li")).to_have_text([MARKUP])
    history = eventually(
        lambda: server.client.get(f"/v1/users/visitor:{visitor}").json()["history"]
    )
    assert history == ["next"]


def test_a_page_on_another_site_can_neither_read_nor_write(page, server, site):
    page.goto(site.url)
    attempts = """async (url) => {
        const body = JSON.stringify({events: [{user: "planted", item: "n1"}]});
        const json = {"Content-Type": "application/json"};
        const tries = await Promise.allSettled([
            fetch(`${url}/v1/users/u1`),
            fetch(`${url}/v1/events`, {method: "POST", body, headers: json}),
            fetch(`${url}/v1/events`, {method: "POST", body: new Blob([body]), mode: "no-cors"}),
        ]);
        return tries.map((one) => one.value?.type ?? "blocked");
    }"""
    assert page.evaluate(attempts, server.url) == ["blocked", "blocked", "opaque"]
    assert server.client.get("/v1/users/planted").json()["history"] == []
