"""Which images a project gets, and when they are built. Docker is replaced by a dict."""

import json
import shutil
from pathlib import Path

import pytest

from airflow_lab.cluster import building, engine, images, layers, network
from airflow_lab.errors import LabError
from airflow_lab.reporting import Reporter

COMPOSE = Path(__file__).parents[2] / "compose"


class Project:
    def __init__(self, root):
        self.root = root
        self.files = Path(shutil.copytree(COMPOSE, root / "compose"))
        self.images = {}
        self.built = []

    def write(self, name, text):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_bytes(text.encode())

    def ensure(self, dbt=False):
        self.built.clear()
        paths = [
            path if path.exists() else None for path in (self.root / "requirements.txt", self.root / "packages.txt")
        ]
        return images.ensure(self.files, images.Recipe(self.root, *paths, dbt), Reporter())

    def record(self, name, what):
        self.images[name] = network.fingerprint()
        self.built.append(what)

    def certificates_in(self, *names):
        return self.images[names[-1]] if self.images.keys() >= set(names) else None


@pytest.fixture
def project(tmp_path, monkeypatch):
    project = Project(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(engine, "has_image", project.images.__contains__)
    monkeypatch.setattr(engine, "require_room", lambda *_: None)
    monkeypatch.setattr(images, "certificates_in", project.certificates_in)
    monkeypatch.setattr(images, "build_core", lambda name, *_: project.record(name, "core"))
    monkeypatch.setattr(layers, "add", lambda layer, _: project.record(layer.name, " ".join(layer.install[1:])))
    return project


def test_a_project_that_adds_nothing_runs_the_core_image(project):
    project.write("requirements.txt", "# nothing yet\n")
    project.write("packages.txt", "")
    built = project.ensure()
    assert (built.airflow, project.built) == (built.core, ["core"])


def test_only_the_layers_that_changed_are_built(project):
    core = project.ensure().core
    project.write("packages.txt", "jq")
    project.write("requirements.txt", "cowsay")
    assert project.ensure(dbt=True).core == core
    assert project.built == ["image/dbt.sh", "image/debian.sh jq", "image/install.py"]
    project.write("requirements.txt", "cowsay\nrich")
    project.ensure(dbt=True)
    assert project.built == ["image/install.py"]


def test_comments_line_ends_and_other_files_rebuild_nothing(project):
    project.write("requirements.txt", "cowsay")
    before = project.ensure()
    project.write("requirements.txt", "\ufeff# why\r\ncowsay\r\n")
    project.write("compose/Dockerfile", (COMPOSE / "Dockerfile").read_text().replace("\n", "\r\n"))
    project.write(".env", "A=1")
    assert (project.ensure(), project.built) == (before, [])


@pytest.mark.parametrize("name", ["more.txt", "pins.txt", "tools/tools.py", "compose/locks/airflow.txt"])
def test_the_tag_follows_every_file_that_is_pulled_in(project, name):
    project.write("requirements.txt", "-r more.txt\n-c pins.txt\n-e tools")
    for each in ("more.txt", "pins.txt", "tools/tools.py", "tools/pyproject.toml"):
        project.write(each, "")
    before = project.ensure()
    project.write(name, (project.root / name).read_text() + "rich\n")
    assert project.ensure().airflow != before.airflow


def test_an_indexs_password_is_needed_only_to_build(project):
    project.write("requirements.txt", "-i https://ann:${INDEX_TOKEN}@a.example\ncowsay")
    with pytest.raises(LabError, match=r"line 1 uses \$\{INDEX_TOKEN\}, which is not set"):
        project.ensure()
    project.write(".env", "INDEX_TOKEN=t0p")
    before = project.ensure()
    project.write(".env", "")
    assert project.ensure() == before


def test_each_ca_bundle_costs_one_thin_layer_once(project, monkeypatch):
    project.write("requirements.txt", "cowsay")
    before = project.ensure()
    project.write("ca.pem", "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n")
    for expected in ([""], []):
        with monkeypatch.context() as changed:
            changed.setenv("PIP_CERT", str(project.root / "ca.pem"))
            assert project.ensure().airflow != before.airflow
            assert project.built == expected
        assert (project.ensure(), project.built) == (before, [])


def test_a_failure_names_the_users_line_and_no_password(project, monkeypatch):
    def fail(*_):
        raise layers.Failed(["Because you require sqlalchemy<2 (https://ann:t0p@a.example), there is no solution"])

    monkeypatch.setattr(layers, "add", fail)
    project.write("requirements.txt", "cowsay\nSQLAlchemy<2")
    with pytest.raises(LabError, match=r"requirements\.txt, line 2: SQLAlchemy<2\n.*The lab is as it was") as caught:
        project.ensure()
    assert "cowsay" not in str(caught.value)
    assert "t0p" not in str(caught.value)


def test_buildkits_excerpt_does_not_hide_the_cause():
    output = ["#7 1.52 E: Unable to locate package", "------", *["  12 | >>> RUN"] * 30]
    assert building.cause(output) == "E: Unable to locate package"


def test_dockers_own_proxies_are_found(tmp_path, monkeypatch):
    (tmp_path / "config.json").write_text(json.dumps({"proxies": {"default": {"httpsProxy": "http://proxy.example"}}}))
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    assert network.docker_proxies() == dict.fromkeys(("https_proxy", "HTTPS_PROXY"), "http://proxy.example")


@pytest.mark.parametrize("lock", sorted(COMPOSE.glob("locks/*.txt")), ids=lambda path: path.name)
def test_locks_name_no_registry(lock):
    assert "://" not in lock.read_text()
