"""Uses the gpucompat on PATH as a newcomer would.

package_test.py and scripts/check-clean-root run a copy of it, without source or build tree.
"""

import contextlib
import functools
import http.server
import json
import os
import re
import threading
import unittest
import urllib.parse
import urllib.request

from harness import BROKEN_STACK, run, scratch, serving

# A publisher and releases that do not exist, so that only this crawl can have brought them.
SOURCES = """sources:
- name: example
  pages:
  - {url: "https://example.org/builds.md", extractor: tensorflow-builds, options: {os: linux}}
"""
PAGE = """## Tested builds

| Version | Python | cuDNN | CUDA |
|-|-|-|-|
| tensorflow-7.1.0 | 3.9-3.12 | 9.3 | 12.5 |
"""
CRAWLED_STACK = ["tensorflow=7.1.0", "cuda=10.0"]


class Mirror(http.server.SimpleHTTPRequestHandler):
    extensions_map = {".md": "text/markdown"}

    def send_head(self):
        del self.headers["If-Modified-Since"]  # Whole seconds would hide a change.
        return super().send_head()

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def mirror(folder):
    """Serves the folder on loopback, and gives its URL."""
    handler = functools.partial(Mirror, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{site.server_port}"
        finally:
            site.shutdown()


def get(url):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
        url, timeout=60
    ) as reply:
        return reply.read().decode()


class InstalledPrograms(unittest.TestCase):
    def setUp(self):
        self.folder = scratch()
        self.env = {"PATH": os.environ["PATH"], "HOME": str(self.folder)}

    def gpucompat(self, *arguments, code=0):
        return run("gpucompat", *arguments, code=code, env=self.env, cwd=self.folder).stdout

    def crawl(self):
        (self.folder / "sources.yaml").write_text(SOURCES)
        (self.folder / "site/example.org").mkdir(parents=True)
        (self.folder / "site/example.org/builds.md").write_text(PAGE)
        with mirror(self.folder / "site") as url:
            return self.gpucompat("crawl", "--mirror", url, "--sources", "sources.yaml")

    def test_check_answers_offline(self):
        answer = self.gpucompat("check", *BROKEN_STACK, code=1)
        self.assertRegex(answer, r"^incompatible \(cuda-mismatch\)")

    def test_verify_finds_its_probe(self):
        reply = self.gpucompat("verify", "--probe", "driver", "--format", "json", code=None)
        self.assertIn("driver", [result["probe"] for result in json.loads(reply)["results"]])

    def test_a_crawled_fact_reaches_grpc_and_http_and_the_page_is_whole(self):
        self.gpucompat("check", *CRAWLED_STACK, code=3)
        self.assertRegex(self.crawl(), r"example .* revision \d+")
        with serving(env=self.env) as (address, url):
            answer = self.gpucompat("check", *CRAWLED_STACK, "--server", address, code=1)
            self.assertIn("https://example.org/builds.md", answer)
            query = urllib.parse.urlencode({"terms": CRAWLED_STACK}, doseq=True)
            reply = json.loads(get(urllib.parse.urljoin(url, f"/v1/check?{query}")))
            self.assertEqual(reply["verdict"], "VERDICT_INCOMPATIBLE")

            page = get(url)
            self.assertRegex(page, "<title>.*gpucompat")
            assets = re.findall(r'<(?:script|link)\b[^>]*\b(?:src|href)="(?!data:)([^"]+)"', page)
            self.assertTrue(any(asset.endswith(".js") for asset in assets), assets)
            for asset in assets:
                asset = urllib.parse.urljoin(url, asset)
                self.assertTrue(asset.startswith(url), asset)
                self.assertNotEqual(get(asset), "", asset)

            self.gpucompat("token", "create", "read", "--name", "newcomer")
            self.assertIn("newcomer", self.gpucompat("token", "list"))


if __name__ == "__main__":
    unittest.main()
