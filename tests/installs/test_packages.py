"""Real images with a project's packages in them. No cluster is started."""

import io
import secrets
import subprocess
import zipfile
from pathlib import Path

import pytest

from airflow_lab.cluster import building, engine, images
from airflow_lab.errors import LabError
from airflow_lab.reporting import Reporter

pytestmark = pytest.mark.slow

COMPOSE = Path(__file__).parents[2] / "compose"
PASSWORD = secrets.token_hex(8)
NGINX = b"events {} http { server { root /srv; auth_basic on; auth_basic_user_file /srv/users; } }"
PYPROJECT = '[project]\nname = "shop"\nversion = "1"'


class Project(Reporter):
    def __init__(self, root):
        self.root = root
        self.said = []

    def say(self, message):
        self.said.append(message)

    def ensure(self, files, dbt=False, needs=()):
        for name, content in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        paths = [self.root / name if name in files else None for name in ("requirements.txt", "packages.txt")]
        self.recipe = images.Recipe(self.root, *paths, dbt, needs)
        return images.ensure(COMPOSE, self.recipe, self).airflow


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def inside(image, script, *options, user="1234"):
    environment = ["--env=HOME=/tmp", "--env=USER=airflow"]
    return engine.docker("run", "--rm", f"--user={user}", *environment, *options, image, "sh", "-ec", script)


def wheel(name, code=""):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as files:
        about = f"{name}-1.dist-info"
        files.writestr(f"{name}.py", code)
        files.writestr(f"{about}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n")
        files.writestr(f"{about}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        files.writestr(f"{about}/RECORD", f"{name}.py,,\n{about}/METADATA,,\n{about}/WHEEL,,\n{about}/RECORD,,\n")
    return archive.getvalue()


@pytest.fixture
def index(project):
    """The address of an index that asks for a password, served by nginx in a container of its own."""
    served = {"simple/private/index.html": b'<a href="/private-1-py3-none-any.whl">private-1-py3-none-any.whl</a>'}
    served |= {f"{name}-1-py3-none-any.whl": wheel(name) for name in ("private", "linked")}
    served |= {"users": f"ann:{{PLAIN}}{PASSWORD}\n".encode(), "nginx.conf": NGINX}
    served["pins.txt"] = b"apache-airflow-providers-celery==3.0.0\ntabulate==0.9.0\n"
    container = engine.docker("run", "--detach", "--rm", project.ensure({}), "sleep", "600").strip()
    try:
        start = ["docker", "exec", "-i", container, "sh", "-c", "tar -xC /srv && nginx -c /srv/nginx.conf"]
        assert building.feed(start, served, print)[0] == 0
        yield engine.docker("inspect", "--format", "{{.NetworkSettings.Networks.bridge.IPAddress}}", container).strip()
    finally:
        engine.run("rm", "--force", container)


def test_any_user_has_what_tutorials_take_for_granted(project):
    script = """
        touch /usr/local/airflow/mine && test -f /opt/airflow/mine
        for program in curl wget git ip uv pip pytest; do command -v $program; done
        python -m pip --version
        python -c 'import debugpy, pandas, pyarrow, airflow.providers.http.hooks.http'
        python -c 'from airflow.providers.standard.utils.python_virtualenv import prepare_virtualenv
prepare_virtualenv("/tmp/task", "python", True, ["cowsay"])'
        /tmp/task/bin/python -c 'import cowsay, pandas'
        dbt --version
        test -x /usr/local/airflow/dbt_venv/bin/dbt
    """
    inside(project.ensure({}, dbt=True), script)


def test_a_project_gets_its_packages_from_everywhere_and_the_image_keeps_no_password(project, index):
    requirements = f"""
        --extra-index-url http://ann:${{INDEX_TOKEN}}@{index}/simple
        -c pins.txt
        -c http://ann:{PASSWORD}@{index}/pins.txt
        apache-airflow==2.10.3
        astronomer-cosmos
        private
        linked @ http://ann:{PASSWORD}@{index}/linked-1-py3-none-any.whl
        -e ./shop
    """
    files = {"requirements.txt": requirements, "pins.txt": "celery==5.5.3", ".env": f"INDEX_TOKEN={PASSWORD}"}
    files |= {"shop/pyproject.toml": PYPROJECT, "shop/shop/__init__.py": ""}
    image = project.ensure(files, needs=("apache-airflow-providers-amazon[s3fs]",))
    try:
        inside(image, "python -c 'import cosmos, linked, private, s3fs, shop, airflow.providers.amazon.aws.hooks.s3'")
        installed = images.installed(COMPOSE, project.recipe, image)
        assert {"apache-airflow==3.4.1", "celery==5.5.3", f"shop @ {(project.root / 'shop').as_uri()}"} <= {*installed}
        assert "tabulate==0.9.0" in installed
        assert any(message.startswith("Moved") and "celery 5.6.3 to 5.5.3" in message for message in project.said)
        places = "/build /tmp /root /etc /opt/lab /opt/venv/airflow/lib/*/site-packages/*.dist-info"
        assert inside(image, f"grep -rl {PASSWORD} {places} || true", user="0") == ""
        assert PASSWORD not in engine.docker("inspect", image) + engine.docker("history", "--no-trunc", image)
    finally:
        engine.run("rmi", image)


@pytest.mark.parametrize(
    ("files", "complaint"),
    [
        ({"requirements.txt": "cowsay\nsqlalchemy<2"}, "requirements.txt, line 2: sqlalchemy<2\n.*cannot be installed"),
        (
            {"requirements.txt": "apache-airflow-providers-amazon[s3fs]\npython-dateutil>=4"},
            "older than Airflow 3.*requirements.txt, line 2",
        ),
        (
            {"requirements.txt": "bad-1-py3-none-any.whl", "bad-1-py3-none-any.whl": wheel("bad", "import absent")},
            "bad 1 does not import: ModuleNotFoundError.*requirements.txt",
        ),
        ({"packages.txt": "jq\nno-such-thing"}, "packages.txt, line 2: no-such-thing\n"),
    ],
    ids=["conflict", "ancient provider", "does not import", "not in Debian"],
)
def test_what_would_not_work_is_refused_with_its_place(project, files, complaint):
    with pytest.raises(LabError, match=f"(?s){complaint}"):
        project.ensure(files)


def test_tasks_get_debians_packages_and_trust_what_the_host_trusts(project, monkeypatch):
    key, certificate = project.root / "key.pem", project.root / "ca.pem"
    names = ["-subj", "/CN=localhost", "-addext", "subjectAltName=DNS:localhost"]
    request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", *names, "-keyout", key, "-out", certificate]
    subprocess.run(request, check=True, capture_output=True)
    before = project.ensure({"packages.txt": "jq"})
    monkeypatch.setenv("PIP_CERT", str(certificate))
    image = project.ensure({"packages.txt": "jq"})
    script = f"""
        jq --version
        echo '{key.read_text()}{certificate.read_text()}' > /tmp/both.pem
        echo 'events {{}} http {{ server {{ listen 8443 ssl; return 200;
            ssl_certificate /tmp/both.pem; ssl_certificate_key /tmp/both.pem; }} }}' > /tmp/nginx.conf
        nginx -c /tmp/nginx.conf
        export URL=https://localhost:8443/
        curl --silent $URL
        wget --quiet -O - $URL
        python -c "import httpx, requests; httpx.get('$URL'); requests.get('$URL')"
        git ls-remote $URL
    """
    try:
        assert image != before
        inside(image, script, "--network=none", user="0")
    finally:
        engine.run("rmi", image, before)
