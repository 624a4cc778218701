"""One model, fitted to each level of a table on its own."""

import inspect
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from foliax import inference
from foliax.errors import ConvergenceWarning, InputError, some, unknown, warn
from foliax.regression._fit import Fit
from foliax.regression._sample import draw
from foliax.regression._stated import Stated, state
from foliax.regression.analysis import choose_seed, moments, summary_columns
from foliax.regression.analysis._draws import stream
from foliax.regression.many._jobs import Outcome, attempt, run_jobs
from foliax.regression.many._levels import Levels, Rows, baselines

if TYPE_CHECKING:
    from foliax.samplers import Method

STATUSES = "converged", "unconverged", "recoded", "failed", "not run"
STATED = {"family": "gaussian", "link": None, "priors": None}
"""The defaults of `foliax.fit` that `state` does not have."""
FOR_ONE_FIT = "checkpoint", "split"
_ONE_ROW = "`row`"
"""Names the index of a level's only row, which the table does without."""


def fit_each(
    formula: str | Sequence[str],
    data: Any,
    *,
    by: str | Sequence[str],
    summarise: Callable[[Fit], Any] | None = None,
    chains: int | None = None,
    draws: int | None = None,
    method: "str | Method" = "auto",
    seed: int | None = None,
    cores: int | None = None,
    progress: bool = True,
    **options: Any,
) -> "Fits":
    """Fit a model to the rows of each level of `by`, as `foliax.fit` would.

    Levels share nothing, and default priors are scaled to each one's own rows.

    Args:
        by: A column, or several.
        summarise: Turns a level's `Fit` into its rows of the table: a DataFrame, or for
            one row a dict or a Series. By default it is `Fit.summary`.
        seed: With a level's label, it fixes that level's draws.
        cores: So many processes share the levels. By default, as many as pay.
        options: The others of `foliax.fit`, but for `checkpoint` and `split`.

    Ctrl-C returns the levels that are done, with a warning.

    Raises:
        InputError: If no level can be fitted.

    Warns:
        ConvergenceWarning: If any level has not converged.
        UserWarning: If any has failed, or compares with another baseline than the rest.
    """
    _check_options(options)
    if not (summarise is None or callable(summarise)):
        raise InputError("summarise must be a function that takes a Fit.")
    settings = inference.Settings(chains, draws, choose_seed(seed), progress=False)
    names: Any = list(dict.fromkeys(by)) if isinstance(by, list | tuple) else [by]
    if not (names and all(isinstance(name, str) for name in names)):
        raise InputError("by must name a column, or several in a list.")
    levels = Levels.of(
        data, names, options.pop("weights", None), _hides(formula, names)
    )
    options["centred"] = options.pop("center_predictors", True)
    shared = {k: v if k == "family" else deepcopy(v) for k, v in options.items()}
    model = _Model(formula, STATED | shared, settings, method, summarise)
    _check_model(model, levels)
    outcomes = run_jobs(
        model.run, levels.rows, len(levels.labels), cores=cores, progress=progress
    )
    status = _status(model, levels, outcomes)
    fits = Fits(_table(levels, outcomes, status), status, settings.seed, model, levels)
    for kind, text in fits._troubles():
        warn(text, ConvergenceWarning if kind == "unconverged" else UserWarning)
    return fits


@dataclass(eq=False, repr=False)
class Fits:
    """What `foliax.fit_each` returns. `fits[level]` is that level's whole `Fit`.

    No draws are kept. A `Fit` is sampled again when it is asked for, to the same draws.

    Attributes:
        table: A row for each level and parameter, with the level's `status`.
        status: A row for each level: its `status`, `rows`, `seed` and `message`.
        seed: The one given, or else the one that was chosen.
    """

    table: pd.DataFrame
    status: pd.DataFrame
    seed: int | None
    _model: "_Model"
    _levels: Levels

    def __getitem__(self, level: Any) -> Fit:
        labels = list(self)
        if level not in labels:
            raise unknown("level", level, labels)
        return self._model.fit(self._levels.rows(labels.index(level)))

    def __iter__(self) -> Iterator[Any]:
        return iter(self.status.index)

    def __len__(self) -> int:
        return len(self.status)

    def plot(self, parameter: str, ax: Any = None) -> Any:
        """Each level's mean and interval of one parameter, in the means' order."""
        from foliax import plots

        return plots.plot_each(self, parameter, ax)

    def __repr__(self) -> str:
        counts = self.status["status"].value_counts()
        found = ", ".join(f"{counts[s]:,} {s}" for s in STATUSES if counts[s])
        head = f"{len(self):,} levels of {some(self.status.index.names)}: {found}"
        troubles = (f"WARNING: {text}" for _, text in self._troubles())
        return "\n".join([head, *troubles, "", repr(self.table)])

    def _troubles(self) -> Iterator[tuple[str, str]]:
        for kind in ("failed", "unconverged", "recoded"):
            own = self.status["message"][self.status["status"] == kind]
            if len(own):
                count = f"{len(own):,} of {len(self):,} levels"
                first = f"The first is {own.index.tolist()[0]!r}: {own.iloc[0]}"
                yield kind, f"The status of {count} is {kind!r}. {first}"


class _Summary(NamedTuple):
    table: pd.DataFrame
    verdict: str | None
    notes: tuple[str, ...]
    baselines: dict[str, tuple[str, ...]]


