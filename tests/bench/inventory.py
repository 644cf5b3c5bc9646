"""`gate --fleet` on what kubectl prints for a large cluster."""

import json
import os
import random

from measure import GPUCOMPAT, Command, at_most, take_turns

NODES = 5000
LIMIT_BYTES = 256 << 20
KINDS = [
    ("g4dn.12xlarge", "Tesla-T4", 7, 5, 4),
    ("p3.8xlarge", "Tesla-V100-SXM2-16GB", 7, 0, 4),
    ("g5.12xlarge", "NVIDIA-A10G", 8, 6, 4),
    ("g6.xlarge", "NVIDIA-L4", 8, 9, 1),
    ("p4d.24xlarge", "NVIDIA-A100-SXM4-40GB", 8, 0, 8),
    ("p5.48xlarge", "NVIDIA-H100-80GB-HBM3", 9, 0, 8),
]
DRIVERS = ["535.183.01", "550.144.03", "570.172.08", "580.105.08"]


def node(rng, number):
    """With Node Feature Discovery's labels, and the 50 images that a kubelet lists."""
    name = f"ip-10-{number // 250}-{number % 250}-7.ec2.internal"
    instance, product, major, minor, count = rng.choice(KINDS)
    features = [f"cpu-cpuid.FLAG{i}" for i in range(60)]
    labels = {f"feature.node.kubernetes.io/{feature}": "true" for feature in features} | {
        "eks.amazonaws.com/nodegroup": f"{instance.split('.')[0]}-{rng.choice('ab')}",
        "kubernetes.io/arch": "amd64",
        "kubernetes.io/hostname": name,
        "node.kubernetes.io/instance-type": instance,
        "nvidia.com/cuda.driver-version.full": rng.choice(DRIVERS),
        "nvidia.com/gpu.compute.major": str(major),
        "nvidia.com/gpu.compute.minor": str(minor),
        "nvidia.com/gpu.count": str(count),
        "nvidia.com/gpu.product": product,
    }
    annotations = {
        "csi.volume.kubernetes.io/nodeid": json.dumps({"ebs.csi.aws.com": f"i-{number:017x}"}),
        "nfd.node.kubernetes.io/feature-labels": ",".join(features),
    }
    resources = {"cpu": "48", "memory": "195000000Ki", "nvidia.com/gpu": str(count), "pods": "110"}
    images = [
        {
            "names": [f"example.org/app-{i}@sha256:{rng.getrandbits(256):064x}", f"app-{i}:1.{i}"],
            "sizeBytes": rng.randrange(1 << 33),
        }
        for i in range(50)
    ]
    conditions = [
        {"lastHeartbeatTime": "2026-01-01T00:00:00Z", "status": "False", "type": kind}
        for kind in ("MemoryPressure", "DiskPressure", "PIDPressure", "Ready")
    ]
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"annotations": annotations, "labels": labels, "name": name},
        "spec": {"taints": [{"effect": "NoSchedule", "key": "nvidia.com/gpu"}]},
        "status": {
            "allocatable": resources,
            "capacity": resources,
            "conditions": conditions,
            "images": images,
            "nodeInfo": {"architecture": "amd64", "osImage": "Amazon Linux 2023"},
        },
    }


def inventory(scratch):
    rng = random.Random(1)
    nodes, project = scratch / "nodes.json", scratch / "requirements.txt"
    items = [node(rng, number) for number in range(NODES)]
    nodes.write_text(json.dumps({"apiVersion": "v1", "items": items, "kind": "List"}, indent=4))
    project.write_text("torch==2.11.0\n")
    words = [GPUCOMPAT, "gate", str(project), "--fleet", str(nodes)]
    jq = Command(["jq", ".items | length", str(nodes)])
    ours, base = take_turns([Command(words, (1,)), jq], 5)
    work = f"gate, {NODES:,} Kubernetes nodes in {nodes.stat().st_size / 1e6:.0f} MB"
    yield at_most(2, work, "jq '.items | length'", ours, base, "ms")
    os.truncate(nodes, LIMIT_BYTES + 1)
    (refusal,) = take_turns([Command(words, (2,))], 5)
    yield at_most(
        0.1, "gate, refusing an inventory past the limit", "the same", refusal, base, "ms"
    )
