"""`make bench`."""

import os
import sys
from pathlib import Path
from statistics import median
from typing import Annotated, Any

import typer

from airflow_lab.cli import options
from airflow_lab.cli.options import Format
from airflow_lab.cli.terminal import show, show_json, show_rows, show_table
from airflow_lab.cluster import engine
from airflow_lab.errors import LabError, unknown
from airflow_lab.project.folder import Project
from bench import measures, sides, waits

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


def spread(values: list[float]) -> str:
    return f"{median(values):.1f} ({min(values):.1f} to {max(values):.1f})"


def time_waits(groups: list[str], format: Format) -> None:
    with sides.fresh(sides.OurLab, Project.find(Path.cwd())) as side:
        side.start()
        figures = []
        for group in groups:
            for what, value, unit in waits.GROUPS[group](side):
                print(f"{what}: {value:.2f} {unit}", file=sys.stderr)
                figures.append({"measure": what, "lab": round(value, 2), "unit": unit})
    (show_json if format is Format.json else show_rows)(figures)


@app.command()
def bench(
    only: Annotated[str, typer.Option(help="Measures, with commas between; or `waits`.")] = ",".join(measures.MEASURES),
    rounds: Annotated[int, typer.Option(min=1)] = 3,
    format: options.Formatted = Format.text,
) -> None:
    wanted = only.split(",")
    if set(wanted) <= {"waits", *waits.GROUPS}:
        time_waits(list(waits.GROUPS) if "waits" in wanted else wanted, format)
        return
    for name in set(wanted) - set(measures.MEASURES):
        raise unknown("measure", name, measures.MEASURES)
    samples: dict[str, dict[str, list[float]]] = {name: {"lab": [], "stock": []} for name in wanted}
    for number in range(1, rounds + 1):
        for label, kind in (("lab", sides.OurLab), ("stock", sides.Stock)):
            with sides.fresh(kind, Project.find(Path.cwd())) as side:
                found = measures.take(side, set(wanted))
            print(
                f"Round {number}, {label}:", *(f"{name} {value:.2f}" for name, value in found.items()), file=sys.stderr
            )
            for name, value in found.items():
                samples[name][label].append(value)
    results: list[dict[str, Any]] = [
        {
            "measure": name,
            "lab": (lab := median(one["lab"])),
            "stock": (stock := median(one["stock"])),
            "ratio": stock / lab,
        }
        for name, one in samples.items()
    ]
    if format is Format.json:
        show_json(results)
        return
    rows = []
    for result in results:
        name, (unit, target) = result["measure"], measures.MEASURES[result["measure"]]
        verdict = "met" if result["ratio"] >= target else "missed"
        rows.append([name, unit, *map(spread, samples[name].values()), round(result["ratio"], 1), target, verdict])
    show_table(["measure", "unit", "lab", "stock", "ratio", "target", ""], rows)
    version = engine.docker("version", "--format", "{{.Server.Version}}").strip()
    show(f"Medians (and range) of {rounds} rounds. {os.cpu_count()} cores, Engine {version}.")


try:
    app(options.normalise(sys.argv[1:]))
except LabError as error:
    sys.exit(str(error))
