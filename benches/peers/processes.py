"""Starts the upstream and a proxy, sends load, and reads what the proxy used."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from proxies import HERE, NODE, PROXIES, RUN, WORK, Rule, render

# The proxy has core 0 to itself. The load and the upstream share core 1.
AS_PROXY = ["taskset", "-c", "0", "setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"]
TLS = ["--groups=X25519", "--tls13-ciphers=TLS_AES_128_GCM_SHA256"]
ENVIRONMENT = os.environ | {"OPENSSL_CONF": str(HERE / "conf/openssl.cnf"), "HOME": str(RUN)}
EVENTS = [sys.executable, str(HERE / "events.py")]


@dataclass
class Endpoint:
    address: str
    # Postern is reached as an agent reaches it: from inside the sandbox's network, through capture.
    prefix: list[str]
    token: str = "placeholder"

    def command(self, path: str, *flags: str) -> list[str]:
        target = [f"--connect-to={self.address}", f"-Hauthorization: Bearer {self.token}"]
        url = f"https://api.bench.test{path}" if path.startswith("/") else path  # Or a URL, or --input-file.
        return [*self.prefix, "timeout", "120", "h2load", *TLS, *target, *flags, url]

    def statuses(self, path: str, *flags: str) -> list[int]:
        """How many answers were 2xx, 3xx, 4xx and 5xx."""
        output = subprocess.run(self.command(path, *flags), capture_output=True, text=True, check=False).stdout
        counts = re.search(r"status codes: (\d+) 2xx, (\d+) 3xx, (\d+) 4xx, (\d+) 5xx", output)
        return [int(count) for count in counts.groups()] if counts else [0] * 4

    def load(self, path: str, *flags: str) -> int:
        """Gives the count of requests, all of which must have succeeded."""
        served, *others = self.statuses(path, *flags)
        if not served or any(others):
            raise RuntimeError(f"{path}: {served} succeeded and {sum(others)} failed; see {RUN}/output.log")
        return served

    def event_ages(self) -> list[float]:
        """How many microseconds each event of one stream took to arrive."""
        command = [*self.prefix, *EVENTS, "read", self.address, self.token]
        return [float(age) for age in subprocess.check_output(command).split()]


@dataclass
class Proxy:
    name: str
    pid: int
    endpoint: Endpoint

    def cpu_microseconds(self) -> tuple[float, float]:
        """The proxy's own, and that of Postern's other roles, which have the threads after the first."""
        own, roles = 0.0, 0.0
        for pid in self.processes():
            for task in Path(f"/proc/{pid}/task").iterdir():
                used = int((task / "schedstat").read_text().split()[0]) / 1000
                if self.name == "postern" and task.name != str(pid):
                    roles += used
                else:
                    own += used
        return own, roles

    def mebibytes(self, field: str) -> float:
        statuses = (Path(f"/proc/{pid}/status").read_text() for pid in self.processes())
        return sum(int(status.split(f"{field}:")[1].split()[0]) for status in statuses) / 1024

    def processes(self) -> list[int]:
        return [self.pid] if self.name == "postern" else family(self.pid)


def family(pid: int) -> list[int]:
    children = subprocess.run(["pgrep", "-P", str(pid)], capture_output=True, text=True, check=False).stdout.split()
    return [pid, *(member for child in children for member in family(int(child)))]


def wait_until(what: str, holds: Callable[[], object]) -> None:
    deadline = time.monotonic() + 20
    while not holds():
        if time.monotonic() > deadline:
            raise TimeoutError(f"{what}; see {RUN}/output.log")
        time.sleep(0.05)


@contextmanager
def started(command: list[str], log: Path) -> Iterator[int]:
    with log.open("w") as output:
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, env=ENVIRONMENT, cwd="/"
        )
    try:
        yield process.pid
    finally:
        members = family(process.pid)
        # A build that records a profile writes it as it exits.
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(5)
        for pid in members:
            subprocess.run(["kill", f"-{signal.SIGKILL.value}", str(pid)], capture_output=True, check=False)
        process.wait()


@contextmanager
def upstream() -> Iterator[Endpoint]:
    """nginx, which answers 401 unless the proxy added the credential."""
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    subprocess.run(["ip", "address", "add", f"{NODE}/32", "dev", "lo"], check=True)
    for folder in ("certs", "www"):
        (WORK / folder).mkdir(exist_ok=True)
    for name, size in (("64m", 64 << 20), ("256k", 256 << 10), ("1k", 1 << 10)):
        (WORK / "www" / name).write_bytes(os.urandom(size))
    make_certificates()
    config = render("upstream.conf", WORK, BODY=json.dumps({"id": 1, "text": "x" * 1003}).replace('"', r"\""))
    with (
        started(["nginx", "-e", "stderr", "-c", config], WORK / "upstream.log"),
        started([*EVENTS, "serve"], WORK / "events.log"),
        started([sys.executable, f"{HERE}/control_plane.py", f"{RUN}/served.json"], WORK / "control_plane.log"),
    ):
        direct = Endpoint("127.0.0.2:443", ["taskset", "-c", "0"], "bench-token")
        wait_until("the upstream didn't start", lambda: direct.statuses("/v1/data/1k", "--h1")[0])
        yield direct


def make_certificates() -> None:
    new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 30"
    script = f"""
        {new} -subj /CN=bench-ca -keyout ca.key -out ca.crt \
            -addext basicConstraints=critical,CA:true -addext keyUsage=keyCertSign
        {new} -subj /CN=api.bench.test -keyout leaf.key -out leaf.crt -CA ca.crt -CAkey ca.key \
            -addext 'subjectAltName=DNS:*.bench.test,DNS:api.bench.test' -addext extendedKeyUsage=serverAuth
        cat leaf.crt leaf.key >leaf.pem
        chmod a+r leaf.*"""
    subprocess.run(["sh", "-ec", script], cwd=WORK / "certs", env=ENVIRONMENT, capture_output=True, check=True)


@contextmanager
def proxy(name: str, allowed: list[Rule]) -> Iterator[Proxy]:
    shutil.rmtree(RUN, ignore_errors=True)
    RUN.mkdir()
    shutil.chown(RUN, "nobody")
    with started(([] if name == "sidecar" else AS_PROXY) + PROXIES[name](allowed), RUN / "output.log") as pid:
        # The relay only copies bytes, so it adds no credential and refuses nothing.
        endpoint = Endpoint("127.0.0.1:8443", [], "bench-token" if name == "relay" else "placeholder")
        if name == "postern":
            wait_until("the agent didn't start", lambda: Path(f"/proc/{family(pid)[-1]}/comm").read_text() == "sleep\n")
        if name == "sidecar":
            wait_until("the sidecar didn't start", lambda: Path(f"/proc/{pid}/comm").read_text() == "postern\n")
        if name in ("postern", "sidecar"):
            endpoint = Endpoint("28.0.0.1:443", ["nsenter", f"--target={family(pid)[-1]}", "--net"])
        wait_until(f"{name} didn't start", lambda: endpoint.statuses("/v1/data/1k", "--h1")[0])
        # A proxy that skipped the allowlist would look fast. The upstream would answer these with 200.
        for refused in (("/v1/messages/new", "--h1"), ("/v1/data/1k", "--h1", "-H:method: DELETE")):
            if name != "relay" and endpoint.statuses(*refused)[2] != 1:
                raise RuntimeError(f"{name} didn't refuse {refused}")
        yield Proxy(name, pid, endpoint)
