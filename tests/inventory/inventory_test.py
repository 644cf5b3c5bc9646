"""Inventories as they are printed, through `gpucompat fleet --from` and `gate --fleet`."""

import json
import os
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

import yaml

PROGRAM = Path(os.environ["GPUCOMPAT_BUILD"], "bin/gpucompat")
SAMPLES = {
    folder.name: next(file for file in folder.iterdir() if file.name != "expected.json")
    for folder in (Path(__file__).parent / "samples").iterdir()
    if folder.is_dir()
}
RULE = "-" * 15
T4 = {"nvidia.com/gpu.product": "Tesla-T4", "nvidia.com/gpu.count": "1"}


def run(text, *words):
    data = text if isinstance(text, bytes | str) else json.dumps(text, indent=1)
    done = subprocess.run(
        [PROGRAM, *words],
        input=data if isinstance(data, bytes) else data.encode(),
        capture_output=True,
        env={},
    )
    return done.returncode, (done.stdout or done.stderr).decode()


def read(text, *words):
    code, output = run(text, "fleet", "--from", "-", "--format", "json", *words)
    assert code in (0, 3), output
    return json.loads(output)


def hosts(text, fields="name gpu count driver"):
    return [tuple(host[field] for field in fields.split()) for host in read(text)["hosts"]]


def node(name, labels, capacity=None, annotations=None, **system):
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": labels, "annotations": annotations or {}},
        "status": {"capacity": capacity or {}, "nodeInfo": {"architecture": "amd64", **system}},
    }


def listing(*items):
    return {"apiVersion": "v1", "items": items, "kind": "List"}


def driver(version):
    return {"nvidia.com/cuda.driver-version.full": version}


def gpus(count):
    return {"nvidia.com/gpu": str(count)}


class Samples(unittest.TestCase):
    def test_each_is_read_as_expected(self):
        def comparable(host):
            model = re.sub("^(NVIDIA|Tesla) ", "", host["gpu"] or "")
            stated = (host["count"] or 0, host["driver"] or "", host["arch"] or "")
            return host["name"], model, *stated

        self.assertEqual(len(SAMPLES), 8)
        for name, file in SAMPLES.items():
            with self.subTest(name):
                expected = json.loads(file.with_name("expected.json").read_text())["hosts"]
                found = read(file.read_text())["hosts"]
                self.assertCountEqual(map(comparable, found), map(comparable, expected))

    def test_however_it_was_saved(self):
        for name, file in SAMPLES.items():
            text = file.read_text()
            forms = {
                "BOM and CRLF": text.replace("\n", "\r\n").encode("utf-8-sig"),
                "UTF-16": text.encode("utf-16"),
                "after a prompt": "[kim@head ~]$ ./list-hosts\n" + text,
                "in a fence": f"```\n{text}\n```\n",
            }
            if name.startswith("k8s"):
                document = json.loads(text)
                forms["YAML"] = yaml.safe_dump(document)
                forms["YAML documents"] = yaml.safe_dump_all(document["items"])
                forms["numbers with a point"] = re.sub(r'(": \d+),', r"\1.0,", text)
                forms["jq .items"] = document["items"]
                forms["jq -c .items[]"] = "\n".join(map(json.dumps, document["items"]))
            for form, data in forms.items():
                with self.subTest(name, form=form):
                    self.assertEqual(read(data), read(text))

    def test_a_saved_fleet_is_gated_alike_and_keeps_the_names(self):
        for name, file in SAMPLES.items():
            with self.subTest(name):
                text = file.read_text()
                saved = run(text, "fleet", "--from", "-", "--save", "-")[1]
                self.assertEqual(run(saved, "fleet", "--from", "-", "--save", "-")[1], saved)
                self.assertEqual(set(hosts(saved, "name driver")), set(hosts(text, "name driver")))
                self.assertEqual(rows("torch==2.5.1", saved), rows("torch==2.5.1", text))


