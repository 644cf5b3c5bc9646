"""One piece of work through a framework, compared with the CPU's reference.

Usage: python workloads.py FRAMEWORK WORK problem=FILE results=PIPE seconds=N [preload=yes]
       python workloads.py MODULE[,MODULE] WORK problem=FILE results=PIPE seconds=N [operation=FILE]

It runs on the user's Python, 3.6 or later, and needs nothing beyond the framework. The second form
imports an add-on, and runs its operation from operations.txt if one is given. The work runs
wherever the framework puts it, and the device is reported. agent/probe/channel.h has the protocol.
"""

# The frameworks are imported by name, so their types are not known; zip has no `strict` in 3.6.
# ruff: noqa: ANN401, B905

import ctypes
import importlib
import json
import math
import os
import resource
import runpy
import signal
import sys
import traceback
from typing import Any, Callable, Dict, List, Tuple

# Inputs and expected outputs by name, each with its "shape" and its "values" in row-major order.
Problem = Dict[str, Any]
# Outputs by name, and whether all of them were computed on a GPU.
Outputs = Tuple[Dict[str, Any], bool]

OPTIONS = dict(word.split("=", 1) for word in sys.argv[3:])
SCRATCH = os.path.dirname(OPTIONS["problem"])
# If gpucompat is gone, the pipe has no reader, and a plain open would wait for ever.
RESULTS = os.open(OPTIONS["results"], os.O_WRONLY | os.O_NONBLOCK)
os.set_blocking(RESULTS, True)
# These come from a call that the framework does not take, so they say nothing of the host.
OWN_FAULTS = (AttributeError, LookupError, NameError, NotImplementedError, TypeError, ValueError)


class NotApplicable(Exception):
    """This release of the framework has no such work."""


def send(key: str, value: object) -> None:
    line = "{}\t{}\n".format(key, str(value).replace("\n", " ")[:1000])
    os.write(RESULTS, line.encode("utf-8", "backslashreplace"))


def run_tensorflow(tf: Any, work: str, problem: Problem) -> Outputs:
    release = tuple(int(part) for part in tf.__version__.split(".")[:2])
    if release < (2, 0):
        tf.enable_eager_execution()
    t = {k: tf.constant(v["values"], tf.float32, v["shape"]) for k, v in problem.items()}
    if work == "matmul":
        out = {"c": tf.matmul(t["a"], t["b"])}
    elif work == "conv":
        with tf.GradientTape() as tape:
            tape.watch([t["x"], t["w"]])
            images, filters = tf.transpose(t["x"], [0, 2, 3, 1]), tf.transpose(t["w"], [2, 3, 1, 0])
            y = tf.transpose(tf.nn.conv2d(images, filters, [1, 1, 1, 1], "SAME"), [0, 3, 1, 2])
        dx, dw = tape.gradient(y, [t["x"], t["w"]], t["dy"])
        out = {"y": y, "dx": dx, "dw": dw}
    elif work == "lstm":
        steps, batch, inputs = problem["x"]["shape"]
        layer = tf.keras.layers.LSTM(
            problem["r"]["shape"][1], return_sequences=True, recurrent_activation="sigmoid"
        )
        layer.build(tf.TensorShape([batch, steps, inputs]))
        layer.set_weights([t["w"].numpy().T, t["r"].numpy().T, t["bias"].numpy()])
        with tf.GradientTape() as tape:
            tape.watch(t["x"])
            y = tf.transpose(layer(tf.transpose(t["x"], [1, 0, 2]), training=True), [1, 0, 2])
        dx, dw, dr = tape.gradient(y, [t["x"]] + layer.trainable_weights[:2], t["dy"])
        out = {"y": y, "dx": dx, "dw": tf.transpose(dw), "dr": tf.transpose(dr)}
    else:
        if release < (2, 1):
            raise NotApplicable("TensorFlow cannot be told to compile a function before 2.1.")

        def step(a: Any, b: Any) -> Any:
            with tf.GradientTape() as inner:
                inner.watch(b)
                loss = tf.reduce_sum(tf.sin(tf.matmul(a, b)))
            return inner.gradient(loss, b)

        flag = "jit_compile" if release >= (2, 5) else "experimental_compile"
        out = {"db": tf.function(step, autograph=False, **{flag: True})(t["a"], t["b"])}
    return {k: v.numpy() for k, v in out.items()}, all("GPU" in v.device for v in out.values())


