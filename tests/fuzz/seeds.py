"""The fuzzers' first inputs, taken from the other tests' fixtures and from data/."""

import hashlib
import json
import re
from pathlib import Path

import samples
from samples import field

ROOT = Path(__file__).resolve().parents[2]
CPP_STRING = r'R"\((?s:.*?)\)"|(?:"(?:[^"\\\n]|\\.)*"\s*)+'
BESIDE_PYPROJECT = "uv.lock poetry.lock setup.py setup.cfg pixi.toml pixi.lock Pipfile Pipfile.lock"


def read(pattern):
    return [path.read_text() for path in sorted(ROOT.glob(pattern))]


def bundle(members):
    """Several files as one input; see SplitMembers."""
    return b"\n".join(
        f"--- {name} -> {content}".encode()
        if isinstance(content, str)
        else f"--- {name}\n".encode() + content
        for name, content in members.items()
    )


def cpp_value(literal):
    if literal.startswith("R"):
        return literal[3:-2]
    return "".join(re.findall(r'"((?:[^"\\]|\\.)*)"', literal)).replace("\\n", "\n")


def project_files(name_pattern):
    """Each file of that name in the gate's cases, followed by the rest of its case."""
    for case in re.split(r"(?m)^=== ", "".join(read("tests/gate/projects/*.txt"))):
        files = [part.partition("\n") for part in re.split(r"(?m)^--- ", case)[1:]]
        for name, _, content in files:
            if re.search(name_pattern, name):
                yield content, "".join(f"--- {n}\n{c}" for n, _, c in files if n != name)


def with_includes(name_pattern):
    return [content + others for content, others in project_files(name_pattern)]


def alone(name_pattern):
    return [content for content, _ in project_files(name_pattern)]


def pages():
    test = re.sub(r"(?m)^ *// .*", "", read("tests/crawler/extractor_test.cc")[0])
    cases = re.findall(rf'\.extractor = "([\w-]+)"(?s:.*?)\}},\s*(?!\.)({CPP_STRING})', test)
    return [(extractor, cpp_value(body)) for extractor, body in cases]


def fact_tables():
    for path in sorted(ROOT.glob("data/curated/*.tsv")):
        lines = [line for line in path.read_text().splitlines() if not line.startswith("#")]
        yield "\n".join([path.name.split(".")[0], *lines[:3]])


def snapshots():
    """One fact of each kind, in the numbering of facts.proto."""
    proto = read("proto/gpucompat/v1/facts.proto")[0]

    def fields(message):
        body = re.search(rf"(?ms)^message {message} \{{(.*?)^\}}", proto)[1]
        return {name: (kind, int(n)) for kind, name, n in re.findall(r"(\w+) (\w+) = (\d+)", body)}

    facts = {}
    for table in fact_tables():
        kind, heading, *rows = table.split("\n")
        message, number = fields("Fact")[kind]
        cells = dict(zip(heading.split("\t"), rows[0].split("\t"), strict=False))
        facts[kind] = field(
            number,
            b"".join(
                field(n, cells[name])
                for name, (of_type, n) in fields(message).items()
                if of_type == "string" and cells.get(name)
            ),
        )
    numbers = fields("FactSet")
    document = field(numbers["documents"][1], field(fields("Document")["url"][1], "https://a.b/"))
    for fact in facts.values():
        yield field(fields("Snapshot")["contents"][1], document + field(numbers["facts"][1], fact))


def images():
    layer = samples.tar({"usr/lib/a": b"a", "lib": "usr/lib"}, "gz")
    config = json.dumps({"config": {"Env": ["PATH=/bin"], "WorkingDir": "/a"}}).encode()
    manifest = {"config": {"digest": "sha256:c"}, "layers": [{"digest": "sha256:l"}]}
    index = {"manifests": [{"digest": "sha256:m", "platform": {"architecture": "amd64"}}]}
    blobs = {"blobs/sha256/c": config, "blobs/sha256/l": layer}
    saved = [{"Config": "blobs/sha256/c", "Layers": ["blobs/sha256/l"]}]
    yield bundle({"manifest.json": json.dumps(saved).encode()} | blobs)
    yield bundle(
        {"index.json": json.dumps(index).encode(), "blobs/sha256/m": json.dumps(manifest).encode()}
        | blobs
    )


