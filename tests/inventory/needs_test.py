"""`needs` against `check` and `gate`, and the other questions that take a fleet."""

import json
import random
import re
import unittest

import yaml
from inventory_test import SAMPLES, driver, gpus, listing, node, run

STACKS = 500
BOARDS = {
    "Tesla-P100-PCIE-16GB": "6.0",
    "Tesla-V100-SXM2-16GB": "7.0",
    "Tesla-T4": "7.5",
    "NVIDIA-A100-SXM4-80GB": "8.0",
    "NVIDIA-GeForce-RTX-3090": "8.6",
    "NVIDIA-GeForce-RTX-4090-SHARED": "8.9",
    "NVIDIA-H100-80GB-HBM3": "9.0",
    "NVIDIA-B200": "10.0",
    "NVIDIA-GeForce-RTX-5090": "12.0",
}
DRIVERS = "450.51.06 470.256.02 525.60.11 525.60.13 535.183.01 550.144.03 570.133.20 580.95.05"
SLURM = "".join(
    f"NodeName={name} Arch=x86_64\n   Gres=gpu:{gpu}:4\n   Partitions=gpu\n\n"
    for name, gpu in [("n1", "v100"), ("n2", "a100"), ("n3;x", "p100")]
)


def ask(*words, text=""):
    return json.loads(run(text, *words, "--format", "json")[1])


def works(*terms):
    return run("", "check", *terms)[0] == 0


def numbers(version):
    return [int(part) for part in version.split(".")]


def labelled(product, version):
    labels = {"nvidia.com/gpu.product": product, "kubernetes.io/arch": "amd64", **driver(version)}
    for key, parts, text in [
        ("cuda.driver-version", ("major", "minor", "revision"), version),
        ("gpu.compute", ("major", "minor"), BOARDS[product]),
    ]:
        labels |= {f"nvidia.com/{key}.{p}": v for p, v in zip(parts, text.split("."), strict=True)}
    return node(f"{product}-{version}".lower(), labels | {"nvidia.com/gpu.count": "1"}, gpus(1))


def selects(affinity, labels):
    """As the scheduler reads node selector terms."""

    def holds(key, operator, values):
        if operator in ("In", "NotIn"):
            return (labels.get(key) in values) == (operator == "In")
        sign = 1 if operator == "Gt" else -1
        return key in labels and sign * (int(labels[key]) - int(values[0])) > 0

    required = affinity["affinity"]["nodeAffinity"][
        "requiredDuringSchedulingIgnoredDuringExecution"
    ]
    terms = required["nodeSelectorTerms"]
    return any(all(holds(**one) for one in term["matchExpressions"]) for term in terms)


def seeded_stacks():
    """Distinct stacks that work on some host, each with its needs."""
    names = "torch tensorflow jax vllm torchvision xformers cupy-cuda12x onnxruntime-gpu"
    packages = []
    for name in names.split():
        solutions = ask("solve", name, "--limit", "1000")["solutions"]
        packages += sorted({one["stack"][0] for one in solutions})
    images = [f"image=nvidia/cuda:{v}-runtime-ubuntu22.04" for v in ("11.8.0", "12.4.1", "13.0.1")]
    stacks = [[one, *other] for one in packages for other in [[], *([i] for i in images)]]
    random.Random(16).shuffle(stacks)
    for stack in stacks:
        needs = ask("needs", *stack)
        if needs["verdict"] in ("VERDICT_COMPATIBLE", "VERDICT_CONDITIONAL"):
            yield stack, needs


