"""Each proxy's configuration for one job: check an allowlist, replace Authorization, and log every request.

Rules are (method, host, path prefix), spread over ten hosts, and the load matches the last two.
Postern alone also takes a path with `{variables}`, which is a rule that doesn't end in a slash.
Each proxy gets them in the fastest form that it has.
"""

import json
import os
import re
from collections.abc import Callable
from pathlib import Path

WORK = Path(os.environ["WORK"])
RUN = WORK / "run"
HERE = Path(__file__).resolve().parent
# Where a sidecar in a network of its own finds the upstream.
NODE = "10.9.0.1"
HOSTS = [f"h{n}.bench.test" for n in range(9)] + ["api.bench.test"]
UNLIMITED = {"requests": 1_000_000_000, "per": "1s"}

Rule = tuple[str, str, str]
Json = dict[str, object]


def rules(count: int) -> list[Rule]:
    filler = [(("GET", "POST")[n % 2], HOSTS[n * 10 // count], f"/v1/r{n:05}/") for n in range(count - 2)]
    return [*filler, ("POST", HOSTS[-1], "/v1/messages/"), ("GET", HOSTS[-1], "/v1/data/")]


def github_routes() -> list[Rule]:
    lines = (Path(os.environ["POSTERN_CORPUS"]) / "api-routes/github.tsv").read_text().splitlines()[1:]
    return [(method, HOSTS[-1], path) for method, _, path in map(str.split, lines) if path != "/"]


def render(name: str, folder: Path = RUN, **values: str) -> str:
    """Fills in a template's @NAME@s, and gives the path of the result."""
    values |= {"WORK": str(WORK), "RUN": str(folder), "NODE": NODE}
    template = (HERE / "conf" / name).read_text()
    (folder / name).write_text(re.sub(r"@([A-Z_]+)@", lambda name: values[name[1]], template))
    return str(folder / name)


def scope(method: str, host: str, path: str) -> Json:
    return {"methods": [method], "host": host, "paths": [re.sub("/$", "/**", path)], "class": "read"}


def postern(allowed: list[Rule]) -> list[str]:
    def resource(kind: str, spec: Json) -> Json:
        return {"apiVersion": "postern.dev/v1alpha1", "kind": kind, "metadata": {"name": "bench"}, "spec": spec}

    named = [scope(*rule) | {"name": f"r{n}"} for n, rule in enumerate(allowed)]
    gate: Json = {"name": "gated", "class": "write", "reversibility": "idempotent", "attestation": "gateway"}
    named.append(scope("POST", HOSTS[-1], "/v1/messages/gated/") | gate)
    contract: Json = {
        "onViolation": "deny",
        "actions": ["bench"],
        "rates": {"read": UNLIMITED, "write": UNLIMITED},
        "rules": [rule | {"credential": "bench"} for rule in named],
    }
    credential: Json = {
        "source": {"secret": {"name": "bench", "key": "token"}},
        "inject": {"bearer": {}},
        "grants": [scope(method, host, "/") | {"contracts": ["bench"]} for host in HOSTS for method in ("GET", "POST")],
    }
    secret: Json = {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": "bench"},
        "stringData": {"token": "bench-token"},
    }
    size: Json = {"size": {"type": "string", "enum": ["1k"]}}
    action: Json = {
        "tool": "read",
        "input": {"type": "object", "additionalProperties": False, "required": ["size"], "properties": size},
        "targets": [{"host": HOSTS[-1], "credential": "bench"}],
        "http": {"method": "GET", "path": "/v1/data/{size}"},
        "output": {"id": "/id"},
    }
    (RUN / "input.json").write_text(json.dumps({"size": "1k"}))
    items = [
        resource("SandboxContract", contract),
        resource("Credential", credential),
        resource("Action", action),
        secret,
    ]
    (RUN / "bench.json").write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))
    upstream = [f"--resolve={host}=127.0.0.2" for host in HOSTS] + [f"--upstream-ca={WORK}/certs/ca.crt"]
    return [f"{WORK}/postern", "run", f"-f{RUN}/bench.json", f"--state={RUN}/state", *upstream, "--", "sleep", "1h"]


def sidecar(allowed: list[Rule]) -> list[str]:
    route: Json = {"networks": [f"{NODE}/32"]}
    named = [scope(*rule) | route | {"name": f"r{n}", "credential": "bench"} for n, rule in enumerate(allowed)]
    inject: Json = {"inject": {"bearer": {}}}
    lease = {
        "issued": {"credential": "bench", "version": "1", "material": {"token": "bench-token"}, "route": route}
        | inject,
        "rule": named[-1]["name"],
        "terms": {"grants": [scope("GET", HOSTS[-1], "/") | route | {"contracts": ["bench"]}]} | inject,
        "lasts": {"secs": 60, "nanos": 0},
    }
    contract = {"onViolation": "deny", "rates": {"read": UNLIMITED}, "rules": named}
    (RUN / "served.json").write_text(json.dumps({"contract": contract, "lease": lease}))
    return ["unshare", "--net", "--mount", str(HERE / "pod.sh"), NODE]


def nginx(allowed: list[Rule]) -> list[str]:
    def server(host: str) -> str:
        locations = "".join(
            f"location {prefix} {{ if ($request_method != {method}) {{ return 403; }} proxy_pass https://api; }}\n"
            for method, on, prefix in allowed
            if on == host
        )
        return f"server {{ listen 127.0.0.1:8443; server_name {host};\n{locations}location / {{ return 403; }} }}\n"

    return ["nginx", "-e", "stderr", "-c", render("nginx.conf", SERVERS="".join(map(server, HOSTS)))]


def haproxy(allowed: list[Rule]) -> list[str]:
    (RUN / "rules.txt").write_text("".join(f"{method}:{host}{prefix}\n" for method, host, prefix in allowed))
    return ["haproxy", "-db", "-f", render("haproxy.cfg")]


def traefik(allowed: list[Rule]) -> list[str]:
    def router(host: str) -> Json:
        paths = " || ".join(
            f"(PathPrefix(`{prefix}`) && Method(`{method}`))" for method, on, prefix in allowed if on == host
        )
        return {"rule": f"Host(`{host}`) && ({paths})", "service": "api", "middlewares": ["inject"], "tls": {}}

    render("traefik-routes.yaml", ROUTERS=json.dumps({f"r{n}": router(host) for n, host in enumerate(HOSTS)}))
    return ["traefik", "--configfile", render("traefik.yaml")]


def envoy(allowed: list[Rule]) -> list[str]:
    def action(method: str) -> Json:
        route: Json = {
            "@type": "type.googleapis.com/envoy.config.route.v3.Route",
            "match": {"prefix": "/", "headers": [{"name": ":method", "string_match": {"exact": method}}]},
            "route": {"cluster": "api", "timeout": "0s"},
        }
        return {"action": {"name": "route", "typed_config": route}}

    def virtual_host(host: str) -> Json:
        path = {
            "@type": "type.googleapis.com/envoy.type.matcher.v3.HttpRequestHeaderMatchInput",
            "header_name": ":path",
        }
        trie = {"map": {prefix: action(method) for method, on, prefix in allowed if on == host}}
        tree = {"input": {"name": "path", "typed_config": path}, "prefix_match_map": trie}
        return {"name": host, "domains": [host], "matcher": {"matcher_tree": tree}}

    config = render("envoy.yaml", HOSTS=json.dumps([virtual_host(host) for host in HOSTS]))
    flags = ["--concurrency", "1", "--disable-hot-restart", "-l", "error", "--file-flush-interval-msec", "1000"]
    return [os.environ["ENVOY_BIN"], "-c", config, *flags]


def relay(_: list[Rule]) -> list[str]:
    return [f"{WORK}/floor", f"{WORK}/certs"]


def bare(allowed: list[Rule]) -> list[str]:
    (RUN / "rules.txt").write_text("".join(f"{' '.join(rule)}\n" for rule in allowed))
    return [f"{WORK}/floor", f"{WORK}/certs", f"{RUN}/rules.txt", f"{RUN}/access.log"]


# Each writes its files in RUN, and gives the command that starts it.
PROXIES: dict[str, Callable[[list[Rule]], list[str]]] = {
    "postern": postern,
    "sidecar": sidecar,
    "nginx": nginx,
    "haproxy": haproxy,
    "traefik": traefik,
    **({"envoy": envoy} if "ENVOY_BIN" in os.environ else {}),
    "bare": bare,
    "relay": relay,
}
