"""What a drill found, and its JSON and JUnit forms."""

import json
import re
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field, fields, is_dataclass, replace
from enum import StrEnum
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from airflow_lab.drills.checker.comparison import Difference


class Verdict(StrEnum):
    PASS = "PASS"
    FAIL = "FAIL"
    INCONCLUSIVE = "INCONCLUSIVE"
    NOT_APPLICABLE = "n/a"


class Ending(StrEnum):
    FINISHED = "finished"
    INTERRUPTED = "interrupted"
    OWN_ERROR = "an error in airflow-lab"


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    """Nothing tried is no pass."""
    seen = set(verdicts)
    return next(
        (one for one in (Verdict.FAIL, Verdict.INCONCLUSIVE, Verdict.PASS) if one in seen), Verdict.INCONCLUSIVE
    )


def masked(value: Any, mask: Callable[[str], str]) -> Any:
    """A copy with every text in it masked."""
    if is_dataclass(value) and not isinstance(value, type):
        return replace(value, **{one.name: masked(getattr(value, one.name), mask) for one in fields(value)})
    if isinstance(value, list):
        return [masked(item, mask) for item in value]
    return mask(value) if type(value) is str else value


@dataclass
class Trial:
    """One run under one fault."""

    scenario: str
    fault: str
    verdict: Verdict = Verdict.PASS
    tries: int | None = None
    """The most tries that any one task took."""
    recovery_seconds: float | None = None
    note: str = ""
    story: list[str] = field(default_factory=list)
    """For a failure: what each try wrote, and where the fault struck."""
    differences: list[Difference] = field(default_factory=list)
    error: str | None = None
    cause: str | None = None
    repeat: str | None = None
    """The command that plays this scenario again."""

    @property
    def findings(self) -> list[str]:
        return [*([self.error] if self.error else []), *(difference.summary for difference in self.differences)]


@dataclass
class DagReport:
    dag: str
    date: str = ""
    trials: list[Trial] = field(default_factory=list)
    changed: list[str] = field(default_factory=list)
    """What the clean run wrote."""
    compared: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    """Values within what was compared that may differ, such as load times."""
    not_judged: list[str] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    """What callbacks sent, and posts to chat services. They fail nothing."""
    recorded: list[str] = field(default_factory=list)
    """Files of replies that this drill added to the project."""

    @property
    def verdict(self) -> Verdict:
        return worst(trial.verdict for trial in self.trials)


@dataclass(repr=False)
class Report:
    """True when every DAG passed."""

    folder: Path
    """Holds report.json, junit.xml and every trial's task logs."""
    started: str
    dags: list[DagReport] = field(default_factory=list)
    not_carried: list[str] = field(default_factory=list)
    seconds: float = 0
    ending: Ending = Ending.FINISHED
    error: str | None = None

    @property
    def verdict(self) -> Verdict:
        return worst(dag.verdict for dag in self.dags) if self.ending is Ending.FINISHED else Verdict.INCONCLUSIVE

    @property
    def deciding_trials(self) -> list[Trial]:
        return [trial for dag in self.dags for trial in dag.trials if trial.verdict is self.verdict]

    @property
    def summary(self) -> str:
        tried = sum(trial.verdict is not Verdict.NOT_APPLICABLE for dag in self.dags for trial in dag.trials)
        names, alike = ", ".join(dag.dag for dag in self.dags if dag.verdict is self.verdict), self.deciding_trials
        if self.ending is not Ending.FINISHED:
            detail = f" ({self.error.splitlines()[0][:200]}; see error.txt)" if self.error else ""
            return f"INCONCLUSIVE: the drill ended after {tried} trials: {self.ending}{detail}."
        if self.verdict is Verdict.PASS:
            return f"PASS: the data of {names} matched a clean run in all {tried} trials ({self.seconds:.0f} s)."
        if self.verdict is Verdict.FAIL:
            return f"FAIL: {names} did not match a clean run, or did not recover, in {len(alike)} of {tried} trials."
        return f"INCONCLUSIVE: {names}: {alike[0].note.splitlines()[0] if alike else 'no scenario applies.'}"

    def __bool__(self) -> bool:
        return self.verdict is Verdict.PASS

    def __repr__(self) -> str:
        lines = [
            f"{trial.scenario}, {trial.fault}: {text}"
            for trial in self.deciding_trials
            for text in (trial.findings if trial.verdict is Verdict.FAIL else [trial.note])
            if not self
        ]
        return "\n".join([self.summary, *lines])

    def mask(self, mask: Callable[[str], str]) -> None:
        self.dags, self.error = masked(self.dags, mask), masked(self.error, mask)

    def as_json(self) -> dict[str, Any]:
        dags = [asdict(dag) | {"verdict": dag.verdict} for dag in self.dags]
        return asdict(self) | {
            "verdict": self.verdict,
            "summary": self.summary,
            "folder": str(self.folder),
            "dags": dags,
        }

    def as_junit(self) -> str:
        tags = {Verdict.FAIL: "failure", Verdict.INCONCLUSIVE: "error", Verdict.NOT_APPLICABLE: "skipped"}
        suites = ElementTree.Element("testsuites", name="airflow-lab drill")
        for dag in self.dags:
            verdicts = [trial.verdict for trial in dag.trials]
            counts = {"failures": Verdict.FAIL, "errors": Verdict.INCONCLUSIVE, "skipped": Verdict.NOT_APPLICABLE}
            totals = {name: str(verdicts.count(verdict)) for name, verdict in counts.items()}
            suite = ElementTree.SubElement(suites, "testsuite", totals, name=dag.dag, tests=str(len(verdicts)))
            for trial in dag.trials:
                case = ElementTree.SubElement(
                    suite, "testcase", classname=dag.dag, name=f"{trial.scenario}: {trial.fault}"
                )
                if trial.verdict in tags:
                    detail = ElementTree.SubElement(case, tags[trial.verdict], message=trial.cause or trial.note)
                    detail.text = "\n".join([*trial.story, *trial.findings, trial.repeat or ""])
        if self.ending is not Ending.FINISHED:
            suite = ElementTree.SubElement(suites, "testsuite", name="drill", tests="1", errors="1")
            ElementTree.SubElement(
                ElementTree.SubElement(suite, "testcase", name="ended"), "error", message=self.summary
            )
        # XML has no way to hold these.
        return re.sub(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff]", "?", ElementTree.tostring(suites, "unicode"))

    def save(self) -> None:
        (self.folder / "report.json").write_text(json.dumps(self.as_json(), indent=2))
        (self.folder / "junit.xml").write_text(self.as_junit(), encoding="utf-8")
