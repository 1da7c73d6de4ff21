import pytest

from airflow_lab.errors import LabError
from airflow_lab.project.folder import Project
from airflow_lab.warehouse import migrations


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ('requirement = "a.txt"', "lab.toml: There is no key 'requirement'. Nearest: requirements"),
        ("[drills.my_dag]\nignor = []", r"lab.toml, \[drills.my_dag\]: There is no key 'ignor'. Nearest: ignore"),
        ('[drills."a.b"]\nignore = "t"', r'\[drills."a.b"\]: ignore must be a list'),
        ("[drills.a.b]\nignore = []", "A name with a dot needs quotes"),
        ("[drills.d]\ntimeout = 0", "timeout must be a whole number of seconds, not 0"),
        ("[drill.d]", "Nearest: drills"),
        ('[drills]\ndate = "2024-01-01"', r"under the heading \[drills.date\]"),
        ('[env]\nA = "b"\ncarry = ["A"]', "carry belongs at the top of the file"),
        ('[env]\nA = ["b"]', r"\[env\]: A must be a text"),
        ('dbt = "true"', "true or false, without quotes"),
        ('dags = "dgas"', "dags: There is no folder 'dgas'. Nearest: dags"),
        ('dags = "../dags"', "must be a path below"),
        ('compose = "Makefil"', "Nearest: Makefile"),
        ('tool = "0.2"', "must be a range of versions"),
        ('tool = ">=9"\nnew_key = 1', "needs airflow-lab >=9"),
        ('[stand_ins]\ndwh = "postgress"', r"\[stand_ins\]: dwh: 'postgress' is not a stand-in"),
        ('[hosts."https://a.test"]', "with no http://"),
        ('[hosts."a.test"]\nreads = ["/login"]', "a method and a path"),
        ('[drills.d]\nopen = ["a.test"]', "a name with its port"),
        ('folders = ["a:b"]', "with a full path"),
        ("[d", "not valid TOML"),
    ],
)
def test_a_mistake_is_named_with_its_place_and_the_nearest_spelling(declare, text, says):
    with pytest.raises(LabError, match=says):
        declare(text)


def test_the_file_as_windows_saves_it_and_a_date_without_quotes_mean_the_same(project):
    (project.root / "lab.toml").write_bytes("\ufeff[drills.d]\r\ndate = 2024-01-15\r\n".encode())
    assert Project.find(project.dags).config.drill("d").date == "2024-01-15"


def test_migrations_keep_the_names_that_warehouses_have_stored(project, declare):
    for name in ("plugins/shop/migrations/001_a.sql", "sql/002_b.sql", "sql/001_c.sql"):
        (project.root / name).parent.mkdir(parents=True, exist_ok=True)
        (project.root / name).touch()

    def names(project):
        return [migrations.ledger_name(project, path) for path in migrations.files(project)["warehouse"]]

    assert names(project) == ["shop/001_a"]
    both = declare('migrations = ["sql/*.sql", "plugins/*/migrations/*.sql"]')
    assert names(both) == ["sql/001_c.sql", "sql/002_b.sql", "shop/001_a"]
