"""Calls that an agent makes under `postern run`, each beside the same call made directly."""

import json
import os
import shutil
import ssl
import subprocess
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path

from harness import KIB, MIB, POSTERN, WORK, Json, fastest, manifest, new_file, new_folder, output, resource, row
from offline import HOST, PROSE, equipped, policy

HERE = Path(__file__).resolve().parent
ADDRESS = "127.0.0.2"
CERTIFICATE = WORK / "upstream.crt"
SECRET: Json = {
    "apiVersion": "v1",
    "kind": "Secret",
    "metadata": {"name": "bench"},
    "stringData": {"token": "bench-token"},
}

# For a size: a folder with the agent's input, and its arguments, in which a bare path is the upstream's.
Errand = Callable[[int], tuple[Path, str, str, str]]


@cache
def start_upstream() -> None:
    output("ip", "link", "set", "lo", "up")
    new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=bench -keyout upstream.key"
    extensions = [f"-addext=subjectAltName=DNS:{HOST},IP:{ADDRESS}", "-addext=basicConstraints=CA:false"]
    output(*new.split(), *extensions, "-out", CERTIFICATE)
    server = subprocess.Popen([sys.executable, HERE / "upstream.py", WORK], stdout=subprocess.PIPE)
    assert server.stdout and server.stdout.readline()


@cache
def contract() -> Path:
    def rule(name: str, method: str, path: str) -> Json:
        return {"name": name, "methods": method.split(), "host": HOST, "paths": [path], "credential": "bench"}

    def grant(method: str, path: str) -> Json:
        return {"contracts": ["bench"], "methods": method.split(), "host": HOST, "paths": [path], "class": "read"}

    tools: Json = {
        "tools": [{"name": "get_*", "class": "read", "arguments": {"properties": {"query": {"type": "string"}}}}]
    }
    unlimited = {"requests": 1_000_000_000, "per": "1s"}
    spec: Json = {
        "onViolation": "deny",
        "rates": {"read": unlimited, "write": unlimited},
        "actions": ["bench"],
        "skills": [
            {"name": "anthropic", "host": HOST, "credential": "bench"},
            {"name": "npm", "host": HOST, "pathPrefix": "/npm", "credential": "bench"},
        ],
        "rules": [
            rule("data", "GET", "/data/*"),
            rule("mcp", "POST", "/mcp/*") | {"mcp": tools},
            rule("git", "GET POST", "/git/**") | {"class": "read", "git": {"operation": "fetch"}},
            rule("write", "POST", "/write")
            | {"class": "write", "reversibility": "idempotent", "attestation": "gateway"},
        ],
    }
    credential: Json = {
        "source": {"secret": {"name": "bench", "key": "token"}},
        "inject": {"bearer": {}},
        "grants": [grant("GET POST", "/**")],
    }
    size: Json = {"size": {"type": "integer", "minimum": 0, "maximum": 100 * MIB}}
    action: Json = {
        "tool": "read",
        "input": {"type": "object", "additionalProperties": False, "required": ["size"], "properties": size},
        "targets": [{"host": HOST, "credential": "bench"}],
        "http": {"method": "GET", "path": "/data/{size}"},
        "output": {"id": "/id"},
    }
    skill: Json = {"type": "mcp_server", "manifest": "Finds things.", "allowedTools": ["get_*"]}
    kinds = {"SandboxContract": spec, "Credential": credential, "Action": action, "Skill": skill}
    return manifest([SECRET, *(resource(kind, "bench", one) for kind, one in kinds.items())])


def confined(files: Path | None, state: Path, *command: object, cwd: Path | None = None) -> str:
    """With no files, every call is allowed and recorded."""
    start_upstream()
    flags = ["--contract=bench", f"-f{files}"] if files else ["--observe"]
    flags += [f"--resolve={HOST}={ADDRESS}", f"--upstream-ca={CERTIFICATE}"]
    return output(POSTERN, "run", "--state", state, *flags, "--", *command, cwd=cwd or new_folder())


def through_postern(errand: Errand, size: int) -> float:
    folder, verb, path, says = errand(size)
    url = f"https://{HOST}{path}" if path.startswith("/") else path
    agent = shutil.copy(HERE / "agent.py", folder)
    return float(confined(contract(), new_folder(), sys.executable, agent, "none", verb, url, says, cwd=folder))


