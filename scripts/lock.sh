#!/bin/sh
# Rewrites every lock file: versions and hashes, no download addresses. Pass --upgrade to move versions.
set -eu
cd "$(dirname "$0")/.."
lock="${UV:-.venv/bin/uv} pip compile --quiet --generate-hashes --no-header --no-annotate $*"
for name in airflow dbt; do
    $lock --python-version 3.13 --python-platform linux "compose/locks/$name.in" -o "compose/locks/$name.txt"
done
for name in s3 mail; do
    $lock --python-version 3.13 --python-platform linux "compose/stand_ins/$name/requirements.in" \
        -o "compose/stand_ins/$name/requirements.txt"
done
any="--universal --python-version 3.11"
$lock $any compose/locks/uv.in -o compose/locks/uv.txt
$lock $any pyproject.toml --group build --group dev -o scripts/locks/dev.txt
$lock $any pyproject.toml --group build -c scripts/locks/dev.txt -o scripts/locks/tool.txt
