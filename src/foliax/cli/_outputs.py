"""What `fit` prints and writes, and the checks of where outputs may go."""

import json
import math
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import foliax
from foliax._files import check_writable
from foliax.cli._console import say, say_notes
from foliax.errors import InputError


def check(outputs: Mapping[str, Path | None], inputs: Sequence[Path]) -> None:
    """Refuse, before any work, an output that is unwritable or would lose a file."""
    taken = {f"the input {path}": path for path in inputs}
    for option, path in outputs.items():
        if path is None:
            continue
        for what, other in taken.items():
            if _same_file(path.expanduser(), other.expanduser()):
                raise InputError(
                    f"{option} {path} would replace {what}. Choose another name."
                )
        check_writable(path)
        taken[f"the file of {option}"] = path


def _same_file(first: Path, second: Path) -> bool:
    try:
        return first.samefile(second)
    except OSError:
        return os.path.realpath(first) == os.path.realpath(second)


def check_plots_installed() -> None:
    os.environ["MPLBACKEND"] = "agg"
    try:
        from foliax.plots import write_report  # noqa: F401
    except ImportError as error:
        raise InputError(str(error)) from None


def as_json(value: Any, indent: int | None = None) -> str:
    """JSON has no NaN or infinity, so those become null."""

    def finite(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: finite(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(finite, value))
        return None if isinstance(value, float) and not math.isfinite(value) else value

    return json.dumps(finite(value), indent=indent, allow_nan=False, default=str)


def _model(model: "foliax.Model | foliax.Fit") -> dict[str, Any]:
    return {
        "formula": model.formula,
        "family": model.family,
        "link": model.link,
        "priors": {name: str(prior) for name, prior in model.priors.items()},
        "notes": list(model.notes),
    }


def print_model(model: "foliax.Model", in_json: bool) -> None:
    if in_json:
        print(as_json(_model(model), indent=2), flush=True)
    else:
        say(str(model))


def print_fit(
    fit: "foliax.Fit", levels: bool, in_json: bool, prob: float, ratios: bool
) -> None:
    """A model that has no ratios gets a note, since an error would lose its results."""
    found = None
    try:
        found = fit.ratios(prob) if ratios else None
    except InputError as error:
        say_notes([str(error).partition(". ")[0] + "."])
    if not in_json:
        text = fit.describe(levels=levels, prob=prob, short=True)
        text = text.replace("which describe() lists", "which --levels lists")
        say(text.replace(". summary() has all", ". --levels shows all"))
        if found is not None:
            say(f"\n{foliax.tabulate(found)}")
        return
    posterior, summary = fit.trace["posterior"], fit.summary(levels, prob)
    results = {
        "converged": fit.converged,
        "interrupted": fit.interrupted,
        "warning": fit.verdict,
        "chains": posterior.sizes["chain"],
        "draws": posterior.sizes["draw"],
        "seed": int(posterior.attrs["seed"]),
        "parameters": summary.reset_index(names="name").to_dict("records"),
    }
    if found is not None:
        results["ratios"] = found.reset_index(names="name").to_dict("records")
    print(as_json(_model(fit) | results, indent=2), flush=True)
