import os
import time

from lab_runtime.pruning import prune


def test_logs_stay_within_their_age_and_size_oldest_first(tmp_path):
    for name, days in {"ancient/a.log": 40, "old/a.log": 3, "new/a.log": 2, "new/b.log": 1}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(b"x" * 5000)
        os.utime(tmp_path / name, (time.time() - days * 86400,) * 2)

    prune(tmp_path, most_bytes=10**9)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["new", "old"]
    prune(tmp_path, most_bytes=20_000)
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["a.log", "b.log", "new"]