class Kubernetes(unittest.TestCase):
    def test_labels(self):
        old = {"nvidia.com/cuda.driver.major": "570", "nvidia.com/cuda.driver.minor": "144"}
        gke, kind = "cloud.google.com/gke-", "node.kubernetes.io/instance-type"
        l4 = {gke + "accelerator": "nvidia-l4"}
        shared = {gke + "gpu-sharing-strategy": "mps", gke + "max-shared-clients-per-gpu": "4"}
        sliced = {gke + "accelerator": "nvidia-tesla-a100", gke + "gpu-partition-size": "1g.5gb"}
        unknown = [("", 0, "")]
        for why, labels, capacity, expected in (
            ("no rev", T4 | old | {"nvidia.com/cuda.driver.rev": ""}, 1, [("T4", 1, "570.144")]),
            (
                "a rev",
                T4 | old | {"nvidia.com/cuda.driver.rev": "03"},
                1,
                [("T4", 1, "570.144.03")],
            ),
            ("replicas", T4 | {"nvidia.com/gpu.product": "Tesla-T4-SHARED"}, 8, [("T4", 1, "")]),
            ("a second model", T4, 3, [("T4", 1, ""), ("", 2, "")]),
            ("GKE", l4, 2, [("L4", 2, "")]),
            ("GKE's sharing", l4 | shared, 8, [("L4", 2, "")]),
            ("GKE's slices", sliced, 7, [("A100", 0, "")]),
            ("GKE's names", {gke + "accelerator": "nvidia-h100-mega-80gb"}, 8, [("H100", 8, "")]),
            ("AKS", {kind: "Standard_NC48ads_A100_v4"}, None, [("A100", 2, "")]),
            ("only a capacity", {}, 4, [("", 4, "")]),
            (
                "only a PCI id",
                {"feature.node.kubernetes.io/pci-10de.present": "true"},
                None,
                unknown,
            ),
            ("a new instance type", {kind: "p9x.48xlarge"}, None, unknown),
            ("AMD", {kind: "g4ad.xlarge"}, None, []),
            ("no GPU", {kind: "m6i.large"}, None, []),
        ):
            with self.subTest(why):
                one = node("n", labels, gpus(capacity) if capacity else {})
                found = hosts(listing(one), "gpu count driver")
                models = [(re.sub(r"NVIDIA | \d+GB.*", "", gpu), *rest) for gpu, *rest in found]
                self.assertEqual(models, expected)

    def test_gke_states_its_driver_in_an_annotation(self):
        labels = {"cloud.google.com/gke-accelerator": "nvidia-l4"}
        stated = {"cloud.google.com/cuda.driver-version.full": "580.126.20"}
        self.assertEqual(
            hosts(node("n", labels, gpus(1), stated)), [("n", "NVIDIA L4", 1, "580.126.20")]
        )

    def test_only_a_node_image_that_the_matrix_knows_is_a_platform(self):
        aks, gke = (
            "kubernetes.azure.com/node-image-version",
            "cloud.google.com/gke-gpu-driver-version",
        )
        bottlerocket = "Bottlerocket OS 1.57.0 (aws-k8s-1.33%s)"
        for labels, system, expected in (
            ({aks: "AKSUbuntu-2204gen2containerd-202502.26.0"}, {}, "aks:202502.26.0"),
            ({aks: "AKSUbuntu-2204gen2containerd-209901.01.0"}, {}, ""),
            ({aks: "AKSAzureLinux-V3gen2-202502.26.0"}, {}, ""),
            ({gke: "default"}, {"kubeletVersion": "v1.31.5-gke.100"}, "gke:1.31"),
            ({gke: "latest"}, {"kubeletVersion": "v1.31.5-gke.100"}, ""),
            ({}, {"osImage": bottlerocket % "-nvidia"}, "bottlerocket:1.57.0"),
            ({}, {"osImage": bottlerocket % ""}, ""),
        ):
            with self.subTest(labels=labels, system=system):
                self.assertEqual(hosts(node("n", T4 | labels, **system), "platform"), [(expected,)])

    def test_slices_of_v1beta1_join_their_nodes(self):
        def device(uuid, model):
            stated = {"uuid": uuid, "productName": model, "type": "gpu"}
            attributes = {key: {"string": value} for key, value in stated.items()}
            return {
                "basic": {"attributes": attributes | {"driverVersion": {"version": "570.144.0"}}}
            }

        devices = [device("GPU-1", "NVIDIA L4"), device("GPU-2", "Tesla T4")]
        spec = {"driver": "gpu.nvidia.com", "nodeName": "n", "pool": {"name": "n", "generation": 1}}
        both = listing(
            node("n", T4 | {"karpenter.sh/nodepool": "lab"}),
            {"kind": "ResourceSlice", "spec": spec | {"devices": devices}},
        )
        self.assertEqual(
            hosts(both, "gpu driver arch pools"),
            [(model, "570.144", "x86_64", ["lab"]) for model in ("NVIDIA L4", "Tesla T4")],
        )


