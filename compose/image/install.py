"""Installs a project's requirements beside Airflow, from the wanted.json that the tool writes.

Airflow is held. Everything else that is installed stays at its version if it can, and moves if it must.
"""

import importlib.metadata
import json
import re
import site
import subprocess
import sys
from importlib.metadata import Distribution
from pathlib import Path

import requests
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

SITE_PACKAGES = site.getsitepackages()[0]
PROVIDER = "apache-airflow-providers-"
# The Celery provider does not start on 5.7, and does not say so in its own requirements.
CLUSTER_NEEDS = ["celery[redis]<5.7", "psycopg[binary]"]
# Providers that were released before Airflow 3 ask for an Airflow older than this, and set no upper limit.
MODERN_PROVIDERS_ASK_FOR = Version("2.9")
# Requirements files are written for pip, which takes the best version from any index.
UV_OPTIONS = ["--quiet", "--python", sys.executable, "--index-strategy=unsafe-best-match"]
SHOWN_MOVES = 8


def say(message: str) -> None:
    print(f"lab says: {message}")


def installed() -> dict[str, Distribution]:
    importlib.metadata.MetadataPathFinder.invalidate_caches()
    return {canonicalize_name(found.name): found for found in importlib.metadata.distributions(path=[SITE_PACKAGES])}


def name_in(line: str) -> str:
    return canonicalize_name(re.split(r"[^\w.-]", line.strip())[0])


def dependencies(package: Distribution, extra: str = "") -> list[Requirement]:
    parsed = map(Requirement, package.requires or [])
    return [needed for needed in parsed if not needed.marker or needed.marker.evaluate({"extra": extra})]


def written(name: str, lines: list[str]) -> str:
    Path(name).write_text("\n".join(lines))
    return name