@dataclass(frozen=True)
class _Model:
    """All that levels have in common. Workers get a copy."""

    formula: str | Sequence[str]
    options: dict[str, Any]
    settings: inference.Settings
    method: "str | Method"
    summarise: Callable[[Fit], Any] | None

    def seed(self, label: Any) -> int:
        names = map(str, label if isinstance(label, tuple) else [label])
        return int(stream(self.settings.seed or 0, "level", *names).integers(2**32))

    def state(self, rows: Rows) -> Stated:
        options = self.options | {"weights": rows.weights, "split": None}
        return state(self.formula, rows.table, **options)

    def fit(self, rows: Rows) -> Fit:
        return self.state(rows).sample(self.method, self._settings(rows))

    def run(self, rows: Rows) -> _Summary:
        """A `Fit` is made only if something reads it, since it costs a tenth more."""
        stated, settings = self.state(rows), self._settings(rows)
        regression = stated.regression
        if self.summarise or stated.reviewed:
            found = stated.sample(self.method, settings)
            interrupted, verdict, notes = found.interrupted, found.verdict, found.notes
            table = _as_rows((self.summarise or Fit.summary)(found))
        else:
            result, notes = draw(regression, settings, self.method), regression.notes
            interrupted = result.interrupted
            verdict = result.verdict(regression.all_variables)
            table = _summary(result, regression.variables()[0])
        if interrupted:
            raise KeyboardInterrupt
        return _Summary(table, verdict, notes, baselines(stated))

    def _settings(self, rows: Rows) -> inference.Settings:
        return replace(self.settings, seed=self.seed(rows.label))


def _summary(
    result: inference.Result, shown: Sequence[inference.Variable]
) -> pd.DataFrame:
    names = [name for variable in shown for name in variable.element_names]
    values = result.record.values[..., : len(names)].reshape(-1, len(names))
    cells = np.hstack(
        [moments(values.T), np.transpose(result.diagnostics)[: len(names)]]
    )
    return pd.DataFrame(cells, names, [*summary_columns(), *result.diagnostics._fields])


def _as_rows(found: Any) -> pd.DataFrame:
    if isinstance(found, Mapping | pd.Series):
        return pd.DataFrame([dict(found)], pd.Index([0], name=_ONE_ROW))
    if not isinstance(found, pd.DataFrame):
        raise InputError(
            "summarise must return a DataFrame, a Series or a dict, not "
            f"{type(found).__name__}."
        )
    return pd.DataFrame(found).rename_axis(
        [name or "parameter" for name in found.index.names]
    )


def _check_options(options: Mapping[str, Any]) -> None:
    from foliax import fit

    known = [n for n in inspect.signature(fit).parameters if n not in FOR_ONE_FIT]
    for name in options:
        if name in FOR_ONE_FIT:
            raise InputError(f"{name} is for one long fit, and fit_each takes none.")
        if name not in known:
            raise unknown("option", name, [*known, "summarise", "cores"])


def _hides(formula: str | Sequence[str], by: Sequence[str]) -> list[str]:
    """The columns of `by` that a dot in the formula must not stand for."""
    text = re.sub("`", " ", str(formula))

    def has(word: str) -> bool:
        return bool(re.search(rf"(?<![\w.]){re.escape(word)}(?![\w.])", text))

    return [name for name in by if not has(name)] if has(".") else []


def _check_model(model: _Model, levels: Levels) -> None:
    """Raise at once for a slip that the first level, the last and all rows share."""
    messages = set()
    for rows in (levels.rows(0), levels.rows(-1), levels.all_rows):
        error = attempt(model.state, rows).error
        messages.add(str(error))
        if error is None or len(messages) > 1:
            return
    model.state(levels.rows(0))


def _status(
    model: _Model, levels: Levels, outcomes: Sequence[Outcome | None]
) -> pd.DataFrame:
    usual: defaultdict[str, Counter[tuple[str, ...]]] = defaultdict(Counter)
    for each in outcomes:
        for name, labels in each.value.baselines.items() if each and each.value else ():
            usual[name][labels] += 1

    def judge(outcome: Outcome | None) -> tuple[str, str]:
        if outcome is None or outcome.error:
            return ("failed", str(outcome.error)) if outcome else ("not run", "")
        found: _Summary = outcome.value
        recoded = [
            f"{name} {some(own, 20)} here, but {some(common, 20)} in most levels."
            for name, own in found.baselines.items()
            if own != (common := usual[name].most_common(1)[0][0])
        ]
        texts = [found.verdict, *recoded, *found.notes, *outcome.warnings]
        kind = "unconverged" if found.verdict else "recoded" if recoded else "converged"
        return kind, " ".join(dict.fromkeys(filter(None, texts)))

    kinds, messages = zip(*map(judge, outcomes), strict=True)
    columns = {
        "status": pd.Categorical(kinds, STATUSES),
        "rows": np.diff(levels.starts),
        "seed": list(map(model.seed, levels.labels)),
        "message": messages,
    }
    return pd.DataFrame(columns, levels.labels)


def _table(
    levels: Levels, outcomes: Sequence[Outcome | None], status: pd.DataFrame
) -> pd.DataFrame:
    parts = {i: e.value.table for i, e in enumerate(outcomes) if e and not e.error}
    table = pd.concat(parts.values())
    owners = np.repeat(list(parts), list(map(len, parts.values())))
    indexes = levels.labels[owners], table.index
    keys = [
        index.get_level_values(i).rename(name or "parameter")
        for index in indexes
        for i, name in enumerate(index.names)
        if name != _ONE_ROW
    ]
    table.index = pd.MultiIndex.from_arrays(keys) if len(keys) > 1 else keys[0]
    table.attrs = {}
    table.insert(table.shape[1], "status", status["status"].array[owners], True)
    return table
