"""What a build asks of the system, and the notices that it gathers from it."""

import os
import re
import shutil
import unittest
from pathlib import Path

from harness import BUILD, SOURCE, environment, run, scratch, unshare

CLIENT_ONLY = ["-GNinja", "-DGPUCOMPAT_SERVER=OFF", "-DGPUCOMPAT_CUDA=OFF"]
ROWS = [line.split() for line in (SOURCE / "scripts/packages.txt").read_text().splitlines()]


def files_of(*packages):
    listed = run("dpkg-query", "--listfiles", *packages).stdout.splitlines()
    files = {os.path.realpath(f) for f in listed if os.path.isfile(f)}
    return [f for f in files if re.fullmatch(r"/usr/\S*\.(h|hxx|hpp|a|pc|cmake)", f)]


@unittest.skipUnless(shutil.which("dpkg-query") and unshare("mount"), "it hides Debian's packages")
class Packages(unittest.TestCase):
    def configure(self, without, *options, code):
        """In a namespace where /usr lacks the development files of those packages."""
        folder = scratch()
        script = """mount -t tmpfs none "$0" && mkdir "$0/upper" "$0/work" &&
            mount -t overlay -o "lowerdir=/usr,upperdir=$0/upper,workdir=$0/work" none /usr ||
            exit 77
            xargs rm && exec "$@" """
        cmake = ["cmake", "-S", SOURCE, "-B", scratch(), *options]
        files = "\n".join(files_of(*without))
        command = [*unshare("mount"), "sh", "-c", script, folder, *cmake]
        result = run(*command, code=None, stdin=None, input=files, env=environment())
        if result.returncode == 77:
            self.skipTest("this host allows no overlay on /usr")
        self.assertEqual(result.returncode, code, result.stderr)
        return result.stderr

    def test_the_client_needs_none_of_the_servers_or_the_tests(self):
        others = [row[1] for row in ROWS if row[:1] in (["server"], ["build"])]
        self.configure(others, *CLIENT_ONLY, code=0)

    def test_all_that_are_missing_are_named_at_once(self):
        error = self.configure(["libre2-dev", "libcli11-dev"], *CLIENT_ONLY, code=1)
        self.assertIn("sudo apt-get install libcli11-dev libre2-dev\n", error)


class Parts(unittest.TestCase):
    def test_adding_the_server_to_a_clients_build_leaves_the_tests_off(self):
        copy = scratch()
        for entry in SOURCE.iterdir():
            if not entry.name.startswith("build"):
                (copy / entry.name).symlink_to(entry)
        script = "source scripts/common.sh; root=$PWD; parts=($1); build help"
        for wanted, server in [("", "OFF"), ("SERVER", "ON"), ("", "ON")]:
            run("bash", "-c", script, "bash", wanted, cwd=copy)
            cache = (copy / "build/CMakeCache.txt").read_text()
            self.assertIn(f"GPUCOMPAT_SERVER:BOOL={server}\n", cache)
            self.assertIn("GPUCOMPAT_TESTS:BOOL=OFF\n", cache)


@unittest.skipUnless(shutil.which("dpkg-query"), "this is not Debian")
class Notices(unittest.TestCase):
    def assert_has_texts(self, part, *packages):
        prefix = scratch()
        run("cmake", "--install", BUILD, "--component", part, "--prefix", prefix)
        notices = (prefix / f"share/doc/gpucompat/third-party-notices-{part}.txt").read_bytes()
        for package in packages:
            text = Path(f"/usr/share/doc/{package}/copyright").read_bytes()
            self.assertTrue(text in notices, package)
        return notices

    def test_the_clients_cover_archives_the_c_runtime_and_headers(self):
        linked = ["libgrpc-dev", "libssl-dev", "nettle-dev", "libc6-dev", "libcli11-dev"]
        notices = self.assert_has_texts("client", *linked)
        for name in ("Apache-2.0", "LGPL-2.1"):
            self.assertTrue(Path("/usr/share/common-licenses", name).read_bytes() in notices, name)
        sources = re.findall(r"(?m)^={80}\n([^=\s]+)=", notices.decode())
        self.assertTrue([source for source in sources if source.startswith("gcc-")], sources)
        self.assertNotIn("libpqxx", sources)

    def test_the_servers_cover_their_own_libraries(self):
        self.assert_has_texts("server", "libpqxx-dev", "libgumbo-dev", "libprotobuf-dev")

    def test_a_library_without_a_text_is_not_packed(self):
        build, library = scratch(), scratch() / "libhomemade.a"
        (build / "bin").symlink_to(BUILD / "bin")
        library.touch()
        notices = run(SOURCE / "packaging/gather-notices", library, "/usr/include/zlib.h").stdout
        (build / "third-party-notices-client.txt").write_text(notices)
        for maker in ("make-deb", "make-tarball", "make-wheel"):
            error = run(SOURCE / "packaging" / maker, build, scratch(), code=4).stderr
            self.assertIn(f"licence text for {library}\n", error)
            self.assertNotIn("zlib", error)


if __name__ == "__main__":
    unittest.main()
