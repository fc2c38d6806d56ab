import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from serving_tools import eventually

import broadsheet as bs
from broadsheet import limits
from broadsheet.data.rows import parse_time
from broadsheet.serving.rss import articles_at

RSS = """<?xml version="1.0" encoding="ISO-8859-1"?><rss version="2.0"><channel>
<item><guid isPermaLink="false">story-2</guid><title>Grüne &amp; Co</title><link>/2</link>
<description>&lt;p&gt;One&lt;/p&gt;&lt;p&gt;t&lt;b&gt;w&lt;/b&gt;o&lt;script&gt;x()&lt;/script&gt;</description>
<category>Politics</category><pubDate>Mon, 03 Mar 2025 14:00:00 +0200</pubDate></item>
<item><title>No guid</title><link>https://news.example/1</link></item>
<item><title>Nothing to know it by</title></item>
</channel></rss>""".encode("latin-1")
ATOM = b"""<feed xmlns="http://www.w3.org/2005/Atom"><entry><id>tag:a</id>
<title type="text">1 &lt; 2</title><link href="https://news.example/a"/>
<updated>2025-03-03T12:00:00Z</updated><content type="html">&lt;i&gt;Body&lt;/i&gt;</content>
</entry></feed>"""


@pytest.fixture
def site():
    pages = {"/rss": RSS, "/atom": ATOM, "/html": b"<html><body>Welcome</body></html>"}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            page = pages.get(self.path.partition("?")[0])
            self.send_response(404 if page is None else 302 if isinstance(page, str) else 200)
            self.send_header("Content-Type", "application/xml")
            if isinstance(page, str):
                self.send_header("Location", page)
            self.end_headers()
            self.wfile.write(page if isinstance(page, bytes) else b"")

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        server.pages, server.url = pages, f"http://127.0.0.1:{server.server_port}"
        yield server
        server.shutdown()


def test_rss_and_atom_become_plain_articles(site):
    columns = "item", "title", "abstract", "category", "url", "published"
    noon = parse_time("2025-03-03T12:00Z")
    assert articles_at(f"{site.url}/rss").select(columns).rows() == [
        ("https://news.example/1", "No guid", None, None, "https://news.example/1", None),
        ("story-2", "Grüne & Co", "One two", "Politics", f"{site.url}/2", noon),
    ]
    site.pages["/empty"] = b'<rss version="2.0"><channel></channel></rss>'
    assert articles_at(f"{site.url}/empty").is_empty()
    site.pages["/moved"] = "/atom"
    atom = articles_at(f"{site.url}/moved").select("item", "title", "body", "published")
    assert atom.rows() == [("tag:a", "1 < 2", "Body", noon)]


def test_what_is_not_a_feed_is_refused_without_its_token(site, monkeypatch):
    monkeypatch.setattr(limits, "RSS_BYTES", 100)
    site.pages["/away"] = f"http://localhost:{site.server_port}/rss"  # this mock, by another name
    causes = {"html": "neither RSS", "missing": "404", "rss": "takes over", "away": "redirects"}
    for page, cause in causes.items():
        with pytest.raises(bs.BroadsheetError, match=cause) as caught:
            articles_at(f"{site.url}/{page}?token=hunter2")
        assert "hunter2" not in str(caught.value)


def test_a_server_takes_articles_from_its_feeds_though_one_fails(start, site):
    client = start(feed=[f"{site.url}/missing", f"{site.url}/rss"])
    eventually(lambda: "story-2" in client.feed(k=1000))
    assert client.get("/healthz").json()["failing"] == ["reading RSS feed 1"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_entities_may_not_expand_past_the_limit(site, monkeypatch, encoding):
    monkeypatch.setattr(limits, "RSS_BYTES", 5000)

    def articles(uses):
        site.pages["/x"] = (
            f'<?xml version="1.0" encoding="{encoding}"?>\n'
            f'<!DOCTYPE rss [\n<!ENTITY a "{"a" * 100}">\n]>\n'
            f'<rss version="2.0"><channel><item><guid>1</guid><title>{"&a;" * uses}</title>'
            "</item></channel></rss>"
        ).encode(encoding)
        return articles_at(f"{site.url}/x")

    assert articles(2)["title"].to_list() == ["a" * 200]
    with pytest.raises(bs.BroadsheetError, match="entities"):
        articles(51)