class Slurm(unittest.TestCase):
    def test_text_one_line_and_json_agree(self):
        text = SAMPLES["slurm-scontrol-text"].read_text()
        nodes = []
        for record in text.strip().split("\n\n"):
            fields = dict(re.findall(r"(\w+)=(\S*)", record.replace("(null)", "")))
            nodes.append(
                {
                    "architecture": fields.get("Arch", ""),
                    "boot_time": {"set": True, "number": 1},
                    "gres": fields["Gres"],
                    "name": fields["NodeName"],
                    "partitions": fields["Partitions"].split(","),
                }
            )
        self.assertEqual(read(text.replace("\n   ", " ").replace("\n\n", "\n")), read(text))
        self.assertEqual(read({"nodes": nodes, "errors": [], "meta": {}}), read(text))

    def test_gres(self):
        for fields, expected in (
            ("Gres=gpu:a40:2(S:0,2),mps:200", [("NVIDIA A40", 2)]),
            ("Gres=gpu:a40:no_consume:2", [("NVIDIA A40", 2)]),
            ("Gres=gpu:a40:2(S:0),gpu:a40:2(S:1)", [("NVIDIA A40", 4)]),
            ("Gres=gpu:ampere_a100_large:2", [("NVIDIA A100", 2)]),
            ("Gres=gpu:mi250x:8", []),
            ("Gres=gpu:0", []),
            ("Gres=gpu:1g.5gb:7", [("", 0)]),
            ("Gres=gpu:tesla:2", [("", 2)]),
            ("Gres=gpu:z9000:2", [("z9000", 2)]),
            ("AvailableFeatures=ib,v100 Gres=gpu:2", [("NVIDIA V100", 2)]),
            ("AvailableFeatures=a2,m620,8.6 Gres=gpu:2", [("", 2)]),
            ("AvailableFeatures=v100,a100 Gres=gpu:2", [("", 2)]),
            ("Gres=(null) Reason=was Gres=gpu:a40:1", []),
            ("Arch=x86_64", [("", 0)]),
        ):
            with self.subTest(fields):
                self.assertEqual(hosts(f"NodeName=n {fields}\n", "gpu count"), expected)

    def test_a_node_is_in_each_of_its_partitions(self):
        text = "NodeName=a Gres=gpu:t4:1 Partitions=long,short\n"
        text += "NodeName=b Gres=gpu:t4:1 Partitions=short\n"
        saved = yaml.safe_load(run(text, "fleet", "--from", "-", "--save", "-")[1])["pools"]
        self.assertEqual([saved["long"][0]["names"], saved["short"][0]["names"]], ["a", ["a", "b"]])
        self.assertEqual([host["name"] for host in read(text, "--pool", "long")["hosts"]], ["a"])


