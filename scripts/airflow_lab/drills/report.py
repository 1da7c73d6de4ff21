"""What a drill found, and its JSON and JUnit forms."""

import json
import re
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

PASS, FAIL, INCONCLUSIVE, NOT_APPLICABLE = "PASS", "FAIL", "INCONCLUSIVE", "n/a"


def worst(verdicts: Iterable[str]) -> str:
    """Nothing tried is no pass."""
    seen = set(verdicts)
    return next((verdict for verdict in (FAIL, INCONCLUSIVE, PASS) if verdict in seen), INCONCLUSIVE)


@dataclass(frozen=True)
class Difference:
    name: str
    state: str
    """different, missing or unexpected"""
    columns: list[str]
    extra: int
    extra_rows: list[list[str | None]]
    missing: int
    missing_rows: list[list[str | None]]

    @property
    def has_data(self) -> bool:
        """False for a new table with no rows, and for a new CSV file with only a header."""
        if self.name.endswith(".csv") and (self.extra, self.missing) == (1, 0):
            return any(re.search(r"\d", value or "") for value in self.extra_rows[0]) or not self.columns
        return bool(self.extra or self.missing)

    @property
    def summary(self) -> str:
        if self.state != "different":
            return f"{self.name} is {self.state}"
        counts = [f"{count:,} {word}" for count, word in ((self.extra, "extra"), (self.missing, "missing")) if count]
        return f"{self.name} has {' and '.join(counts)} row(s)"


@dataclass
class Trial:
    scenario: str
    fault: str
    verdict: str = PASS
    tries: int | None = None
    """The most tries that any one task took."""
    recovery_seconds: float | None = None
    note: str = ""
    differences: list[Difference] = field(default_factory=list)
    error: str | None = None
    cause: str | None = None
    repeat: str | None = None

    @property
    def findings(self) -> list[str]:
        return [*([self.error] if self.error else []), *(difference.summary for difference in self.differences)]


@dataclass
class DagReport:
    dag: str
    date: str = ""
    trials: list[Trial] = field(default_factory=list)
    compared: list[str] = field(default_factory=list)
    changed: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)

    @property
    def verdict(self) -> str:
        return worst(trial.verdict for trial in self.trials)


@dataclass(repr=False)
class Report:
    """True when every DAG passed."""

    folder: Path
    started: str
    dags: list[DagReport] = field(default_factory=list)
    not_carried: list[str] = field(default_factory=list)
    seconds: float = 0

    @property
    def verdict(self) -> str:
        return worst(dag.verdict for dag in self.dags)

    @property
    def summary(self) -> str:
        tried = [(dag, trial) for dag in self.dags for trial in dag.trials if trial.verdict != NOT_APPLICABLE]
        names = ", ".join(dag.dag for dag in self.dags if dag.verdict == self.verdict)
        alike = [trial for _, trial in tried if trial.verdict == self.verdict]
        if self.verdict == PASS:
            return f"PASS: {names} left the right data in all {len(tried)} trials ({self.seconds:.0f} s)."
        if self.verdict == FAIL:
            return f"FAIL: {names} left wrong data or did not recover in {len(alike)} of {len(tried)} trials."
        return f"INCONCLUSIVE: {names}: {alike[0].note.splitlines()[0] if alike else 'no scenario applies.'}"

    def __bool__(self) -> bool:
        return self.verdict == PASS

    def __repr__(self) -> str:
        findings = [f"{trial.scenario}: {line}" for dag in self.dags for trial in dag.trials for line in trial.findings]
        return "\n".join([self.summary, *findings])

    def as_json(self) -> dict[str, Any]:
        dags = [asdict(dag) | {"verdict": dag.verdict} for dag in self.dags]
        return asdict(self) | {
            "verdict": self.verdict,
            "summary": self.summary,
            "folder": str(self.folder),
            "dags": dags,
        }

    def as_junit(self) -> str:
        tags = {FAIL: "failure", INCONCLUSIVE: "error", NOT_APPLICABLE: "skipped"}
        suites = ElementTree.Element("testsuites", name="airflow-lab drill")
        for dag in self.dags:
            verdicts = [trial.verdict for trial in dag.trials]
            counts = {"failures": FAIL, "errors": INCONCLUSIVE, "skipped": NOT_APPLICABLE}
            totals = {name: str(verdicts.count(verdict)) for name, verdict in counts.items()}
            suite = ElementTree.SubElement(suites, "testsuite", totals, name=dag.dag, tests=str(len(verdicts)))
            for trial in dag.trials:
                case = ElementTree.SubElement(
                    suite, "testcase", classname=dag.dag, name=f"{trial.scenario}: {trial.fault}"
                )
                if trial.verdict in tags:
                    detail = ElementTree.SubElement(case, tags[trial.verdict], message=trial.cause or trial.note)
                    detail.text = "\n".join([*trial.findings, trial.repeat or ""])
        # XML has no way to hold these.
        return re.sub(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff]", "?", ElementTree.tostring(suites, "unicode"))

    def save(self) -> None:
        (self.folder / "report.json").write_text(json.dumps(self.as_json(), indent=2))
        (self.folder / "junit.xml").write_text(self.as_junit(), encoding="utf-8")


def likely_cause(trial: Trial) -> str:
    extra = any(difference.extra or difference.state == "unexpected" for difference in trial.differences)
    missing = any(difference.missing or difference.state == "missing" for difference in trial.differences)
    if trial.scenario == "order":
        if "together" in trial.fault:
            return (
                "Runs get in each other's way: give each run its own staging path or table, or set max_active_runs=1."
            )
        return (
            "The result depends on which date ran last: a run deletes or overwrites what belongs to other dates. "
            "If that is meant, list it under `snapshots` in lab.toml."
        )
    if trial.error:
        return "A task cannot run a second time: its first try moved, deleted or created something that it relies on."
    if extra and not missing:
        return "A second try adds its rows again: replace the period in one transaction, upsert, or overwrite the file."
    if missing and not extra:
        return "A second try skips or undoes work: it was marked done, or its input moved, before the data was safe."
    return (
        "A second try builds on the first, as a counter does: compute the value from the input, not from the old value."
    )
