"""What kubectl, scontrol, nvidia-smi and the DCGM exporter print."""

import os
import unittest

from capped import MIB, USAGE, CappedTest

ROW = "Tesla T4, 535.104.05\n"


class Inventories(CappedTest):
    def test_size(self):
        self.write({"large.json": "{"})
        os.truncate(self.folder / "large.json", 256 * MIB + 1)
        self.expect(["fleet", "--from", "large.json"], USAGE, "limit of 256 MiB")

    def test_what_is_small_and_grows(self):
        for name, (text, words) in {
            "range": (f"n[1-999999999]: {ROW}", "limit of 100000 hosts"),
            "ranges": (f"n{'[0-9]' * 9}: {ROW}", "limit of 100000 hosts"),
            "rows": (f"n[1-99999]: {ROW}" * 1000, "limit of 1000000 GPUs"),
            "nodes": ("".join(f"NodeName=n{i}\n" for i in range(100_001)), "limit of 100000 hosts"),
            "pools": (
                "".join(f"NodeName=n{i} Gres=gpu:1 Partitions=p{i}\n" for i in range(10_001)),
                "kinds of host: the limit is 10000",
            ),
            "name": (f"NodeName={'n' * 254}\n", "limit of 253 bytes"),
            "lines": (ROW + "\n" * 2_000_001, "limit of 2000000 lines"),
            "depth": ('{"items": ' + "[" * MIB, "nested too deeply"),
            "depth in YAML": ("kind: List\nitems: " + "[" * MIB, "nested too deeply"),
            "record": ('{"a": [' + "1," * MIB + "1]}", "limit of 200000 values"),
            "values": ('{"images": [' + "1," * (20 * MIB) + "1]}", "limit of 20000000 values"),
            "value": ('{"a": "' + "a" * (17 * MIB) + '"}', "over 16 MiB"),
            "aliases": ("kind: List\nitems: [&a {kind: Node}, *a]\n", "aliases"),
        }.items():
            with self.subTest(name):
                self.write({"inventory": text})
                self.expect(["fleet", "--from", "inventory"], USAGE, words)

    def test_the_most_hosts_are_gated(self):
        self.write({"hosts": f"n[1-100000]: {ROW}" * 8, "requirements.txt": "torch==2.5.1\n"})
        self.expect(["gate", "requirements.txt", "--fleet", "hosts"], 0, "100000")


if __name__ == "__main__":
    unittest.main()
