"""The HTTP/JSON API of a real `gpucompat serve`, beside its gRPC API."""

import gzip
import http.client
import json
import signal
import socket
import ssl
import subprocess
import sys
import time
import unittest
import zlib
from urllib.parse import urlencode

import grpc
from deployment import (
    BUILD,
    ENVIRONMENT,
    PATIENCE,
    Postgres,
    Publisher,
    Replica,
    eventually,
    gpucompat,
    made_up_report,
    query_pb2,
    run,
    scratch_folder,
    tied,
)
from google.protobuf import json_format, symbol_database

LOG = "ImportError: libcudart.so.10.1: cannot open shared object file: No such file or directory\n"
HOLD_PORT_AND_RUN = """
import fcntl, os, socket, struct, sys
held = socket.socket()
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
fcntl.ioctl(held, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
held.bind(("127.0.0.1", int(sys.argv[1])))
held.listen()
held.set_inheritable(True)
os.execv(sys.argv[2], sys.argv[2:])
"""
MIB = 1 << 20
FLEET_PATHS = ("/v1/fleet/pools", "/v1/fleet/hosts", "/v1/fleet/results")


def message_named(name):
    return symbol_database.Default().GetSymbol(f"gpucompat.v1.{name}")()


def ask(address, path, body=None, headers=None, method=None, tls=None):
    """The reply, with its body in `data` and, if that is JSON, in `json`."""
    kind, options = http.client.HTTPConnection, {}
    if tls:
        kind, options = http.client.HTTPSConnection, {"context": tls}
    connection = kind(address, timeout=PATIENCE, **options)
    try:
        connection.request(method or ("GET" if body is None else "POST"), path, body, headers or {})
        reply = connection.getresponse()
        reply.data = reply.read()
    finally:
        connection.close()
    if reply.getheader("Content-Encoding") == "gzip":
        reply.data = gzip.decompress(reply.data)
    if reply.data and reply.getheader("Content-Type") == "application/json":
        reply.json = json.loads(reply.data)
    return reply


def connect(address):
    host, port = address.split(":")
    return socket.create_connection((host, int(port)), PATIENCE)


def until_closed(connection):
    with connection, connection.makefile("rb") as stream:
        return stream.read()


def exchange(address, data):
    connection = connect(address)
    connection.sendall(data)
    connection.shutdown(socket.SHUT_WR)
    return until_closed(connection)


