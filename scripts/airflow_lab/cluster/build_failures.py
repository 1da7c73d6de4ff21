"""Explains a layer that did not build: the installer's own words, the user's lines that it names, and the fix."""

import re

from airflow_lab import hints
from airflow_lab.cluster.building import NETWORK_ADVICE
from airflow_lab.cluster.layers import Failed
from airflow_lab.cluster.lines import Line
from airflow_lab.cluster.requirements import PYTHON, Wanted

OFFLINE = re.compile(
    r"Failed to fetch|error sending request|urlopen error|Could not resolve host|invalid peer certificate"
)
REFUSED = re.compile(r"401 Unauthorized|403 Forbidden|Authentication failed|could not read Username")


def download(failure: Failed) -> str:
    return f"{failure}\nThe image did not build. {NETWORK_ADVICE}"


def debian(packages: list[Line], failure: Failed) -> str:
    if OFFLINE.search(str(failure)):
        return download(failure)
    errors = [line for line in str(failure).splitlines() if not re.match(r"(Get|Hit):|Reading|Building|Fetched", line)]
    advice = "These packages cannot be installed on Debian 13. Correct the name (packages.debian.org lists them)"
    return message("\n".join(errors), packages, advice)


def python(wanted: Wanted, failure: Failed) -> str:
    output = str(failure)
    if failure.checking:
        advice = (
            "The packages install, but do not work together with this Airflow. Loosen or remove the pin, or add what "
            "is missing (a system library goes in the `packages` file of lab.toml)"
        )
    elif REFUSED.search(output):
        advice = "A package's server refused the login. Correct the user and password in its address"
    elif OFFLINE.search(output):
        advice = "A download failed. Check the address, the network, HTTPS_PROXY and SSL_CERT_FILE"
    elif "Failed to build" in output:
        advice = (
            f"A package did not build from its source. If it is pinned, choose a release with a wheel for Python "
            f"{PYTHON}. If it needs a compiler, add build-essential and python3-dev to the `packages` file of lab.toml"
        )
    else:
        advice = "These packages cannot be installed beside Airflow and each other. Correct or loosen the line"
    for address, path in wanted.places.items():
        output = output.replace(address, str(path))
    return message(output, [*wanted.requirements, *wanted.constraints, *wanted.options], advice)


def message(output: str, candidates: list[Line], advice: str) -> str:
    words = set(re.findall(r"[a-z0-9]+(?:-[a-z0-9]+)*", simplified(output)))
    named = [str(line) for line in candidates if re.split(r"[^a-z0-9-]", simplified(line.text))[0] in words]
    if not named:
        files = dict.fromkeys(line.place.split(", line ")[0] for line in candidates)
        named = [f"The packages come from: {', '.join(files)}."]
    places = "\n".join(line.split(" --hash")[0] for line in named[:8])
    return f"{output}\n\n{places}\n{advice}, then run {hints.command('up')}. The lab is as it was."


def simplified(text: str) -> str:
    """Package names are the same in any case, and with - or _."""
    return text.lower().replace("_", "-")
