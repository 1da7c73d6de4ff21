"""Reading a project's requirements and packages files."""

from pathlib import Path

import pytest

from airflow_lab.cluster import lines, requirements
from airflow_lab.errors import LabError

LOCKED = {
    "apache-airflow": "3.4.1",
    "apache-airflow-core": "3.4.1",
    "apache-airflow-task-sdk": "1.4.1",
    "apache-airflow-providers-celery": "3.26.0",
}
CONSTRAINTS = "https://raw.githubusercontent.com/apache/airflow/constraints-{}/constraints-{}.txt"


@pytest.fixture
def read(tmp_path):
    def write_and_read(text, others=None, name="requirements.txt", needs=()):
        for path, content in ({name: text} | (others or {})).items():
            (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / path).write_bytes(content if isinstance(content, bytes) else content.encode())
        return requirements.read(tmp_path / name, tmp_path, LOCKED, needs)

    return write_and_read


def texts(found):
    return [line.text for line in found]


def test_comments_line_ends_and_a_bom_make_no_difference(read):
    wanted = read("\ufeff# ours\r\n\r\n  cowsay==6.1\t# why\r\nrich \\\r\n  >=13\r\n")
    assert [str(line) for line in wanted.requirements] == [
        "requirements.txt, line 3: cowsay==6.1",
        "requirements.txt, line 4: rich >=13",
    ]


@pytest.mark.parametrize(
    "line",
    [
        'cowsay[a,b]>=6; python_version >= "3.9"',
        "cowsay==6.1 --hash=sha256:aa --hash=sha256:bb",
        "tools @ git+https://example.com/tools.git@v1#subdirectory=python",
        "git+ssh://git@example.com/tools.git#egg=tools",
        "https://example.com/tools-1.0-py3-none-any.whl",
        "apache-airflow[amazon]>=3",
    ],
)
def test_what_pip_reads_is_passed_on_as_it_is(read, line):
    wanted = read(line)
    assert (texts(wanted.requirements), wanted.notes) == ([line], [])


@pytest.mark.parametrize("include", ["-r base.txt", "-rbase.txt", "--requirement=base.txt", '--requirement "base.txt"'])
def test_other_files_are_found_beside_the_one_that_names_them(read, include):
    others = {"reqs/base.txt": "rich\n-c ../pins.txt\n-r main.txt", "pins.txt": "rich<15"}
    wanted = read(f"{include}\ncowsay", others, name="reqs/main.txt")
    assert texts(wanted.requirements) == ["rich", "cowsay"]
    assert [str(line) for line in wanted.constraints] == ["pins.txt, line 1: rich<15"]


def test_a_linked_file_finds_the_files_beside_its_target(tmp_path, read):
    read("-r base.txt", {"shared/base.txt": "rich"}, name="shared/all.txt")
    (tmp_path / "requirements.txt").symlink_to("shared/all.txt")
    assert texts(requirements.read(tmp_path / "requirements.txt", tmp_path, LOCKED).requirements) == ["rich"]


def test_options_become_uvs(read):
    wanted = read("-i https://a.example/simple --trusted-host a.example\n--pre\n--prefer-binary\n-f https://b.example")
    assert texts(wanted.options) == [
        "--index-url=https://a.example/simple",
        "--trusted-host=a.example",
        "--prerelease=allow",
        "--find-links=https://b.example",
    ]


def test_what_stand_ins_need_is_added(read):
    assert texts(read("rich", needs=("s3fs", "s3fs")).requirements) == ["rich", "s3fs"]


def test_a_pin_of_another_airflow_is_set_aside_and_its_extras_stay(read):
    wanted = read("Apache_Airflow[amazon]==2.10.3 --hash=sha256:aa")
    assert texts(wanted.requirements) == ["Apache_Airflow[amazon]"]
    assert wanted.notes == [
        "requirements.txt, line 1: Apache_Airflow[amazon]==2.10.3 is set aside: the lab runs apache-airflow 3.4.1."
    ]


@pytest.mark.parametrize("place", [CONSTRAINTS.format("2.10.3", "3.11"), "/usr/local/airflow/dags/constraints.txt"])
def test_another_airflows_constraints_are_set_aside(read, place):
    saved = '# via "eager-upgrade" mechanism of PIP. For the "v2-10-test" branch of Airflow.\nSQLAlchemy==1.4.54'
    wanted = read(f'--constraint "{place}"\nrich', {"dags/constraints.txt": saved})
    assert (wanted.options, wanted.constraints) == ([], [])
    assert "line 1: these constraints are for Airflow 2.10" in wanted.notes[0]


def test_this_airflows_constraints_are_taken_for_the_labs_python(read):
    wanted = read(f"-c {CONSTRAINTS.format('3.4.1', '3.11')}")
    assert texts(wanted.options) == [f"--constraints={CONSTRAINTS.format('3.4.1', '3.13')}"]