class HostOutput(unittest.TestCase):
    def test_nvidia_smi(self):
        row, t4 = "Tesla T4, 535.104.05", ("Tesla T4", 1, "535.104.05")
        lost = "Unable to determine the device handle for GPU1: 0000:3B:00.0: Unknown Error"
        gap = ("", 0, "")
        for text, expected in (
            (f"name, driver_version\n{row}\n{row}\n", [("", "Tesla T4", 2, "535.104.05")]),
            ("0, P8, 535.104.05, Tesla T4, 15360 MiB\n", [("", *t4)]),
            (f"WARNING: infoROM is corrupted at gpu 0000:3B:00.0\n{row}\n", [("", *t4)]),
            ("NVIDIA H100 PCIe, 450.00, 312.55\n", [("", "NVIDIA H100 PCIe", 1, "")]),
            ("name, driver_version\nZ9, 551.23\n", [("", "Z9", 1, "551.23")]),
            ("Name;Driver Version\nTesla T4;535.104.05\n", [("", *t4)]),
            ("name, driver_version\n", [("", *gap)]),
            ("No devices were found\n", [("", *gap)]),
            (f"a: {row}\na: {lost}\n", [("a", *t4), ("a", "", 0, "535.104.05")]),
            (f"a: {row}\npdsh@head: b: command timeout\n", [("a", *t4), ("b", *gap)]),
            (f"a: {row}\nb: bash: nvidia-smi: command not found\n", [("a", *t4), ("b", *gap)]),
            (f"n[8-10/2]:  {row}\n", [("n8", *t4), ("n10", *t4)]),
            (f"a: Warning: Permanently added 'a'\n{RULE}\na\n{RULE}\n{row}\n", [("a", *t4)]),
            ("clush: n[1-2] (2): exited with exit code 255\n", [("n1", *gap), ("n2", *gap)]),
        ):
            with self.subTest(text):
                self.assertEqual(hosts(text), expected)

    def test_an_exporter_that_did_not_answer_stays(self):
        text = SAMPLES["dcgm-scrape"].read_text()
        text += "curl: (7) Failed to connect to worker-3 port 9400: Connection refused\n"
        self.assertIn(("worker-3", "", 0, ""), hosts(text))

    def test_a_label_may_hold_quotes_and_braces(self):
        line = r'DCGM_FI_DEV_XID{pod="a\"}\\",UUID="GPU-1",modelName="Tesla T4",hostname="b"} 1'
        self.assertEqual(hosts(line), [("b", "Tesla T4", 1, "")])

    def test_series_from_both_sides_of_an_upgrade_both_count(self):
        line = 'DCGM_FI_DEV_GPU_TEMP{UUID="GPU-1",modelName="Tesla T4",Hostname="a",%s="%s"} 1\n'
        versions = ["470.82.01", "580.95.05"]
        text = "".join(line % ("DCGM_FI_DRIVER_VERSION", version) for version in versions)
        self.assertEqual(hosts(text, "driver"), [(version,) for version in versions])


def gate(requirements, fleet, *words):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "requirements.txt").write_text(requirements + "\n")
        return run(fleet, "gate", folder, "--fleet", "-", *words)


def rows(requirements, fleet, *terms):
    answer = json.loads(gate(requirements, fleet, "--format", "json", *terms)[1])
    return sorted(
        (row["pool"], row["hosts"], row["verdict"].removeprefix("VERDICT_").lower())
        for row in answer["rows"]
    )