def directly(errand: Errand, size: int, more_roots: str = "") -> float:
    start_upstream()
    folder, verb, path, says = errand(size)
    roots = new_file(CERTIFICATE.read_text() + more_roots, "roots.pem")
    trust = [f"{name}={roots}" for name in ("SSL_CERT_FILE", "GIT_SSL_CAINFO", "npm_config_cafile")]
    agent = [sys.executable, HERE / "agent.py", "bench-token", verb, f"https://{ADDRESS}{path}", says]
    return float(output("env", "no_proxy=*", *trust, *agent, cwd=folder))


def compared(title: str, unit: str, small: int, usual: int) -> Callable[[Errand], Errand]:
    def add(errand: Errand) -> Errand:
        row(title, unit, small, usual)(lambda size: through_postern(errand, size))
        row(f"{title}, direct", unit, small, usual)(lambda size: directly(errand, size))
        return errand

    return add


def posting(path: str, body: object, says: str = '"id"') -> tuple[Path, str, str, str]:
    return new_file(json.dumps(body), "body").parent, "post", path, says


@row("`run -- curl`, from start to exit", "rules", 10, 1000)
def run(count: int) -> float:
    files = manifest([SECRET, *policy("bench", count)])
    return fastest(lambda: confined(files, new_folder(), "curl", "-fsS", f"https://{HOST}/r9/a"))


@row("The same, by what else is in the files", "contracts", 1, 100)
def run_among(count: int) -> float:
    files = manifest([SECRET, *policy("bench", 10), *(one for n in range(1, count) for one in policy(f"c{n}", 10))])
    return fastest(lambda: confined(files, new_folder(), "curl", "-fsS", f"https://{HOST}/r9/a"))


@row("The same, by what its contract uses", "Credentials, Skills and Actions", 1, 100)
def run_equipped(count: int) -> float:
    files = manifest([SECRET, *equipped(count)])
    return fastest(lambda: confined(files, new_folder(), "curl", "-fsS", f"https://{HOST}/r0/a"))


@compared("A model request with its body rule", "bytes", KIB, MIB)
def model(size: int) -> tuple[Path, str, str, str]:
    turn = {"role": "user", "content": [{"type": "text", "text": PROSE * 9}]}
    return posting("/v1/messages", {"model": "m", "messages": [turn] * (size // len(json.dumps(turn)))})


@compared("An MCP tool call", "bytes", 100, 96 * KIB)
def tool_call(size: int) -> tuple[Path, str, str, str]:
    params = {"name": "get_0", "arguments": {"query": "x" * size}}
    return posting("/mcp/0", {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}, '"result"')


@compared("An MCP tool list", "tools", 1, 100)
def tool_list(count: int) -> tuple[Path, str, str, str]:
    return posting(f"/mcp/{count}", {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}, f"get_{count - 1}")


@row("An action, by its upstream's answer", "bytes", KIB, 96 * KIB)
def action(size: int) -> float:
    return through_postern(lambda size: posting("http://postern.internal/v1/actions/read", {"size": size}), size)


@compared("A gated write", "bytes", KIB, MIB)
def gated_write(size: int) -> tuple[Path, str, str, str]:
    return posting("/write", {"lines": [PROSE] * (size // len(PROSE))})


@cache
def repository(size: int) -> str:
    folder = new_folder()
    for n in range(size // (64 * KIB)):
        (folder / str(n)).write_bytes(os.urandom(64 * KIB))
    script = "git init -q && git add . && git -c user.name=a -c user.email=a@b.test commit -qm a && git repack -qad"
    output("sh", "-c", script.replace("git ", "git -c core.compression=0 -c pack.window=0 "), cwd=folder)
    return folder.name


@compared("`git clone`", "bytes", 64 * KIB, 5 * MIB)
def clone(size: int) -> tuple[Path, str, str, str]:
    return new_folder(), "clone", f"/git/{repository(size)}/.git", ""


@compared("`npm install`", "packages", 1, 10)
def install(count: int) -> tuple[Path, str, str, str]:
    package = {"dependencies": {f"p{n}": "1.0.0" for n in range(count)}}
    return new_file(json.dumps(package), "package.json").parent, "install", "/npm/", ""


@row("`npm install`, direct, with the public roots as its `cafile`", "packages", 1, 10)
def install_with_roots(count: int) -> float:
    """An agent's `cafile` holds them, and npm parses it again for each connection."""
    return directly(install, count, Path(ssl.get_default_verify_paths().cafile).read_text())
