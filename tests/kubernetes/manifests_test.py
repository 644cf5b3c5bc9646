"""The manifests' containers as processes on loopback, with folders in place of their volumes."""

import json
import shutil
import ssl
import subprocess
import sys
import unittest
import urllib.request

import yaml
from deployment import BUILD, ROOT, Postgres, eventually, free_address, run, scratch_folder, tied

sys.path.insert(0, str(ROOT / "tests/install"))
from harness import make_certificate

FOLDER = ROOT / "packaging/kubernetes"
RESOURCES = yaml.safe_load((FOLDER / "kustomization.yaml").read_text())["resources"]
FILES = [FOLDER / name for name in RESOURCES]
OBJECTS = {each["kind"]: each for file in FILES for each in yaml.safe_load_all(file.read_text())}
SERVICE, AGENT = (OBJECTS[kind]["spec"]["template"] for kind in ("Deployment", "DaemonSet"))


def as_process(pod, root, secrets, addresses):
    """The command and the variables of a pod's container, whose volumes are made under `root`."""
    (container,) = pod["spec"]["containers"]
    volumes = {volume["name"]: volume for volume in pod["spec"]["volumes"]}
    for mount in container["volumeMounts"]:
        folder = root / mount["mountPath"].lstrip("/")
        folder.mkdir(parents=True)
        if secret := volumes[mount["name"]].get("secret"):
            for name, text in secrets[secret["secretName"]].items():
                (folder / name).write_text(text)
    variables = {"GPUCOMPAT_HOME": f"{root}/var/lib/gpucompat"}
    for entry in container["env"]:
        value, source = entry.get("value"), entry.get("valueFrom", {})
        if key := source.get("secretKeyRef"):
            value = secrets[key["name"]][key["key"]]
        elif source:
            value = {"spec.nodeName": "node-a"}[source["fieldRef"]["fieldPath"]]
        elif value.startswith("/"):
            value = f"{root}{value}"
        elif ":" in value:
            value = addresses[value]
        variables[entry["name"]] = value
    return [BUILD / "bin/gpucompat", *container["args"]], variables


class Manifests(unittest.TestCase):
    @unittest.skipUnless(shutil.which("kubernetes-validate"), "needs kubernetes-validate")
    def test_they_pass_the_schemas(self):
        for version in ("1.25", "1.37"):
            output = run("kubernetes-validate", "--strict", "--kubernetes-version", version, *FILES)
            self.assertEqual(output.count(" passed for "), len(OBJECTS), output)

    def test_no_container_takes_a_gpu_from_the_jobs(self):
        for container in AGENT["spec"]["containers"] + AGENT["spec"]["initContainers"]:
            for amounts in container.get("resources", {}).values():
                self.assertLessEqual(set(amounts), {"cpu", "memory"})
        self.assertNotIn("resourceClaims", AGENT["spec"])

    def test_the_agent_enrols_with_the_service_and_reports(self):
        scratch = self.enterContext(scratch_folder())
        postgres = self.enterContext(Postgres(scratch / "postgres"))
        (container,) = SERVICE["spec"]["containers"]
        ports = {port["name"]: free_address() for port in container["ports"]}
        names = ",".join(f"IP:{address.split(':')[0]}" for address in ports.values())
        authority, (_, certificate, _, key) = make_certificate(scratch, "server", names)
        secrets = {
            "gpucompat-database": {"url": postgres.url()},
            "gpucompat-tls": {"tls.crt": certificate.read_text(), "tls.key": key.read_text()},
        }
        addresses = {f"0.0.0.0:{p['containerPort']}": ports[p["name"]] for p in container["ports"]}
        self.assertEqual(OBJECTS["Service"]["spec"]["selector"], SERVICE["metadata"]["labels"])
        for port in OBJECTS["Service"]["spec"]["ports"]:
            name = OBJECTS["Service"]["metadata"]["name"]
            addresses[f"{name}.gpucompat.svc:{port['port']}"] = ports[port["targetPort"]]

        words, variables = as_process(SERVICE, scratch / "service", secrets, addresses)
        service = self.enterContext(subprocess.Popen(tied(words), env=variables))
        self.addCleanup(service.kill)
        trust = urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=authority))
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}), trust)

        def succeeds(probe):
            url = f"{probe['scheme'].lower()}://{ports[probe['port']]}{probe['path']}"
            try:
                with direct.open(url) as reply:
                    return reply.status == 200
            except OSError:
                return False

        for kind in ("startupProbe", "readinessProbe", "livenessProbe"):
            eventually(lambda kind=kind: succeeds(container[kind]["httpGet"]), kind)

        token = run(words[0], "token", "create", "enrol", env=variables)
        secrets["gpucompat-agent"] = {"token": token, "ca.pem": authority.read_text()}
        words, variables = as_process(AGENT, scratch / "agent", secrets, addresses)
        for _ in range(2):  # A new pod finds the credential of the last.
            run(*words, "--once", env=variables, codes=(0, 1, 3))
        (host,) = json.loads(run(words[0], "fleet", "--format", "json", env=variables))["hosts"]
        self.assertEqual((host["name"], host["pools"]), ("node-a", ["kubernetes"]))
        self.assertTrue(host["last_seen"])


if __name__ == "__main__":
    unittest.main()