class Needs(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.stacks = [pair for pair, _ in zip(seeded_stacks(), range(STACKS), strict=False)]

    def test_check_agrees_on_both_sides_of_each_bound(self):
        self.assertEqual(len(self.stacks), STACKS)
        known = [one["stack"][0] for one in ask("solve", "driver", "--limit", "1000")["solutions"]]
        known = sorted((term.partition("=")[2] for term in known), key=numbers)
        for stack, needs in self.stacks:
            with self.subTest(stack):
                floor = needs["driver"]
                self.assertTrue(works(*stack, f"driver={floor}"))
                for below in [one for one in known if numbers(one) < numbers(floor)][-1:]:
                    self.assertFalse(works(*stack, f"driver={below}"), below)
                served = needs["compute_capabilities"]
                for capability in {served[0], served[-1]}:
                    # An image runs on R470, Kepler's last branch, only on a data-centre board.
                    gpu = "K80" if capability == "3.7" else capability
                    self.assertTrue(works(*stack, f"gpu={gpu}"), capability)
                for capability in set(BOARDS.values()) - set(served):
                    self.assertFalse(works(*stack, f"gpu={capability}"), capability)
                if needs["glibc"]:
                    major, minor = numbers(needs["glibc"])
                    self.assertTrue(works(*stack, f"glibc={major}.{minor}"))
                    self.assertFalse(works(*stack, f"glibc={major}.{minor - 1}"))

    def test_the_full_driver_is_the_first_without_a_limit(self):
        needs = ask("needs", "torch=2.8.0")
        self.assertEqual((needs["driver"], needs["driver_full"]), ("525.60.13", "570.26"))
        verdicts = [ask("check", "torch=2.8.0", f"driver={one}") for one in ("565.57.01", "570.26")]
        self.assertEqual(
            [one["verdict"] for one in verdicts], ["VERDICT_CONDITIONAL", "VERDICT_COMPATIBLE"]
        )

    def test_software_whose_gpus_are_not_known_is_unknown(self):
        self.assertEqual(ask("needs", "tensorflow-gpu=1.1.0")["verdict"], "VERDICT_UNKNOWN")

    def test_each_bound_names_what_sets_it(self):
        bounds = {one["name"]: one for one in ask("needs", "vllm=0.11.0")["bounds"]}
        self.assertEqual(bounds["oldest_gpu"]["value"], "7.0")
        self.assertIn(bounds["driver"]["package"], ("torch", "vllm"))
        image = "image=nvidia/cuda:12.4.1-runtime-ubuntu22.04"
        for bound in ask("needs", image, "torch=2.5.1")["bounds"]:
            if bound["name"].startswith("driver"):
                self.assertRegex(bound["reason"], "driver")

    def test_a_driver_bound_is_not_explained_by_a_limit_of_the_oldest_gpu(self):
        reasons = {b["name"]: b["reason"] for b in ask("needs", "vllm=0.11.0")["bounds"]}
        self.assertIn("minor-version compatibility", reasons["driver_full"])

    def test_the_affinity_selects_the_nodes_that_gate_passes(self):
        nodes = [
            labelled(product, version)
            for product in BOARDS
            for version in DRIVERS.split()
            if works(f"gpu={product}", f"driver={version}")
        ]
        for name, file in SAMPLES.items():
            for one in json.loads(file.read_text())["items"] if name.startswith("k8s") else []:
                labels = one["metadata"].get("labels", {})
                if "nvidia.com/cuda.driver-version.major" in labels:
                    nodes.append(one)
        for stack, _ in self.stacks:
            with self.subTest(stack):
                affinity = yaml.load(
                    run("", "needs", *stack, "--format", "kubernetes")[1], yaml.CSafeLoader
                )
                rows = ask("check", *stack, "--fleet", "-", text=listing(*nodes))["rows"]
                passing = {
                    name
                    for row in rows
                    for name in row["host_names"]
                    if re.search("_(COMPATIBLE|CONDITIONAL)", row["verdict"])
                }
                about = [one["metadata"] for one in nodes]
                selected = {one["name"] for one in about if selects(affinity, one["labels"])}
                self.assertEqual(selected, passing)


class Fleets(unittest.TestCase):
    def test_slurm_gets_the_nodes_to_exclude_as_one_word(self):
        question = ("needs", "torch=2.11.0", "driver=580.95.05", "--fleet", "-")
        self.assertEqual(run(SLURM, *question, "--format", "slurm"), (0, "--exclude='n1,n3;x'\n"))
        self.assertRegex(run(SLURM, *question)[1], r"use +n2\n")

    def test_nodes_without_a_stated_driver_are_not_passed(self):
        question = ("needs", "torch=2.11.0", "--fleet", "-")
        self.assertEqual(run(SLURM, *question, "--format", "slurm"), (3, "--exclude='n1,n3;x'\n"))
        code, text = run(SLURM, *question)
        self.assertEqual(code, 3)
        self.assertRegex(text, r"driver not stated +n2\n")

    def solve(self, *hosts):
        nodes = listing(*(labelled(*host) for host in hosts))
        return ask("solve", "torch", "--fleet", "-", text=nodes)["solutions"]

    def test_solve_finds_one_build_for_all_hosts(self):
        hosts = [("Tesla-V100-SXM2-16GB", "535.183.01"), ("NVIDIA-B200", "580.95.05")]
        [solution] = self.solve(*hosts)
        for gpu, version in hosts:
            self.assertTrue(works(*solution["stack"], f"gpu={gpu}", f"driver={version}"))

    def test_the_command_installs_the_variant_of_what_a_solution_brings(self):
        first = ask("solve", "vllm", "vllm=0.24.0", "gpu=L4", "driver=535.104.05")["solutions"][0]
        self.assertIn("torch==2.11.0+cu129", first["commands"][0])

    def test_or_the_fewest_that_cover_them(self):
        solutions = self.solve(
            ("Tesla-P100-PCIE-16GB", "470.256.02"),
            ("Tesla-T4", "535.183.01"),
            ("NVIDIA-GeForce-RTX-5090", "580.95.05"),
        )
        self.assertCountEqual([len(one["hosts"]) for one in solutions], [1, 2])


class Platforms(unittest.TestCase):
    def test_sagemakers_default_fails_and_the_fix_names_its_setting(self):
        reply = ask("check", "torch=2.5.1", "platform=sagemaker", "instance=ml.g4dn.xlarge")
        self.assertEqual(reply["cause"], "driver-too-old")
        self.assertIn("InferenceAmiVersion", json.dumps(reply["fixes"]))

    def test_a_hosts_own_driver_outranks_the_default(self):
        terms = ("torch=2.5.1", "platform=sagemaker", "instance=ml.g4dn.xlarge")
        self.assertTrue(works(*terms, "driver=550.144.03"))

    def test_an_upgrade_drops_gpus(self):
        nodes = listing(*(labelled(gpu, "535.183.01") for gpu in list(BOARDS)[1:3]))
        question = ("check", "torch=2.6.0", "--fleet", "-")
        self.assertEqual(run(nodes, *question)[0], 0)
        rows = ask(*question, "platform=gpu-operator:26.7", text=nodes)["rows"]
        self.assertEqual(["V100" in row["gpu"] for row in rows if row["cause"]], [True])

    def test_no_other_gpu_is_offered_for_a_jetson(self):
        answer = ask("check", "torch=2.8.0", "platform=jetpack:6.2", "gpu=Jetson AGX Orin")
        self.assertEqual(answer["cause"], "cpu-only-build")
        self.assertNotIn("FIX_KIND_HARDWARE", [fix["kind"] for fix in answer["fixes"]])

    def test_an_unknown_release_is_not_passed(self):
        self.assertEqual(run("", "check", "torch=2.6.0", "platform=gpu-operator:99.1")[0], 3)


if __name__ == "__main__":
    unittest.main()
