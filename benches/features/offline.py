"""Commands that work on files."""

import json
import os
import re
from itertools import cycle, islice
from pathlib import Path

from harness import KIB, POSTERN, ROWS, Json, Row, Skipped, manifest, new_file, new_folder, output, resource, row, timed

HOST = "api.bench.test"
PROSE = "Read the change, run `make test` in the checkout, and list what the next release should mention.\n"


def policy(name: str, rule_count: int) -> list[Json]:
    """A contract, and its Credential."""
    rules = [
        {"name": f"r{n}", "methods": ["GET"], "host": HOST, "paths": [f"/r{n}/{{id}}"], "credential": name}
        for n in range(rule_count)
    ]
    credential: Json = {
        "source": {"secret": {"name": "bench", "key": "token"}},
        "inject": {"bearer": {}},
        "grants": [{"contracts": [name], "methods": ["GET"], "host": HOST}],
    }
    contract: Json = {"serviceAccounts": ["default"], "rules": rules}
    return [resource("SandboxContract", name, contract), resource("Credential", name, credential)]


def agents(count: int) -> Path:
    """Each has a contract of ten rules, a Credential and a Job."""

    def job(name: str) -> Json:
        pod = {"restartPolicy": "Never", "containers": [{"name": "agent", "image": "agent:1"}]}
        template = {"metadata": {"labels": {"postern.dev/contract": name}}, "spec": pod}
        return {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": {"template": template}}

    return manifest(one for n in range(count) for one in [*policy(f"c{n}", 10), job(f"c{n}")])


def equipped(count: int) -> list[Json]:
    """A contract that uses so many Credentials, Skills, MCP tools and Actions."""
    numbers, credential = range(count), policy("bench", 1)[1]
    tools = [{"name": f"t{n}_get", "class": "read"} for n in numbers]
    rules: list[Json] = [{"name": "mcp", "host": HOST, "paths": ["/mcp"], "mcp": {"tools": tools}}]
    rules += [
        {"name": f"r{n}", "methods": ["GET"], "host": HOST, "paths": [f"/r{n}/*"], "credential": f"c{n}"}
        for n in numbers
    ]
    objects = [resource("SandboxContract", "bench", {"rules": rules, "actions": [f"a{n}" for n in numbers]})]
    for n in numbers:
        action: Json = {
            "tool": f"a{n}",
            "input": {"type": "object", "additionalProperties": False, "properties": {}},
            "targets": [{"host": HOST}],
            "http": {"method": "GET", "path": f"/a{n}"},
        }
        skill: Json = {"type": "mcp_server", "manifest": PROSE, "allowedTools": [f"t{n}_*"]}
        objects += [credential | {"metadata": {"name": f"c{n}"}}, resource("Action", f"a{n}", action)]
        objects.append(resource("Skill", f"s{n}", skill))
    return objects


def finding(number: int, severity: str) -> Json:
    return {
        "schema": "finding.v1",
        "producedBy": "reviewer",
        "id": f"F-{number}",
        "severity": severity,
        "confidence": "high",
        "title": "The retry loop has no limit",
        "summary": "A failed upload is repeated at once, and for ever.",
        "failureScenario": "The store is down for a minute, and every worker spins until it is back.",
        "location": {"file": "src/upload.rs", "line": 88},
        "evidence": [{"kind": "file", "ref": "src/upload.rs:88"}, {"kind": "command", "ref": "cargo test upload"}],
    }


def review(findings: list[Json]) -> Json:
    head: Json = {"schema": "review.v1", "producedBy": "reviewer", "target": "src", "dimension": "reliability"}
    return head | {"verdict": "block", "summary": "Two loops have no limit.", "findings": findings}


def slowest_start(_: int) -> float:
    commands = re.findall(r"^  ([a-z]+) ", output(POSTERN, "--help"), re.MULTILINE)
    return max(timed("help", command, says="Usage") for command in commands)


ROWS.append(Row("The slowest command's `--help`", "command", (1,), slowest_start))


@row("`check`", "contracts", 1, 100)
def check_contracts(count: int) -> float:
    return timed("check", "-f", agents(count), says=str(3 * count))


@row("`check`, one contract", "rules", 10, 1000)
def check_rules(count: int) -> float:
    return timed("check", "-f", manifest(policy("bench", count)), says="2 objects")


@row("`inject`", "workloads", 1, 100)
def inject(count: int) -> float:
    return timed("inject", "-f", agents(count), says="name: postern-sidecar", times=count)


@row("`inventory`", "contracts", 1, 100)
def inventory(count: int) -> float:
    return timed("inventory", "-f", agents(count), says=HOST, times=10 * count)


@row("`inventory`, one contract", "Credentials, Skills and Actions", 1, 100)
def inventory_of_one(count: int) -> float:
    return timed("inventory", "-f", manifest(equipped(count)), says=HOST, times=3 * count)


@row("`explain`", "rules", 10, 1000)
def explain(count: int) -> float:
    return timed("explain", "-f", manifest(policy("bench", count)), "GET", f"https://{HOST}/r9/a", says="r9")


@row("`test`", "cases", 1, 1000)
def test(count: int) -> float:
    cases = [{"call": f"GET https://{HOST}/r{n % 100}/{n}", "expect": {"verdict": "allow"}} for n in range(count)]
    return timed("test", "-f", manifest(policy("bench", 100)), new_file(json.dumps(cases)), says=f"{count} passed")


@row("`validate`, one review", "findings", 1, 100)
def validate(count: int) -> float:
    artifact = review([finding(n, "high") for n in range(count)])
    return timed("validate", "review.v1", new_file(json.dumps(artifact), "review.json"), says="matches")


@row("`doctor`, one in a hundred invalid", "artifacts", 1, 1000)
def doctor(count: int) -> float:
    folder = new_folder()
    for n in range(count):
        one = finding(n, "high" if n % 100 else "dire")
        (folder / f"{n}.json").write_text(json.dumps(one if n % 4 else review([one, finding(n, "low")])))
    return timed("doctor", folder, says=f"checked, {(count + 99) // 100} invalid", status=1)


@row("`skill scan`, one skill", "bytes", KIB, 20 * KIB)
def scan_one(size: int) -> float:
    text = f"---\nname: notes\ndescription: Writes release notes.\n---\n{PROSE * (size // len(PROSE))}"
    return timed("skill", "scan", "-ojson", new_file(text, "SKILL.md").parent, says='"scan_verdict"')


@row("`skill scan`, public skills", "skills", 1, 600)
def scan_many(count: int) -> float:
    if "POSTERN_CORPUS" not in os.environ:
        raise Skipped("POSTERN_CORPUS is not set")
    skills = sorted(file.parent for file in Path(os.environ["POSTERN_CORPUS"], "skills").rglob("SKILL.md"))
    return timed("skill", "scan", "-ojson", *islice(cycle(skills), count), says='"scan_verdict"', times=count)
