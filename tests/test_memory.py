from types import SimpleNamespace

import pytest

import foliax
from foliax import _memory
from tests.regression.simulate import table


def test_draws_that_memory_cannot_hold_are_refused_before_any_work(monkeypatch):
    model = foliax.Model("y ~ x + (1 | many)", table("gaussian"))
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=2e9))
    monkeypatch.delattr("foliax.regression._sample.build_problem")
    with pytest.raises(
        foliax.InputError, match=r"about \d\.\d GB.*2\.0 GB.*fewer draws"
    ):
        model.fit(chains=40, draws=100_000)


@pytest.mark.parametrize(
    ("membership", "folder", "limit", "usage", "prefix"),
    [
        ("0::/job/step", "job", "memory.max", "memory.current", ""),
        ("0::/", "", "memory.max", "memory.current", ""),
        (
            *("5:cpu:/\n4:memory:/docker/unseen\n0::/", "memory"),
            *("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
        ),
    ],
)
def test_the_limit_of_a_container_or_a_job_counts(
    membership, folder, limit, usage, prefix, tmp_path, monkeypatch
):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=9e9))
    monkeypatch.setattr(_memory, "GROUPS", tmp_path)
    monkeypatch.setattr(_memory, "MEMBERSHIP", tmp_path / "cgroup")
    _memory.check_memory(8e9, "It", "")

    (tmp_path / "cgroup").write_text(membership)
    (group := tmp_path / folder).mkdir(exist_ok=True)
    (group / limit).write_text("1000000000\n")
    (group / usage).write_text("900000000\n")
    cached = f"{prefix}active_file 100000000\n{prefix}inactive_file 200000000\n"
    (group / "memory.stat").write_text(cached)
    _memory.check_memory(4e8, "It", "")
    with pytest.raises(foliax.InputError, match=r"401 MB.*400 MB is.*job's limit"):
        _memory.check_memory(4.01e8, "It", "")

    (group / limit).write_text("max\n")
    _memory.check_memory(8e9, "It", "")