class Served(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.scratch = cls.enterClassContext(scratch_folder())
        cls.postgres = cls.enterClassContext(Postgres(cls.scratch / "postgres"))
        cls.replica = cls.enterClassContext(Replica(cls.scratch / "home", cls.postgres.url()))
        cls.http = cls.replica.http
        credential = cls.replica.enrol(cls.postgres.token("enrol"), "node-a")
        ran = {"torch=2.6.0,driver=550.54.15,gpu=Tesla T4": ""}
        cls.replica.upload(credential, made_up_report("report-1", ran))

    def serve(self, *options):
        """Another server, with its HTTP address on loopback."""
        words = [BUILD / "bin/gpucompat", "serve", "--database", self.postgres.url()]
        process = self.enterContext(
            subprocess.Popen(
                tied([*words, "--listen", "127.0.0.1:0", *options]),
                env={**ENVIRONMENT, "GPUCOMPAT_HOME": str(self.scratch / "other")},
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                text=True,
            )
        )
        self.addCleanup(process.terminate)
        self.assertIn("gRPC listening", process.stdout.readline())
        if "--http" not in options or "off" in options:
            return process, None
        return process, "127.0.0.1:" + process.stdout.readline().strip().rpartition(":")[2]

    def assert_error(self, reply, status, name, words):
        self.assertEqual((reply.status, reply.json["status"]), (status, name), reply.data)
        self.assertEqual(reply.json["code"], grpc.StatusCode[name].value[0])
        self.assertIn(words, reply.json["message"])

    def test_every_call_that_only_reads_answers_as_over_grpc(self):
        stack = ["torch=2.1.0+cu118", "gpu=RTX 5090"]
        calls = {
            "Check": ("check", {"terms": stack, "keep": ["gpu"]}),
            "BatchCheck": ("batch-check", {"requests": [{"terms": stack}, {"terms": ["x=1"]}]}),
            "Solve": ("solve", {"names": ["cuda"], "terms": ["tensorflow=2.11"], "limit": 3}),
            "Needs": ("needs", {"terms": ["torch=2.5.1"]}),
            "Diagnose": ("diagnose", {"text": LOG, "terms": ["cuda=10.0"]}),
            "ListComponents": ("components", {"name": "gpu", "page_size": 7}),
            "ListFacts": ("facts", {"kind": "build", "filters": ["framework=torch"]}),
            "ListSources": ("sources", {"name": "tensorflow"}),
            "GetSnapshot": ("snapshot", {}),
            "ListPools": ("fleet/pools", {}),
            "ListHosts": ("fleet/hosts", {"pool": "training", "group_alike": True}),
            "ListResults": ("fleet/results", {"host": "node-a"}),
        }
        stubs = {**vars(self.replica.matrix), **vars(self.replica.fleet)}
        self.assertEqual(set(stubs) - set(calls), {"Enrol", "UploadReport"})
        for name, (path, fields) in calls.items():
            with self.subTest(name):
                request = json_format.ParseDict(fields, message_named(f"{name}Request"))
                expected = stubs[name](request, timeout=PATIENCE)
                self.assertGreater(expected.ByteSize(), 0)
                replies = [ask(self.http, f"/v1/{path}", json.dumps(fields))]
                by_url = ask(self.http, f"/v1/{path}?{urlencode(fields, doseq=True, safe='=')}")
                if name in ("BatchCheck", "Diagnose"):
                    self.assert_error(by_url, 405, "UNIMPLEMENTED", "POST")
                else:
                    replies.append(by_url)
                self.assertEqual({reply.data for reply in replies}, {replies[0].data})
                self.assertEqual(json_format.Parse(replies[0].data, type(expected)()), expected)

    def test_json_is_that_of_the_command_line(self):
        words = ["check", "tensorflow=2.3.0", "cuda=10.0", "--server", self.replica.address]
        printed = json.loads(gpucompat(*words, "--format", "json", codes=(1,)))
        url = f"http://{self.http}/v1/check"
        curl = ["curl", "--silent", "--noproxy", "*"]
        by_url = run(*curl, f"{url}?terms=tensorflow=2.3.0&terms=cuda=10.0")
        by_body = run(*curl, "-d", '{"terms": ["tensorflow=2.3.0", "cuda=10.0"]}', url)
        self.assertEqual([json.loads(by_url), json.loads(by_body)], [printed, printed])

    def test_a_log_may_come_bare_or_in_chunks_but_not_in_the_url(self):
        bare = {"Content-Type": "application/octet-stream"}
        for body in (LOG.encode("utf-16"), iter([LOG[:9].encode(), LOG[9:].encode()])):
            reply = ask(self.http, "/v1/diagnose?file=job.log", body, bare).json
            self.assertEqual(reply["missing_libraries"], ["libcudart.so.10.1"])
            self.assertEqual(reply["findings"][0]["file"], "job.log")
        reply = ask(self.http, "/v1/diagnose?text=secret", "")
        self.assert_error(reply, 400, "INVALID_ARGUMENT", 'unknown parameter "text"')

    def test_bad_requests_name_the_cause(self):
        for path, body, words in (
            ("check?term=cuda=12", None, "takes terms, keep and verdict_only"),
            ("check?terms=cuda=%ff", None, r"\xff"),
            ("check?verdict_only=perhaps", None, "verdict_only must be true or false"),
            ("solve?limit=-1", None, "limit must be a whole number"),
            ("facts?kind=gpu&kind=pin", None, "kind is given twice"),
            ("sources?name=nobody", None, 'unknown source "nobody"'),
            ("check", '{"trems": []}', "trems"),
            ("check", '{"terms": ["cuda=12"', "not a CheckRequest in JSON"),
            ("check", b'{"terms": ["\xff"]}', "UTF-8"),
            ("check", '{"terms": ' + "[" * 3 * MIB, "nests deeper than 16"),
            ("check", """{"keep": ['"'], "terms": [""" + '"",' * 200_000, "200000 values"),
            ("batch-check", json.dumps({"requests": [{}] * 1001}), "limit of 1000"),
        ):
            with self.subTest(path=path, words=words):
                reply = ask(self.http, f"/v1/{path}", body)
                self.assert_error(reply, 400, "INVALID_ARGUMENT", words)
        with self.assertRaises(grpc.RpcError) as refusal:
            self.replica.matrix.Check(query_pb2.CheckRequest(terms=['tensorflw="2']))
        reply = ask(self.http, "/v1/check?terms=tensorflw=%222")
        self.assert_error(reply, 400, "INVALID_ARGUMENT", refusal.exception.details())
        for path in ("/v1/chek", "/static/../../etc/passwd", "/" + "a" * 8000):
            self.assert_error(ask(self.http, path), 404, "NOT_FOUND", "/v1/check")
        reply = ask(self.http, "/v1/check", method="DELETE")
        self.assertEqual((reply.status, reply.getheader("Allow")), (405, "GET, HEAD, POST"))

    def test_sizes_are_bounded(self):
        commas = json.dumps({"text": '"' + "," * 300_000})
        self.assertEqual(ask(self.http, "/v1/diagnose", commas).status, 200)
        fits = b"{}" + b" " * (4 * MIB - 2)
        self.assertEqual(ask(self.http, "/v1/check", fits).status, 200)
        for body, headers in (
            (fits + b" ", {}),
            (iter([fits, b" "]), {}),
            (gzip.compress(fits * 10), {"Content-Encoding": "gzip"}),
        ):
            reply = ask(self.http, "/v1/check", body, headers)
            self.assert_error(reply, 413, "RESOURCE_EXHAUSTED", "4194304 bytes")
        self.assert_error(ask(self.http, "/?" + "a" * 9000), 414, "RESOURCE_EXHAUSTED", "URL")
        reply = ask(self.http, "/", headers={f"X-{i}": "a" * 900 for i in range(40)})
        self.assert_error(reply, 431, "RESOURCE_EXHAUSTED", "head")
        reply = ask(self.http, "/", headers={f"X-{i}": "a" * 100 for i in range(1000)})
        self.assertEqual(reply.status, 431)

    def test_a_body_may_be_compressed(self):
        body = b'{"terms": ["cuda=12.4"]}'
        expected = ask(self.http, "/v1/check", body).data
        in_two = gzip.compress(body[:9]) + gzip.compress(body[9:])
        for encoding, packed in (("gzip", in_two), ("deflate", zlib.compress(body))):
            headers = {"Content-Encoding": encoding}
            self.assertEqual(ask(self.http, "/v1/check", packed, headers).data, expected)
            reply = ask(self.http, "/v1/check", packed[:-2], headers)
            self.assert_error(reply, 400, "INVALID_ARGUMENT", "cut short")
        reply = ask(self.http, "/v1/check", body, {"Content-Encoding": "zstd"})
        self.assert_error(reply, 400, "INVALID_ARGUMENT", "gzip, not zstd")

    def test_ranges_are_ignored(self):
        whole = ask(self.http, "/").data
        for ranges in ("0-3", ",".join(["0-"] * 2700)):
            reply = ask(self.http, "/", headers={"Range": f"bytes={ranges}"})
            self.assertEqual((reply.status, reply.data), (200, whole))

    def test_a_body_is_never_taken_for_the_next_request(self):
        inner = b"GET /v1/fleet/hosts HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n"
        for start, framing in (
            ("GET /healthz", f"Content-Length: {len(inner)}"),
            ("PUT /v1/check", f"Content-Length: {len(inner)}"),
            ("POST /v1/check", f"Content-Length: {5 * MIB}"),
            ("POST /v1/check", f"Content-Length: 0\r\nContent-Length: {len(inner)}"),
            ("POST /v1/check", "Content-Length: x"),
            ("POST /v1/check", "Transfer-Encoding: gzip\r\nContent-Length: 0"),
            ("POST /v1/check", f"Content-Length : {len(inner)}"),
            ("POST /v1/check", f"Range: nonsense\r\nContent-Length: {len(inner)}"),
        ):
            with self.subTest(start=start, framing=framing):
                head = f"{start} HTTP/1.1\r\nHost: localhost\r\n{framing}\r\n\r\n".encode()
                replies = exchange(self.http, head + inner)
                self.assertTrue(replies.startswith(b"HTTP/1.1 "))
                self.assertNotIn(b"node-a", replies)
        chunked = (
            b"POST /v1/check HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n"
        )
        self.assertNotIn(b"node-a", exchange(self.http, chunked + b"2\r\n{}junk\r\n" + inner))
        honest = b"POST /v1/check HTTP/1.1\r\nHost: localhost\r\nContent-Length: 2\r\n\r\n{}"
        self.assertIn(b"node-a", exchange(self.http, honest + inner))

    def test_slow_clients_hold_up_nobody_and_are_cut_off(self):
        slow = [self.enterContext(connect(self.http)) for _ in range(100)]
        for connection in slow:
            connection.sendall(b"GET / HTTP/1.1\r\nX: ")
        self.assertEqual(ask(self.http, "/healthz").status, 200)
        slow[0].settimeout(1)
        for _ in range(30):
            try:
                self.assertEqual(slow[0].recv(100), b"")
                return
            except TimeoutError:
                slow[0].sendall(b"a")
        self.fail("a client that trickles was not cut off")

    def test_every_reply_carries_the_security_headers(self):
        for path in ("/", "/static/main.js", "/v1/check", "/v1/nothing", "/?" + "a" * 9000):
            reply = ask(self.http, path)
            policy = reply.getheader("Content-Security-Policy")
            self.assertIn("default-src 'none'", policy)
            self.assertIn("frame-ancestors 'none'", policy)
            self.assertNotIn("unsafe", policy)
            self.assertEqual(reply.getheader("X-Content-Type-Options"), "nosniff")
            self.assertEqual(reply.getheader("Referrer-Policy"), "no-referrer")
            self.assertIsNone(reply.getheader("Access-Control-Allow-Origin"))
        self.assertEqual(ask(self.http, FLEET_PATHS[0]).getheader("Cache-Control"), "no-store")

    def test_files_are_revalidated_and_replies_compressed(self):
        first = ask(self.http, "/static/style.css")
        cached = {"If-None-Match": first.getheader("ETag")}
        self.assertEqual(ask(self.http, "/static/style.css", headers=cached).status, 304)
        self.assertEqual(ask(self.http, "/static/main.js", headers=cached).status, 200)
        self.assertEqual(ask(self.http, "/", method="HEAD").status, 200)
        packed = ask(self.http, "/v1/facts", headers={"Accept-Encoding": "br, gzip"})
        self.assertEqual(packed.getheader("Content-Encoding"), "gzip")
        self.assertEqual(packed.data, ask(self.http, "/v1/facts").data)

    def test_loopback_answers_only_to_its_own_names(self):
        for host in ("localhost:8080", "LOCALHOST", "127.0.0.1", "[::1]:1", ""):
            self.assertEqual(ask(self.http, FLEET_PATHS[1], headers={"Host": host}).status, 200)
        for host in ("example.org", "127.0.0.1.example.org", "localhost.example.org:80"):
            reply = ask(self.http, FLEET_PATHS[1], headers={"Host": host})
            self.assert_error(reply, 403, "PERMISSION_DENIED", "answers to localhost")

    def test_the_fleet_needs_a_read_credential_behind_a_proxy_and_off_loopback(self):
        read, enrol = self.postgres.token("read"), self.postgres.token("enrol")
        for options in (
            ["--http", "127.0.0.1:0", "--require-read-credential"],
            ["--http", "0.0.0.0:0", "--allow-plaintext"],
        ):
            _, address = self.serve(*options)
            self.assertEqual(ask(address, "/v1/check", headers={"Host": "example.org"}).status, 200)
            for path in FLEET_PATHS:
                replies = [
                    ask(address, path, headers=secret and {"Authorization": f"Bearer {secret}"})
                    for secret in (None, read[:-8] + "0" * 8, enrol, read)
                ]
                self.assertEqual([reply.status for reply in replies], [401, 401, 403, 200])
                self.assertEqual(replies[0].getheader("WWW-Authenticate"), "Bearer")
                self.assertIn(b"training", replies[-1].data)

    def test_http_is_off_unless_asked_for_and_never_open_by_accident(self):
        for options in ([], ["--http", "off"]):
            process, _ = self.serve(*options)
            process.terminate()
            self.assertEqual((process.stdout.read(), process.wait()), ("", 0))
        for address, code in (("0.0.0.0:0", 2), ("8080", 2), (self.http, 4)):
            words = ["serve", "--database", self.postgres.url(), "--listen", "127.0.0.1:0"]
            self.assertEqual(gpucompat(*words, "--http", address, codes=(code,)), "")

    def test_the_default_port_is_taken_if_it_is_free(self):
        # In a network of its own, where the default ports are nobody else's.
        apart = ["unshare", "--map-root-user", "--net"]
        if subprocess.run([*apart, "true"], capture_output=True, check=False).returncode != 0:
            self.skipTest("network namespaces are not allowed here")
        environment = {**ENVIRONMENT, "GPUCOMPAT_HOME": str(self.scratch / "other")}
        serve = [BUILD / "bin/gpucompat", "serve", "--database", self.postgres.url()]
        for held, second_line in (("1", "HTTP listening on http://127.0.0.1:8080\n"), ("8080", "")):
            words = tied([*apart, sys.executable, "-c", HOLD_PORT_AND_RUN, held, *serve])
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
            with subprocess.Popen(words, env=environment, **pipes) as process:
                first_line = process.stdout.readline()
                process.terminate()
                self.assertEqual(first_line, "gRPC listening on 127.0.0.1:50051\n")
                self.assertEqual((process.stdout.read(), process.wait()), (second_line, 0))
                self.assertEqual("serving no HTTP" in process.stderr.read(), not second_line)

    def test_tls_uses_the_same_files_as_grpc(self):
        def issue(name, issuer=None, *options):
            files = [self.scratch / f"{name}.pem", self.scratch / f"{name}.key"]
            words = [
                "openssl",
                "req",
                "-x509",
                "-newkey",
                "ed25519",
                "-nodes",
                "-subj",
                f"/CN={name}",
            ]
            words += [
                "-addext",
                "subjectAltName=IP:127.0.0.1",
                "-out",
                files[0],
                "-keyout",
                files[1],
            ]
            run(*words, *options, *(["-CA", issuer[0], "-CAkey", issuer[1]] if issuer else []))
            return files

        def client(*files):
            context = ssl.create_default_context(cafile=root[0])
            if files:
                context.load_cert_chain(*files)
            return context

        root = issue("root")
        middle = issue("middle", root)
        chain, key = issue("server", middle)
        chain.write_text(chain.read_text() + middle[0].read_text())
        options = ["--http", "127.0.0.1:0", "--tls-cert", chain, "--tls-key", key]
        _, address = self.serve(*options)
        expected = ask(self.http, "/v1/facts?page_size=1000").data
        self.assertEqual(ask(address, "/v1/facts?page_size=1000", tls=client()).data, expected)
        self.assertEqual(ask(address, "/v1/check", "{}" + " " * MIB, tls=client()).status, 200)
        self.assertRaises((OSError, http.client.HTTPException), ask, address, "/healthz")

        _, address = self.serve(*options, "--tls-client-ca", root[0])
        self.assertEqual(ask(address, "/healthz", tls=client(*issue("known", root))).status, 200)
        for_servers = issue("other-server", root, "-addext", "extendedKeyUsage=serverAuth")
        for stranger in (client(), client(*issue("stranger")), client(*for_servers)):
            self.assertRaises(OSError, ask, address, "/healthz", tls=stranger)

    def test_requests_are_counted_by_call_and_not_by_path(self):
        ask(self.http, "/v1/solve?limit=x")
        ask(self.http, "/a-path-of-the-caller")
        text = ask(self.http, "/metrics").data.decode()
        self.assertRegex(text, r'call="Solve",code="INVALID_ARGUMENT",protocol="http"')
        self.assertNotIn("a-path-of-the-caller", text)

    def test_stopping_finishes_a_request_and_waits_for_no_idle_client(self):
        process, address = self.serve("--http", "127.0.0.1:0")
        busy, stuck = connect(address), self.enterContext(connect(address))
        head = b"POST /v1/check HTTP/1.1\r\nHost: localhost\r\nContent-Length: 2\r\n"
        for connection in (busy, stuck):
            connection.sendall(head + b"Expect: 100-continue\r\n\r\n")
            self.assertIn(b"100 Continue", connection.recv(100))
        process.terminate()
        time.sleep(0.3)
        busy.sendall(b"{}")
        self.assertIn(b"VERDICT_UNKNOWN", until_closed(busy))
        self.assertEqual(process.wait(PATIENCE), 0)


class Sources(unittest.TestCase):
    def test_changes_and_failures_are_listed_and_ages_outlast_the_database(self):
        scratch = self.enterContext(scratch_folder())
        postgres = self.enterContext(Postgres(scratch / "postgres"))
        publisher = self.enterContext(Publisher(scratch / "site"))
        replica = self.enterContext(Replica(scratch / "home", postgres.url()))
        for cuda in ("11.8", "12.5"):
            publisher.crawl(cuda, postgres.url())
        eventually(lambda: replica.verdict(Publisher.STACKS[0]) == "compatible", "the crawl")
        (scratch / "site/example.org/2.99.0.md").unlink()
        run(*publisher.crawl_command(postgres.url()), codes=(4,))

        def listing(name=""):
            return ask(replica.http, f"/v1/sources?name={name}").json

        eventually(lambda: not listing("lab")["history_unavailable"], "the history")
        (lab,) = listing("lab")["sources"]
        facts = ask(replica.http, "/v1/facts?source=lab").json["facts"]
        self.assertEqual((lab["facts"], lab["age_days"], lab["failures"]), (len(facts), 0, 1))
        self.assertEqual(len(lab["pages"]), len(Publisher.RELEASES))
        second, first = lab["revisions"]
        self.assertEqual((first["added"], second["changed"]), (len(facts), 4))
        self.assertEqual({"before" in change for change in first["changes"]}, {False})
        sides = [
            [change[side]["fact"]["build"]["cuda"] for side in ("before", "after")]
            for change in second["changes"]
        ]
        self.assertEqual(sides, [["11.8", "12.5"]] * 4)

        def ages(reply):
            return [(each["name"], each["date"], each["facts"]) for each in reply["sources"]]

        before = listing()
        for fault in (signal.SIGSTOP, signal.SIGKILL):
            postgres.signal(fault)
            after = listing()
            self.assertTrue(after["history_unavailable"])
            self.assertEqual(ages(after), ages(before))
        self.assertEqual(ask(replica.http, FLEET_PATHS[0]).json["status"], "UNAVAILABLE")
        postgres.process.wait()
        postgres.start()
        eventually(lambda: listing() == before, "the history to come back")


if __name__ == "__main__":
    unittest.main()