def hosts():
    driver = {
        "proc/driver/nvidia/version": b"NVRM version: NVIDIA Kernel Module  570.86.15  Mon\n",
        "proc/driver/nvidia/gpus/0/information": b"Model: \t Tesla T4\nGPU UUID: \t GPU-0a\n",
        "proc/self/maps": b"",
        "dev/nvidiactl": b"",
    }
    yield bundle(samples.torch_root() | driver)
    site = "env/lib/python3.9/site-packages/"
    yield bundle(
        {
            "env/bin/python": "python3.9",
            "env/bin/python3.9": b"\x7fELF",
            "env/conda-meta/cudnn-8.1.0.77-h0.json": b"{}",
            site + "a.pth": b"../other\nimport a\n",
            site + "tensorflow-2.11.0.dist-info/METADATA": b"Requires-Dist: a; extra == 'b'\n",
            site + "tensorflow/python/platform/build_info.py": b"build_info = {'cuda_version': "
            b"'11.2', 'cudnn_version': '8', 'is_cuda_build': True}\n",
            "cuda/version.txt": b"CUDA Version 11.2.152\n",
            "cuda/lib64/libcudnn.so.8": samples.library("libcudnn.so.8"),
            "etc/ld.so.conf": b"include /etc/ld.so.conf.d/*.conf\n/cuda/lib64\n",
        }
        | driver
    )


def http_requests():
    head = " HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer a\r\nAccept-Encoding: gzip\r\n"
    paths = ["/v1/check?terms=cuda%3D12&verdict_only=1", "/v1/facts?kind=gpu&pageSize=2", "/"]
    paths += ["/v1/solve?names=cuda", "/v1/sources", "/v1/fleet/hosts?pool=a+b", "/healthz"]
    for path in paths:
        yield f"GET {path}{head}If-None-Match: a\r\n\r\n"
    body = json.dumps({"requests": [{"terms": ["gpu=T4"]}]})
    yield f"POST /v1/batch-check{head}Content-Length: {len(body)}\r\n\r\n{body}"
    chunks = "Content-Type: text/plain\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\n\r\n"
    yield f"POST /v1/diagnose{head}{chunks}"