def uv(*arguments: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(["uv", "pip", *arguments, *UV_OPTIONS], capture_output=True, text=True)


def download(address: str) -> list[str]:
    try:
        response = requests.get(address, timeout=60)
        response.raise_for_status()
    except requests.RequestException as error:
        sys.exit(f"Failed to fetch {address}: {error}")
    return response.text.splitlines()


class Installation:
    def __init__(self, wanted: dict[str, list[str]]) -> None:
        self.lines = wanted["requirements"]
        self.constraints = wanted["constraints"]
        self.options = [option for option in wanted["options"] if not option.startswith("--constraints=")]
        for option in wanted["options"]:
            if option.startswith("--constraints="):
                lines = download(option.partition("=")[2])
                self.constraints += [line for line in lines if name_in(line) not in wanted["held"]]

        before = installed()
        self.before = {name: package.version for name, package in before.items()}
        needed = {canonicalize_name(each.name) for package in before.values() for each in dependencies(package)}
        # What the image has for its own sake. Naming it keeps it installed, and working, whatever else moves.
        self.roots = sorted(before.keys() - needed)
        self.labs = [f"{name}=={self.before[name]}" for name in wanted["held"]] + CLUSTER_NEEDS + self.roots

    def attempt(self, *more: str) -> subprocess.CompletedProcess[str]:
        """uv prefers what is installed, and settles the packages in the order given: the project's come first."""
        arguments = ["-r", written("project.txt", [*more, *self.lines]), "-r", written("lab.txt", self.labs)]
        arguments += ["-c", written("constraints.txt", self.constraints)]
        return uv("install", "--exact", *arguments, *self.options)

    def run(self) -> None:
        result = self.attempt()
        if "Failed to build `dbt-core-experimental-parser" in result.stderr:
            self.constraints.append("dbt-core<1.12")
            if self.attempt().returncode:
                sys.exit(result.stderr)
            say("dbt-core stays below 1.12, since later releases download a part from GitHub and that failed.")
        elif result.returncode:
            sys.exit(result.stderr)
        self.refuse_old_providers()
        changed = self.changed()
        tidy(list(changed.values()))
        moved = {name: package for name, package in changed.items() if name in self.before}
        self.report(moved)
        checked = self.asked_for(changed) | {name for name in changed if name.startswith(PROVIDER)}
        if moved:
            checked |= {"pandas", "pyarrow", "duckdb", "psycopg2-binary", *self.roots} - {"pip", "debugpy"}
        Path("changes.json").write_text(json.dumps({"check": sorted(checked & installed().keys()), "moved": [*moved]}))

    def changed(self) -> dict[str, Distribution]:
        return {
            name: package
            for name, package in sorted(installed().items())
            if package.version != self.before.get(name) or package.read_text("direct_url.json")
        }

    def refuse_old_providers(self) -> None:
        """To keep one library where it is, a resolver will go back through years of a provider's releases."""
        limited = {name_in(line) for line in self.lines + self.constraints if re.match(r"[^;]*(==|<|~=|@)", line)}
        providers = [
            name
            for name, package in self.changed().items()
            if name.startswith(PROVIDER) and name not in limited and not package.read_text("direct_url.json")
        ]
        if not providers:
            return
        indexes = [option for option in self.options if not option.startswith("--requirements=")]
        listing = uv("compile", "--no-deps", "--no-header", written("providers.txt", providers), *indexes)
        if listing.returncode:
            sys.exit(listing.stderr)
        floors: list[str] = []
        for name, newest in re.findall(r"^(\S+)==(\S+)", listing.stdout, re.MULTILINE):
            if (package := installed().get(name)) is None or Version(package.version) >= Version(newest):
                continue
            result = self.attempt(*floors, f"{name}>={newest}")
            if result.returncode == 0:
                floors.append(f"{name}>={newest}")
            elif predates_airflow_3(package):
                sys.exit(f"{result.stderr}\nOnly {name} {package.version} fits, which is older than Airflow 3.")
            else:
                say(f"{name} is {package.version}, since {newest} does not fit the other requirements.")

    def asked_for(self, changed: dict[str, Distribution]) -> set[str]:
        """The packages that the project names, by name, by path or as an extra. Theirs are imported through them."""
        names = {name for name, package in changed.items() if package.read_text("direct_url.json")}
        for line in self.lines:
            names.add(name_in(line))
            if (package := changed.get(name_in(line))) and (extras := re.match(r"[\w.-]+ ?\[([^]]*)\]", line)):
                always = dependencies(package)
                for extra in extras[1].replace(" ", "").split(","):
                    names |= {
                        canonicalize_name(each.name) for each in dependencies(package, extra) if each not in always
                    }
        return names & changed.keys()

    def report(self, moved: dict[str, Distribution]) -> None:
        moves = [f"{name} {self.before[name]} to {package.version}" for name, package in moved.items()]
        if moves:
            rest = f", and {len(moves) - SHOWN_MOVES} more" if len(moves) > SHOWN_MOVES else ""
            say(f"Moved to fit these packages: {', '.join(moves[:SHOWN_MOVES])}{rest}.")


def predates_airflow_3(provider: Distribution) -> bool:
    limits = [limit for each in dependencies(provider) if each.name == "apache-airflow" for limit in each.specifier]
    return not any(limit.operator == ">=" and Version(limit.version) >= MODERN_PROVIDERS_ASK_FOR for limit in limits)


def tidy(packages: list[Distribution]) -> None:
    """Compiles the new files, which the services could not save compiled, and removes logins from their records."""
    files = [Path(str(file.locate())) for package in packages for file in package.files or []]
    for record in (file for file in files if file.name == "direct_url.json"):
        origin = json.loads(record.read_text())
        origin["url"] = re.sub(r"(?<=://)(?!git@)[^/]*@|\?.*", "", origin["url"])
        record.write_text(json.dumps(origin))
    sources = [str(file) for file in files if file.suffix == ".py" and "/tests/" not in str(file)]
    compiler = ["xargs", "-0", "-r", "-n", "200", "-P", "4", sys.executable, "-m", "compileall", "-qq"]
    subprocess.run(compiler, input="\0".join(sources), text=True, capture_output=True)


if __name__ == "__main__":
    Installation(json.loads(Path("wanted.json").read_bytes())).run()
