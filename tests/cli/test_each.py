import io

import numpy as np
import pandas as pd
import pytest

import foliax


@pytest.fixture
def shops(tmp_path):
    x, y = np.random.default_rng(0).normal(size=(2, 45)).round(3)
    y[15:30] = 1
    data = pd.DataFrame({"shop": np.repeat(["07", "7", "=8"], 15), "x": x, "y": y})
    data.to_csv(path := tmp_path / "shops.csv", index=False)
    return data, path


def test_each_level_has_its_lines_and_a_failure_its_cause(run, shops):
    data, path = shops
    status, out, err = run("fit", "y ~ x", path, "--by", "shop", "--seed", 1)
    table = pd.read_csv(io.StringIO(out), dtype={"shop": str})
    assert status == 3 and "1 of 3 levels is 'failed'" in err
    assert list(table.shop) == ["07"] * 3 + ["7"] + ["'=8"] * 3
    assert "response is constant" in table.message[3] and np.isnan(table["mean"][3])
    alone = foliax.fit_each("y ~ x", data[:15], by="shop", seed=1, progress=False)
    np.testing.assert_allclose(table["mean"][:3], alone.table["mean"], rtol=1e-12)


def test_the_table_goes_to_a_file_and_options_of_one_fit_are_refused(run, shops):
    data, path = shops
    data.assign(kind="a")[:15].to_csv(path, index=False)
    given, output = ("fit", "y ~ x", path, "--by", "shop"), path.with_name("out.json")
    assert run(*given, "--by", "kind", "--levels", "-o", output)[0] == 0
    assert list(pd.read_json(output))[:4] == ["shop", "kind", "parameter", "mean"]
    assert "takes no --report" in run(*given, "--report", path.with_name("a.html"))[2]
    assert ".csv or .json" in run(*given, "-o", path.with_name("fit.nc"))[2]