def torch_device(torch: Any) -> str:
    try:
        torch.cuda.init()
    except (AssertionError, RuntimeError):
        traceback.print_exc()
        return "cpu"
    return "cuda"


def run_torch(torch: Any, work: str, problem: Problem) -> Outputs:
    device = torch_device(torch)
    t = {
        k: torch.tensor(v["values"], dtype=torch.float32).reshape(v["shape"]).to(device)
        for k, v in problem.items()
    }
    if work == "matmul":
        out = {"c": t["a"] @ t["b"]}
    elif work == "conv":
        inputs = [t["x"].requires_grad_(), t["w"].requires_grad_()]
        y = torch.nn.functional.conv2d(*inputs, padding=1)
        dx, dw = torch.autograd.grad(y, inputs, t["dy"])
        out = {"y": y, "dx": dx, "dw": dw}
    else:
        layer = torch.nn.LSTM(t["w"].shape[1], t["r"].shape[1]).to(device)
        with torch.no_grad():
            layer.weight_ih_l0.copy_(t["w"])
            layer.weight_hh_l0.copy_(t["r"])
            layer.bias_ih_l0.copy_(t["bias"])
            layer.bias_hh_l0.zero_()
        inputs = [t["x"].requires_grad_(), layer.weight_ih_l0, layer.weight_hh_l0]
        y = layer(t["x"])[0]
        dx, dw, dr = torch.autograd.grad(y, inputs, t["dy"])
        out = {"y": y, "dx": dx, "dw": dw, "dr": dr}
    return out, all(v.is_cuda for v in out.values())


def run_jax(jax: Any, work: str, problem: Problem) -> Outputs:
    jnp = importlib.import_module("jax.numpy")
    t = {k: jnp.array(v["values"], "float32").reshape(v["shape"]) for k, v in problem.items()}

    def convolve(x: Any, w: Any) -> Any:
        return jax.lax.conv(x, w, (1, 1), "SAME")

    def lstm(x: Any, w: Any, r: Any) -> Any:
        def step(state: Any, x_now: Any) -> Any:
            h, c = state
            i, f, g, o = jnp.split(x_now @ w.T + h @ r.T + t["bias"], 4, axis=1)
            c = jax.nn.sigmoid(f) * c + jax.nn.sigmoid(i) * jnp.tanh(g)
            h = jax.nn.sigmoid(o) * jnp.tanh(c)
            return (h, c), h

        zeros = jnp.zeros(t["dy"].shape[1:], "float32")
        return jax.lax.scan(step, (zeros, zeros), x)[1]

    if work == "matmul":
        out = {"c": t["a"] @ t["b"]}
    elif work == "xla":
        out = {"db": jax.jit(jax.grad(lambda b, a: jnp.sin(a @ b).sum()))(t["b"], t["a"])}
    else:
        layer: Callable[..., Any] = convolve if work == "conv" else lstm
        y, backward = jax.vjp(layer, *(t[name] for name in "xwr" if name in t))
        out = dict(zip(["y", "dx", "dw", "dr"], (y,) + backward(t["dy"])))
    return out, jax.default_backend() in ("gpu", "cuda")


def varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def message(*fields: Tuple[int, Any]) -> bytes:
    """A protocol buffer from (field number, integer or text or nested message) pairs."""
    encoded = b""
    for number, value in fields:
        if isinstance(value, int):
            encoded += varint(number << 3) + varint(value)
        else:
            payload = value.encode() if isinstance(value, str) else value
            encoded += varint(number << 3 | 2) + varint(len(payload)) + payload
    return encoded


def onnx_model(operator: str, inputs: List[str], output: str, attributes: List[bytes]) -> bytes:
    """A ModelProto of one node over float tensors, since the onnx package may be absent."""

    def tensor(name: str) -> bytes:
        return message((1, name), (2, message((1, message((1, 1))))))

    node = message(
        *[(1, name) for name in inputs], (2, output), (4, operator), *[(5, a) for a in attributes]
    )
    graph = message(
        (1, node), (2, "probe"), *[(11, tensor(name)) for name in inputs], (12, tensor(output))
    )
    return message((1, 6), (7, graph), (8, message((1, ""), (2, 11))))


def run_onnxruntime(ort: Any, work: str, problem: Problem) -> Outputs:
    numpy = importlib.import_module("numpy")
    t = {k: numpy.array(v["values"], "float32").reshape(v["shape"]) for k, v in problem.items()}
    if work == "matmul":
        operator, output, attributes = "MatMul", "c", []
        feed = {"a": t["a"], "b": t["b"]}
    elif work == "conv":
        operator, output = "Conv", "y"
        attributes = [message((1, "pads"), *[(8, 1)] * 4, (20, 7))]
        feed = {"x": t["x"], "w": t["w"]}
    else:
        operator, output = "LSTM", "y"
        attributes = [message((1, "hidden_size"), (3, problem["r"]["shape"][1]), (20, 2))]
        feed = {"x": t["x"]}
        for name in ("w", "r", "bias"):
            i, f, g, o = numpy.split(t[name], 4)
            feed[name] = numpy.concatenate([i, o, f, g])[None]
        feed["bias"] = numpy.concatenate([feed["bias"], 0 * feed["bias"]], axis=1)
    if "preload" in OPTIONS:
        ort.preload_dlls()
    # Only the profile tells where a node really ran.
    options = ort.SessionOptions()
    options.enable_profiling = True
    options.profile_file_prefix = os.path.join(SCRATCH, "profile")
    wanted = ["CUDAExecutionProvider", "CPUExecutionProvider"]
    session = ort.InferenceSession(
        onnx_model(operator, list(feed), output, attributes),
        options,
        providers=[name for name in wanted if name in ort.get_available_providers()],
    )
    session.disable_fallback()
    result = session.run(None, feed)[0]
    with open(session.end_profiling(), encoding="utf-8") as profile:
        used = {event.get("args", {}).get("provider") for event in json.load(profile)}
    return {output: result}, wanted[0] in used and wanted[1] not in used


RUNNERS: Dict[str, Callable[[Any, str, Problem], Outputs]] = {
    "tensorflow": run_tensorflow,
    "torch": run_torch,
    "jax": run_jax,
    "onnxruntime": run_onnxruntime,
}


def relative_error(got: List[float], want: List[float]) -> float:
    if len(got) != len(want) or not all(math.isfinite(value) for value in got):
        return sys.float_info.max
    return max(abs(a - b) for a, b in zip(got, want)) / max(abs(value) for value in want)


def sample(*shape: int) -> Any:
    torch = importlib.import_module("torch")
    seed = torch.Generator().manual_seed(sum(shape))
    return torch.randn(*shape, generator=seed).half().float()


def attention(q: Any, k: Any, v: Any) -> Any:
    q, k, v = (x.transpose(1, 2) for x in (q, k, v))
    return ((q @ k.transpose(2, 3) / q.shape[3] ** 0.5).softmax(3) @ v).transpose(1, 2)