def test_psycopg2_needs_no_compiler(read):
    assert texts(read("psycopg2>=2.9").requirements) == ["psycopg2-binary>=2.9"]


@pytest.mark.parametrize(
    ("line", "sent"),
    [
        ("./libs/tools", "file:///build/local/0"),
        ("-e libs/tools[fast]", "file:///build/local/0[fast]"),
        ("-e file:libs/tools#egg=tools", "file:///build/local/0"),
        (r".\libs\tools", "file:///build/local/0"),
        ('tools @ ./libs/tools ; os_name == "posix"', 'tools @ file:///build/local/0 ; os_name == "posix"'),
    ],
)
def test_a_local_package_is_sent_without_secrets_or_leftovers(tmp_path, read, line, sent):
    names = ["pyproject.toml", "tools/a.py", ".env", "prod.env", "tools/__pycache__/a.pyc", "env/pyvenv.cfg", "build/a"]
    others = {f"libs/tools/{name}": "" for name in names} | {".env": "SECRET=1"}
    (tmp_path / "libs/tools").mkdir(parents=True)
    (tmp_path / "libs/tools/settings").symlink_to("../../.env")
    (tmp_path / "libs/tools/circle").symlink_to("..")
    wanted = read(line, others)
    assert texts(wanted.requirements) == [sent]
    assert sorted(wanted.files) == ["local/0/pyproject.toml", "local/0/tools/a.py"]


def test_a_project_that_is_a_package_sends_only_the_package(read):
    package = ["README.md", "src/shop/a.py", "helpers/__init__.py"]
    rest = [".env", "lab.toml", "airflow_settings.yaml", "dags/__init__.py", "data/a.csv", ".lab/x", "tests/a.py"]
    settings = {"pyproject.toml": '[project]\nname = "shop"\n[tool.ruff]\nsrc = ["dags"]'}
    wanted = read("-e .", dict.fromkeys(package + rest, "") | settings)
    assert {name.removeprefix("local/0/") for name in wanted.files} == {*package, *settings, "requirements.txt"}


def test_wheels_are_sent_by_path_or_by_folder(read):
    others = {"plugins/a-1-py3-none-any.whl": "a", "plugins/hook.py": "", "b-1+x-py3-none-any.whl": "b"}
    wanted = read("--find-links /usr/local/airflow/plugins\na\nb-1+x-py3-none-any.whl", others)
    assert texts(wanted.options) == ["--find-links=file:///build/local/0"]
    assert {name for name, content in wanted.files.items() if content} == {
        "local/0/a-1-py3-none-any.whl",
        "local/1/b-1+x-py3-none-any.whl",
    }


def test_variables_come_from_the_shell_and_then_from_the_env_file(read, monkeypatch):
    monkeypatch.setenv("INDEX_USER", "ann")
    wanted = read("-i https://${INDEX_USER}:${INDEX_TOKEN}@a.example", {".env": "INDEX_USER=bo\nINDEX_TOKEN=t0p"})
    assert texts(wanted.options) == ["--index-url=https://ann:t0p@a.example"]
    assert "t0p" not in str(wanted.options[0])


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("rich\npandas=2.0", "(?s)requirements.txt, line 2: pandas=2.0.*not a requirement"),
        ("pip install rich", "not a requirement"),
        ("airflow", "not Airflow"),
        ("-r gone.txt", "line 1: gone.txt does not exist"),
        ("-r .", "cannot be read"),
        ("-r", "needs a value"),
        ("--upgrade", "not an option"),
        ("- rich", "not an option"),
        ("./", "neither a wheel nor a folder with pyproject.toml"),
        ("rich".encode("utf-16"), "requirements.txt is not UTF-8"),
    ],
)
def test_a_mistake_is_named_with_its_place(read, text, complaint):
    with pytest.raises(LabError, match=complaint):
        read(text)


def debian(folder: Path, text: str):
    (folder / "packages.txt").write_bytes(text.encode())
    return texts(lines.debian_packages(folder / "packages.txt", folder))


def test_debian_packages_are_read_one_or_several_a_line(tmp_path):
    assert debian(tmp_path, "\ufeffjq # why\r\n\r\ng++ libpq-dev=17.*\r\n") == ["jq", "g++", "libpq-dev=17.*"]


@pytest.mark.parametrize("text", ["-y", "jq,gcc", "nginx-", "apt-get install jq && true"])
def test_anything_else_in_the_packages_file_is_refused(tmp_path, text):
    with pytest.raises(LabError, match=r"packages\.txt, line 1: .* is not the name of a Debian package"):
        debian(tmp_path, text)
