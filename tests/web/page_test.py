"""The web page in Chromium, against a real `gpucompat serve` and PostgreSQL."""

import http.server
import json
import re
import threading
import unittest
from urllib.parse import quote, urlencode

from browser import DESKTOP, PHONE, Browser
from deployment import (
    POSTGRES,
    Postgres,
    Publisher,
    Replica,
    answer_pb2,
    eventually,
    made_up_report,
    run,
    scratch_folder,
    verdict_of,
)
from selenium.common.exceptions import JavascriptException
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.select import Select

HOSTILE = "<img src=x onerror=alert(1)><script>alert(2)</script>"
LONG_NAME = "node-" + "n" * 200
LOG = "ImportError: libcudart.so.10.1: cannot open shared object file: No such file or directory"
RAN = "torch=2.6.0+cu124,driver=550.54.15,gpu=Tesla T4"
SMALL_GRID = "?rows=tensorflow&columns=cuda&only_rows=2.11.0,2.3.0&only_columns=11.8,11.2,10.1"
WORDS = {"compatible": {"verified", "tested", "derived"}, "conditional": {"limited"}}
WORDS |= {"incompatible": {"fails"}, "unknown": {"unknown"}}


class Page(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.scratch = cls.enterClassContext(scratch_folder())
        cls.postgres = cls.enterClassContext(Postgres(cls.scratch / "postgres"))
        cls.replica = cls.enterClassContext(Replica(cls.scratch / "home", cls.postgres.url()))
        cls.fill_fleet()
        with Publisher(cls.scratch / "site") as publisher:
            for cuda in ("11.8", "12.5"):
                publisher.crawl(cuda, cls.postgres.url())
        eventually(lambda: cls.replica.verdict(Publisher.STACKS[0]) == "compatible", "the crawl")
        cls.browser = cls.enterClassContext(Browser(cls.scratch / "profile", cls.replica.http))

    @classmethod
    def fill_fleet(cls):
        broken = made_up_report(
            "report-1", {"torch=2.1.0,driver=470.82.01,gpu=A100": "driver-too-old"}
        )
        ran = broken.verification
        ran.host.gpus[0].name = ran.results[0].message = ran.results[0].log = HOSTILE
        ran.host.driver = "470\u202e10.28"
        finding = ran.findings.add(message=HOSTILE, severity=answer_pb2.SEVERITY_ERROR)
        for url in (
            "javascript:alert(3)",
            "data:text/html,x",
            "//example.org",
            "https://example.org/a",
        ):
            finding.sources.add(url=url)
        ran.fixes.add(summary=HOSTILE, commands=[HOSTILE], stack=[HOSTILE])
        silent = made_up_report("report-1", {RAN: ""}, pools=["serving"])
        silent.verification.started_at = "2020-01-01T00:00:00Z"
        fine = made_up_report("report-1", {RAN: ""})
        token = cls.postgres.token("enrol")
        for host, report in {
            "a-fine": fine,
            LONG_NAME: fine,
            "broken": broken,
            "silent": silent,
        }.items():
            cls.replica.upload(cls.replica.enrol(token, host), report)
        eventually(lambda: cls.replica.check(RAN).evidence, "the evidence")

    def tearDown(self):
        self.browser.resize(DESKTOP)
        self.assertEqual(self.browser.complaints(), [])

    def assert_all_text(self):
        self.assertIn(HOSTILE, self.browser.one("main").get_attribute("textContent"))
        self.assertEqual(self.browser.all("main img, main script"), [])

    def assert_shareable(self):
        def shown():
            fields = self.browser.all("main input, main select")
            text = re.sub(r"just now|\d+ \w+ ago", "a while ago", self.browser.text())
            return text, [field.get_attribute("value") for field in fields]

        before = shown()
        self.browser.open(self.browser.driver.current_url)
        self.assertEqual(shown(), before)

    def test_cells_are_the_answers_of_check(self):
        self.browser.open("?rows=tensorflow&columns=cuda&terms=python=3.9")
        titles = self.browser.script(
            "return [...document.querySelectorAll('td')].map((c) => c.title)"
        )
        self.assertGreater(len(titles), 1000)
        for title in titles[::7]:
            terms, _, outcome = title.partition(": ")
            answer = self.replica.check(terms.replace(" ", ",") + ",python=3.9")
            self.assertIn(outcome.split(",")[0], WORDS[verdict_of(answer)], title)
            self.assertIn(answer.cause, outcome)

    def test_grades_differ_in_symbol_word_and_colour(self):
        looks = {}
        for url, expected in (
            (SMALL_GRID, ["derived", "tested", "fails", "fails", "fails", "tested"]),
            (
                "?rows=torch&columns=gpu&only_rows=2.6.0%2Bcu124,9.9&only_columns=Tesla+T4,A100",
                ["verified", "derived", "unknown", "unknown"],
            ),
            # The publisher names no GPU that it tested with.
            ("?rows=tensorflow&columns=gpu&only_rows=2.3.0&only_columns=T4", ["derived"]),
            ("?rows=tensorflow&columns=cuda&only_rows=2.13.0&only_columns=11.7", ["limited"]),
        ):
            self.browser.open(url)
            self.assertEqual(self.browser.texts("td small"), expected)
            for cell in self.browser.all("td"):
                symbol, word = cell.text.split()
                looks[word] = symbol, cell.value_of_css_property("background-color")
        self.assertEqual([len(set(each)) for each in zip(*looks.values(), strict=True)], [6, 6])
        for word, (symbol, _) in looks.items():
            self.assertIn(f"{symbol} {word}", self.browser.text(".legend"))

    def test_every_preset_and_axis_gives_a_grid(self):
        self.browser.open(SMALL_GRID)
        urls = [link.get_attribute("href") for link in self.browser.all(".chips a")]
        for option in self.browser.all("#rows > option"):
            axis = option.get_attribute("value")
            columns = "gpu&only_columns=T4"
            if axis in ("gpu", "instance", "python"):
                columns = "torch&only_columns=2.6.0"
            urls.append(f"?rows={axis}&columns={columns}")
        for url in urls:
            with self.subTest(url):
                self.browser.open(url)
                self.assertEqual(self.browser.texts(".problem"), [])
                words = set(self.browser.texts("td small"))
                self.assertTrue(words & WORDS["compatible"], words)
                self.assertEqual(self.browser.all("td:empty"), [])

    def test_any_package_is_an_axis(self):
        self.browser.open("?rows=torchvision&columns=torch&only_rows=0.20.1&only_columns=2.5.1")
        self.assertTrue(set(self.browser.texts("td small")) & WORDS["compatible"])
        eventually(lambda: "cupy-cuda12x" in self.browser.texts("#rows option"), "the packages")
        self.assertEqual(self.browser.all("#rows")[0].get_attribute("value"), "torchvision")

    def test_a_cell_opens_reasons_fixes_and_sources(self):
        self.browser.open(SMALL_GRID)
        self.browser.click("td.incompatible")
        answer = self.replica.check("tensorflow=2.11.0,cuda=10.1")
        for words in (answer.cause, answer.findings[0].message, *answer.fixes[0].commands):
            self.assertIn(words, self.browser.text(".panel"))
        links = [link.get_attribute("href") for link in self.browser.all(".citations a")]
        self.assertIn(answer.findings[0].sources[0].url, links)
        self.assert_shareable()
        self.browser.follow("Check the result")
        self.assertRegex(self.browser.text(".verdict"), r"\b(compatible|conditional)")
        self.browser.driver.back()
        eventually(lambda: answer.cause in self.browser.text(".panel"), "the cell to open again")

    def test_a_shared_cell_opens_even_if_the_axis_no_longer_shows_it(self):
        self.browser.open(SMALL_GRID + "&row=tensorflow=2.4.1&column=cuda=11.2")
        self.assertIn("TensorFlow 2.4.1", self.browser.text(".panel"))
        self.assertEqual(self.browser.texts("th[aria-selected]"), ["11.2", "2.4.1"])

    def test_the_controls_change_the_grid_and_the_url(self):
        self.browser.open(SMALL_GRID)
        self.browser.one("#terms").send_keys("python=3.6", Keys.ENTER)
        self.browser.settle()
        self.assertEqual(self.browser.texts("td small"), ["fails"] * 5 + ["tested"])
        self.assertEqual(self.browser.focused(), self.browser.one("#terms"))
        self.browser.click("#swap")
        self.assertEqual(self.browser.texts("th[scope=row]"), ["11.8", "11.2", "10.1"])
        Select(self.browser.one("#rows")).select_by_value("cudnn")
        self.browser.settle()
        self.assertEqual(self.browser.text("h1"), "cuDNN by TensorFlow")
        self.assert_shareable()

    def test_the_grid_works_by_keyboard(self):
        def at():
            return self.browser.focused().get_attribute("title").partition(":")[0]

        self.browser.open(SMALL_GRID)
        self.browser.press(Keys.TAB)
        self.assertEqual(self.browser.focused().text, "Skip to the content")
        self.browser.press(Keys.ENTER, Keys.TAB)
        self.assertEqual(self.browser.focused().text, "TensorFlow by CUDA")
        self.browser.one("#submit").send_keys(Keys.TAB)
        self.assertEqual(at(), "tensorflow=2.11.0 cuda=11.8")
        for key, cell in (
            (Keys.UP, "tensorflow=2.11.0 cuda=11.8"),
            (Keys.RIGHT, "tensorflow=2.11.0 cuda=11.2"),
            (Keys.DOWN, "tensorflow=2.3.0 cuda=11.2"),
            (Keys.END, "tensorflow=2.3.0 cuda=10.1"),
            (Keys.PAGE_UP, "tensorflow=2.11.0 cuda=10.1"),
        ):
            self.browser.press(key)
            self.assertEqual(at(), cell)
        self.browser.press(Keys.ENTER)
        self.assertIn("cuda-mismatch", self.browser.text(".panel"))
        self.browser.press(Keys.TAB, Keys.TAB)
        self.assertEqual(self.browser.focused().text, "Close")
        self.browser.press(Keys.ESCAPE)
        self.assertFalse(self.browser.one(".panel").is_displayed())
        self.assertEqual(at(), "tensorflow=2.11.0 cuda=10.1")

    def test_the_check_form_completes_names_and_values(self):
        self.browser.open("check")
        box, first = self.browser.one("#terms"), "[role=option]:first-child code"
        for typed, offered in (
            ("tor", "torch="),
            ("2.1.0+cu11", "torch=2.1.0+cu118"),
            ("gpu=rtx 5090", 'gpu="GeForce RTX 5090"'),
        ):
            box.send_keys(typed)
            eventually(lambda want=offered: self.browser.text(first) == want, offered)
            box.send_keys(Keys.DOWN, Keys.ENTER)
        self.assertEqual(box.get_attribute("value"), 'torch=2.1.0+cu118 gpu="GeForce RTX 5090" ')
        self.browser.one("#keep").send_keys("torch", Keys.ENTER)
        self.browser.settle()
        self.assertIn("incompatible (gpu-too-new)", self.browser.text(".verdict"))
        self.assertNotIn("pip install", self.browser.text(".fixes"))
        self.assertIn("'gpu=GeForce RTX 5090' --keep torch", self.browser.text())
        self.assert_shareable()

    def test_needs_shows_each_bound_with_its_package_and_the_hosts_that_meet_them(self):
        self.browser.open(SMALL_GRID)
        self.browser.follow("Needs")
        self.browser.one("#terms").send_keys("torch=2.5.1 'numpy<2'", Keys.ENTER)
        self.browser.settle()
        reply = json.loads(self.replica.get("/v1/needs?terms=torch=2.5.1&terms=numpy%3C2")[1])
        self.assertLessEqual({"driver", "newest_gpu"}, {each["name"] for each in reply["bounds"]})
        rows = self.browser.texts(".listing tbody tr")
        self.assertEqual(len(rows), len(reply["bounds"]) + len(reply["hosts"]))
        for row, bound in zip(rows, reply["bounds"], strict=False):
            for key in ("value", "package", "reason"):
                self.assertIn(bound[key], row)
        self.assertEqual(set(self.browser.texts(".capability b")), {*reply["compute_capabilities"]})
        self.assertIn("7.5 T4", self.browser.texts(".capability"))
        self.assertIn("needs torch=2.5.1 'numpy<2' --format kubernetes", self.browser.text())
        self.assert_shareable()

    def test_needs_promises_nothing_for_what_fails_or_is_not_known(self):
        for terms, words in (
            ("tensorflow=2.3.0&terms=cuda=10.0", "No host runs this"),
            ("torch=99.0", "a host may need more"),
        ):
            self.browser.open(f"needs?terms={terms}")
            self.assertIn(words, self.browser.text(".notice"))
            self.assertEqual(self.browser.all(".listing"), [])
            self.assertNotIn("kubernetes", self.browser.text())

    def test_mistakes_are_explained(self):
        for url, words in (
            ("check?terms=tensorflw=2.3", "tensorflow"),
            ("needs?terms=tensorflw=2.3", "tensorflow"),
            ("?rows=constructor", 'no axis "constructor"'),
            ("?rows=cuda&columns=cuda", "different things"),
            (SMALL_GRID + "&terms=cuda=9.0", "cuda"),
            ("sources?name=nobody", "unknown source"),
        ):
            self.browser.open(url)
            self.assertIn(words, self.browser.text("[role=alert]"))

    def test_a_log_is_diagnosed_shown_as_text_and_kept_nowhere(self):
        secret = "zebra7391"
        self.browser.open("diagnose")
        log = f"{LOG} {HOSTILE} {secret}"
        self.browser.script("document.querySelector('#log').value = arguments[0]", log)
        self.browser.one("#terms").send_keys("tensorflow=2.3.0 cuda=10.0")
        self.browser.click("#submit")
        self.assertIn("incompatible (cuda-mismatch)", self.browser.text(".verdict"))
        self.assertIn(secret, self.browser.text(".answer"))
        self.assert_all_text()
        in_browser = """return JSON.stringify([location.href, history.state, document.cookie,
            localStorage, sessionStorage, performance.getEntries().map((each) => each.name)])"""
        self.assertNotIn(secret, self.browser.script(in_browser))
        self.assertNotIn(secret, run(POSTGRES / "pg_dump", self.postgres.url()))
        self.assertNotIn(secret, self.replica.get("/metrics")[1])
        for file in filter(lambda path: path.is_file(), self.replica.home.rglob("*")):
            self.assertNotIn(secret.encode(), file.read_bytes(), file)
        self.browser.driver.refresh()
        self.assertEqual(self.browser.one("#log").get_attribute("value"), "")

    def test_a_log_may_be_a_file(self):
        self.browser.open("diagnose")
        for name, content, words in (
            ("windows.log", LOG.encode("utf-16"), "libcudart.so.10.1"),
            ("huge.log", b"x" * (5 << 20), "gpucompat diagnose FILE"),
        ):
            (self.scratch / name).write_bytes(content)
            self.browser.one("#file").send_keys(str(self.scratch / name))
            self.browser.click("#submit")
            self.assertIn(words, self.browser.text(".result"))

    def test_the_fleet_shows_failing_and_quiet_hosts_by_pool(self):
        def hosts():
            return self.browser.texts("td:first-child")

        self.browser.open("fleet")
        serving, training = self.browser.texts(".pool")
        self.assertRegex(serving, "^serving 1 host,.* 1 quiet$")
        self.assertRegex(training, "^training 3 hosts,.* 1 failing$")
        self.assertEqual(hosts(), ["broken", "silent", "a-fine", LONG_NAME])
        self.browser.follow("quiet (1)")
        self.assertEqual(hosts(), ["silent"])
        self.browser.follow("training")
        self.assertEqual(hosts(), ["broken", "a-fine", LONG_NAME])
        self.browser.follow("failing (1)")
        self.assertIn("incompatible (driver-too-old)", self.browser.text("tbody"))
        self.assert_shareable()

    def test_what_hosts_report_stays_text(self):
        self.browser.open("fleet")
        self.assert_all_text()
        self.assertNotIn("\u202e", self.browser.text())
        self.browser.follow("broken")
        self.assert_all_text()
        self.assertIn("javascript:alert(3)", self.browser.text(".citations"))
        links = [link.get_attribute("href") for link in self.browser.all("main a")]
        outward = [link for link in links if not link.startswith(self.browser.home)]
        self.assertEqual(outward, ["https://example.org/a"])

    def test_what_the_url_holds_stays_text(self):
        starts = ["fleet?host=", "fleet?pool=", "sources?name=", "check?terms=", "needs?terms="]
        for start in (*starts, "?rows="):
            with self.subTest(start):
                self.browser.open(start + quote(HOSTILE))
                self.assertEqual(self.browser.all("main img, main script"), [])
                self.assertIn("<img", self.browser.text())

    def test_sources_show_their_changes_and_crawled_text_stays_text(self):
        self.browser.open("sources")
        self.assertRegex(self.browser.text("tbody"), r"lab today \S+ \d+ 4 changed crawl")
        self.postgres.sql(
            f"""UPDATE fact_build SET note = '{HOSTILE}' WHERE source = 'lab' AND cuda = '11.8'"""
        )
        self.browser.follow("lab")
        self.assertIn("cuda=11.8 → 12.5", self.browser.text(".changes"))
        self.assertIn("example.org/2.99.0.md", self.browser.text(".citations"))
        self.assert_all_text()

    def test_a_guarded_fleet_asks_for_the_read_credential(self):
        options = (self.postgres.url(), "--require-read-credential")
        with Replica(self.scratch / "guarded", *options) as guarded:
            self.browser.open(f"http://{guarded.http}/fleet?pool=training")
            read = self.postgres.token("read")
            for secret, words in ((self.postgres.token("enrol"), "needs a read"), (read, "a-fine")):
                self.assertNotIn("a-fine", self.browser.text())
                self.browser.one("#credential").send_keys(secret, Keys.ENTER)
                self.browser.settle()
                self.assertIn(words, self.browser.text())
                self.assertEqual(len(self.browser.all(".problem")), secret != read)
            self.assertNotIn(read, self.browser.driver.current_url)
            self.assert_shareable()
            self.browser.click("#forget")
            self.assertNotIn("a-fine", self.browser.text())
            self.assertEqual(self.browser.script("return sessionStorage.length"), 0)
        self.browser.follow("Sources")
        self.assertIn("cannot be reached", self.browser.text("[role=alert]"))

    def test_a_large_fleet_is_read_to_its_last_page_and_shown_in_parts(self):
        self.postgres.sql("CREATE DATABASE large")
        token = self.postgres.token("enrol", "large")
        with Replica(self.scratch / "large", self.postgres.url("large")) as large:
            for number in range(1001):
                credential = large.enrol(token, f"node-{number:04}")
            large.upload(credential, made_up_report("report-1", {RAN: "wrong-result"}))
            self.browser.open(f"http://{large.http}/fleet")
        self.assertIn("all (1001)", self.browser.text(".chips"))
        self.assertEqual(self.browser.texts("td:first-child")[::199], ["node-1000", "node-0198"])
        self.browser.click("main button")
        self.assertEqual(self.browser.focused().text, "node-0199")

    def test_the_page_works_under_a_folder_of_a_proxy(self):
        replica = self.replica

        class Proxy(http.server.SimpleHTTPRequestHandler):
            def do_GET(self):
                inside = self.path.startswith("/gpu/")
                status, text = replica.get(self.path[4:]) if inside else (404, "")
                self.send_response(status)
                kind = self.guess_type(self.path) if "/static/" in self.path else "text/html"
                self.send_header("Content-Type", kind)
                self.end_headers()
                self.wfile.write(text.encode())

            def log_message(self, *_):
                pass

        proxy = self.enterContext(http.server.ThreadingHTTPServer(("127.0.0.1", 0), Proxy))
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        self.addCleanup(proxy.shutdown)
        self.browser.open(f"http://127.0.0.1:{proxy.server_port}/gpu/check?terms=cuda=12.4")
        self.assertIn("compatible", self.browser.text(".verdict"))
        self.browser.follow("Fleet")
        self.assertIn("a-fine", self.browser.text())

    def test_every_view_fits_a_phone_labels_its_fields_and_loads_nothing_from_outside(self):
        self.browser.resize(PHONE)
        cell = urlencode({"row": "tensorflow=2.3.0", "column": "cuda=10.0"})
        for url in (
            "?rows=image&columns=gpu&only_rows=pytorch-training:2.1",
            "check?terms=tensorflow=2.3.0&terms=cuda=10.0",
            "needs?terms=vllm=0.6.3",
            "diagnose",
            "fleet",
            "fleet?host=broken",
            f"fleet?host={LONG_NAME}",
            "sources",
            "sources?name=lab",
            f"?rows=tensorflow&columns=cuda&{cell}",
        ):
            with self.subTest(url):
                self.browser.open(url)
                width = self.browser.script("return document.documentElement.scrollWidth")
                self.assertLessEqual(width, PHONE[0])
                for control in self.browser.all("input, select, textarea, button"):
                    self.assertTrue(control.accessible_name, control.get_attribute("outerHTML"))
                loaded = "return performance.getEntriesByType('resource').map((each) => each.name)"
                for resource in self.browser.script(loaded):
                    self.assertTrue(resource.startswith(self.browser.home), resource)
        uncovered = """const cell = document.querySelector('td[aria-selected]');
            const {x, y, width, height} = cell.getBoundingClientRect();
            return cell.contains(document.elementFromPoint(x + width / 2, y + height / 2))"""
        eventually(lambda: self.browser.script(uncovered), "the open cell to show above its answer")

    def test_the_browser_enforces_the_security_policy(self):
        self.browser.open("check")
        with self.assertRaisesRegex(JavascriptException, "TrustedHTML"):
            self.browser.script("document.body.innerHTML = arguments[0]", HOSTILE)
        self.browser.script("document.body.setAttribute('style', 'display: none')")
        self.assertTrue(self.browser.one("h1").is_displayed())
        self.assertIn("Content Security Policy", " ".join(self.browser.complaints()))


if __name__ == "__main__":
    unittest.main()