def run_operation(path: str, problem: Problem) -> bool:
    """Sends the comparison, and returns whether the work ran on a GPU."""
    names = {"sample": sample, "attention": attention, "tolerance": problem["tolerance"]}
    names["problem"] = {**problem["inputs"], **problem["outputs"]}
    with open(path, encoding="utf-8") as file:
        if "device" in file.read():
            try:
                names["device"] = torch_device(importlib.import_module("torch"))
            except ModuleNotFoundError:
                raise NotApplicable("Its operation needs torch.") from None
    left = runpy.run_path(path, names)
    got, want = (
        x if isinstance(x, list) else x.reshape(-1).tolist() for x in (left["got"], left["want"])
    )
    send("compared", "{!r}\t{}\tthe result".format(relative_error(got, want), left["tolerance"]))
    return bool(getattr(left["got"], "is_cuda", True))


def run_framework(module: Any, work: str, problem: Problem) -> bool:
    """Sends the comparisons, and returns whether the work ran on a GPU."""
    outputs, on_gpu = RUNNERS[module.__name__](module, work, problem["inputs"])
    for name, output in outputs.items():
        error = relative_error(output.reshape(-1).tolist(), problem["outputs"][name]["values"])
        send("compared", "{!r}\t{}\t{}".format(error, problem["tolerance"], name))
    return on_gpu


def run(modules: List[str], work: str) -> Tuple[str, str]:
    """Returns the status and its detail."""
    with open(OPTIONS["problem"], encoding="utf-8") as file:
        problem = json.load(file)
    importing = ""
    try:
        for importing in modules:
            send("step", "import " + importing)
            module = importlib.import_module(importing)
        importing = ""
        send("step", "{}'s {}".format(modules[-1], work))
        if "operation" in OPTIONS:
            on_gpu = run_operation(OPTIONS["operation"], problem)
        else:
            on_gpu = work == "import" or run_framework(module, work, problem)
    except NotApplicable as reason:
        return "PROBE_NOT_APPLICABLE", str(reason)
    except Exception as error:
        traceback.print_exc()
        detail = "{}: {}".format(type(error).__name__, error)
        if importing:
            status = "PROBE_CANNOT_LOAD" if importing in RUNNERS else "PROBE_CANNOT_IMPORT"
            return status, "import {} raised {}".format(importing, detail)
        # An operation that imports what this release lacks is at fault itself.
        lacks = isinstance(error, ModuleNotFoundError) or "cannot import name" in detail
        if lacks and "operation" in OPTIONS:
            return "PROBE_MISUSE", detail
        return "PROBE_MISUSE" if isinstance(error, OWN_FAULTS) else "PROBE_RAISED", detail
    if not on_gpu:
        return "PROBE_CPU_FALLBACK", "The work ran on the CPU."
    return "done", ""


def main() -> None:
    send("protocol", 1)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # A Python that a wrapper has forked does not end with gpucompat.
    signal.alarm(int(OPTIONS["seconds"]))
    os.environ.update(
        CUPY_CACHE_DIR=os.path.join(SCRATCH, "cupy"),
        KERAS_BACKEND="tensorflow",
        KERAS_HOME=SCRATCH,
        TF_CPP_MIN_LOG_LEVEL="0",
        TF_FORCE_GPU_ALLOW_GROWTH="true",
        TRITON_CACHE_DIR=os.path.join(SCRATCH, "triton"),
        XLA_PYTHON_CLIENT_PREALLOCATE="false",
    )
    # cuDNN prints why it aborts to C's standard output, where a buffer would lose it.
    libc = ctypes.CDLL(None)
    libc.setbuf(ctypes.c_void_p.in_dll(libc, "stdout"), None)
    status, detail = run(sys.argv[1].split(","), sys.argv[2])
    with open("/proc/self/maps", encoding="utf-8", errors="replace") as maps:
        for line in maps:
            if " r-xp " in line and ".so" in line:
                send("file", line[line.index("/") :].rstrip())
    send("detail", detail)
    send("end", status)
    sys.stderr.flush()
    os._exit(0)


main()