def all_seeds():
    """A list of inputs, as text or bytes, for each target."""
    signatures = read("data/signatures/*.txt")
    logs = [s.replace(" // ", "\n") for s in re.findall(r"(?m)^sample: (.*)", "".join(signatures))]
    rows = read("tests/matrix/stacks.tsv")[0].splitlines()[1:]
    stacks = [row.split("\t")[0].split(";") for row in rows]
    layer = {"a/b": b"b", "a/.wh.b": b"", "c": "../a", "c/.wh..wh..opq": b"", "d" * 120: "/c"}
    sighting = (
        field(1, "tensorflow-dlopen") + field(3, "a") + field(4, field(1, "tried") + field(2, "b"))
    )
    specifiers = read("tests/matrix/specifier_test.cc")[0] + read("tests/matrix/version_test.cc")[0]
    return {
        "conda": with_includes(r"(env|conda).*\.(ya?ml|txt)$"),
        "deployment": alone(r"(compose|cog|serve|job|pod)\.ya?ml|\.def$"),
        "dockerfile": alone("Dockerfile"),
        "dockerignore": alone(r"\.dockerignore"),
        "document": [body for _, body in pages() if not body.startswith("{")],
        "elf": [
            samples.library("a.so", samples.fatbin(86), style, True) for style in ("gnu", "sysv")
        ],
        "extractors": [f"{extractor}\n{body}" for extractor, body in pages()]
        + ['\n{"a": ["https://example.org/redistrib_1.2.3.json"]}'],
        "fact_table": list(fact_tables()),
        "fatbin": [samples.fatbin(70, 86) + bytes(8) + samples.fatbin(86, 120)],
        "fleet": alone(r"fleet.*\.ya?ml"),
        "host": list(hosts()),
        "http": list(http_requests()),
        "image": list(images()),
        "inventory": read("tests/inventory/samples/*/[!e]*")
        + [
            "apiVersion: v1\nitems:\n- kind: Node\n  metadata:\n    name: a\n    labels:\n"
            "      nvidia.com/gpu.product: Tesla-T4\n",
            '{"nodes": [{"name": "a", "gres": "gpu:t4:1", "partitions": ["p"], "features": []}]}',
        ],
        "job_script": with_includes(r"\.(sh|sbatch|slurm)$"),
        "layers": [bundle(layer), samples.tar(layer), samples.tar(layer, "gz")],
        "ld_cache": [samples.ld_cache(["/lib/a.so.1", "/b.so"], old) for old in (False, True)],
        "log": ["\n".join(logs[i : i + 4]) for i in range(0, len(logs), 4)]
        + [logs[0].encode("utf-16"), json.dumps({"log": logs[1] + "\n"}), f"\x1b[31m{logs[2]}\r"],
        "nvidia_smi": [
            "0,GPU-0a\n570.86.15, 00000000:3B:00.0, GPU-0a, 15360, Tesla T4, 7.5\n",
            "MIG-1\nFailed to initialize NVML: Driver/library version mismatch\n",
        ],
        "policy": alone(r"gpucompat\.toml"),
        "probe_results": [
            "protocol\t1\nstep\ta\nfile\t/a\nversion\tcuda 12040\ngpu\t7.5\t15360\t0:3B\tT4\n"
            "compared\t1e-7\t1e-5\ty\nfree\t10\ndetail\ta\ndouble\nend\tdone\n"
        ],
        "python_project": with_includes(r"pyproject\.toml")
        + alone("pylock")
        + [
            f"--- {name}\n{text}" for name in BESIDE_PYPROJECT.split() for text in alone(name + "$")
        ],
        "requests": [b"check\n" + b"".join(field(1, t) for t in stack) for stack in stacks[::12]]
        + [b"diagnose\n" + field(1, logs[0]), b"diagnose\n" + field(3, field(1, sighting))]
        + [b"solve\n" + field(1, "cuda") + field(2, "tensorflow=2.11")]
        + [b"components\n" + field(1, "gpu"), b"facts\n" + field(1, "gpu") + field(3, "name=T4")],
        "requirements": with_includes(r"requirements.*\.txt"),
        "robots": ["/a/b?c\nUser-agent: *\nDisallow: /a*c$\nAllow: /a\nCrawl-delay: 2\n"],
        "signatures": ["\n\n".join(text.split("\n\n")[:12]) for text in signatures],
        "snapshot": list(snapshots()),
        "sources": ["sources:\n" + s for s in read("crawler/sources.yaml")[0].split("\n\n")[1:]],
        "spool": [f"gpucompat-report 1 {hashlib.sha256(b'report').hexdigest()}\nreport"],
        "start_check": ["cuda>=12.1 brand=tesla,driver>=470,driver<471 arch!=7.0,brand!=titan"],
        "terms": ["\n".join(stack) for stack in stacks],
        "text": ["FROM a\r\né😀\x1b".encode(name) for name in ("utf-8-sig", "utf-16", "utf-32")],
        "versions": sorted({cpp_value(s) for s in re.findall(r'"(?:[^"\\\n]|\\.)*"', specifiers)}),
        "wheel": [
            bundle(samples.torch_wheel()),
            samples.zip_archive(samples.torch_wheel()),
            bundle(
                samples.torch_wheel()
                | {f"a_cuda{n}.so": samples.library("a.so", samples.fatbin(86)) for n in (118, 124)}
            ),
        ],
    }