class Gate(unittest.TestCase):
    def code(self, fleet, *terms):
        return gate("torch==2.11.0", fleet, *terms)[0]  # CUDA 13, so R580 and Turing.

    def test_a_host_passes_only_if_each_of_its_gpus_does(self):
        good = "a: Tesla T4, 580.95.05\n"
        self.assertEqual(self.code(good), 0)
        self.assertEqual(self.code(good + "a: Tesla V100-PCIE-32GB, 580.95.05\n"), 1)
        self.assertEqual(self.code(good + "a: [Unknown Error], [Unknown Error]\n"), 3)
        self.assertEqual(self.code(good + "b: No devices were found\n"), 3)
        self.assertEqual(rows("torch==2.11.0", good + "a: NVIDIA L4, 580.95.05\n")[0][1], 1)

    def test_a_model_that_is_not_known_is_judged_by_its_capability(self):
        header = "name, driver_version, compute_cap\n"
        self.assertEqual(self.code(header + "NVIDIA Z9, 580.95.05, 8.0\n"), 0)
        self.assertEqual(self.code(header + "NVIDIA Z9, 580.95.05, 7.0\n"), 1)

    def test_a_cluster_without_gpus_passes_nothing(self):
        self.assertEqual(self.code(listing(node("n", {}))), 3)

    def test_platforms(self):
        image = {"kubernetes.azure.com/node-image-version": "AKSUbuntu-2204gen2-202502.26.0"}
        old, new = (node("n", T4 | driver(version)) for version in ("550.144.03", "580.95.05"))
        for why, fleet, terms, code in (
            ("no driver", node("n", T4), [], 3),
            ("a bare platform stands in", node("n", T4), ["platform=gpu-operator"], 0),
            ("but replaces no driver", old, ["platform=gpu-operator"], 1),
            ("a release previews an upgrade", old, ["platform=gpu-operator:25.10.0"], 0),
            ("or a downgrade", new, ["platform=gpu-operator:24.9.2"], 1),
            ("the node's image", node("n", T4 | image), [], 1),
            ("which its bare name keeps", node("n", T4 | image), ["platform=aks"], 1),
            ("and its own report outranks", node("n", T4 | image | driver("580.95.05")), [], 0),
            (
                "a fleet file's",
                "version: 1\npools: {a: {gpu: T4, platform: 'aks:202502.26.0'}}",
                [],
                1,
            ),
        ):
            with self.subTest(why):
                self.assertEqual(self.code(fleet, *terms), code)

    def test_the_size_of_an_aks_node_picks_its_driver(self):
        image = {"kubernetes.azure.com/node-image-version": "AKSUbuntu-2204gen2-202608.20.0"}
        for size, code in ("Standard_NV36ads_A10_v5", 1), ("Standard_NC24ads_A100_v4", 0):
            labels = {"node.kubernetes.io/instance-type": size}
            self.assertEqual(self.code(node("n", labels | image)), code, size)
            self.assertEqual(self.code(node("n", labels), "platform=aks"), code, size)

    def test_a_release_is_not_taken_for_its_newest_variant(self):
        # In 1.47.0 only the variant for Kubernetes 1.34 has R580.
        image = "Bottlerocket OS 1.47.0 (aws-k8s-1.32-nvidia)"
        self.assertNotEqual(self.code(node("n", T4, osImage=image)), 0)

    def test_names_stay_text(self):
        name = "a\x1b[31m'\n<b>\u202e"
        labels = T4 | driver("470.82.01") | {"karpenter.sh/nodepool": name}
        fleet = node(name, labels | {"nvidia.com/gpu.product": name})
        saved = run(fleet, "fleet", "--from", "-", "--save", "-")[1]
        self.assertEqual(hosts(saved, "name gpu pools"), hosts(fleet, "name gpu pools"))
        for output in saved, run(fleet, "fleet", "--from", "-")[1], gate("torch==2.5.1", fleet)[1]:
            self.assertIn("[31m", output)
            self.assertNotRegex(output, "[\x1b\u202e]|\n<b>")


class BadInput(unittest.TestCase):
    def test_the_cause_is_named(self):
        nodes = SAMPLES["k8s-eks-labels"].read_text()
        for text, words in (
            ("", "standard input: it is empty"),
            ("NAME STATUS ROLES AGE VERSION\n", "`kubectl get nodes -o json`"),
            (nodes[:3000], "JSON is cut short"),
            ('{\n"items": [\n}\n', "not valid JSON in line 3"),
            ("apiVersion: v1\nitems: [\n", "not valid YAML in line 3"),
            (listing({"kind": "Pod"}), 'it holds a "Pod"'),
            (listing() | {"metadata": {"continue": "x"}}, "only one page"),
            ({"status": "error", "error": "parse error"}, 'the query failed: "parse error"'),
            ("NodeName=gpu[1-4] Gres=gpu:4\n", "Slurm's configuration"),
            ('DCGM_FI_DEV_GPU_TEMP{gpu="0",UUID="GP', "line 1: a sample's labels are cut short"),
            ("n[9-1]: Tesla T4, 535.104.05\n", "runs backwards"),
            ("version: 1\npools: {a: {names: [x, y], hosts: 1}}", "more `names` than `hosts`"),
        ):
            with self.subTest(words):
                code, output = run(text, "fleet", "--from", "-")
                self.assertEqual(code, 2, output)
                self.assertIn(words, output)


if __name__ == "__main__":
    unittest.main()
