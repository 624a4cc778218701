"""From data to a trained flow."""

import os
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from foliax._devices import watching
from foliax._fork import check_not_forked
from foliax.errors import InputError, unknown, whole_number
from foliax.flows import _checks, _layer
from foliax.flows._data import Data
from foliax.flows._default import MAX_COLUMNS, Bounds, default_flow
from foliax.flows._flow import Flow
from foliax.flows._images import Dequantise
from foliax.flows._rectangular import Wide
from foliax.flows._tables import find_column
from foliax.flows._train import Progress, Trainer


def fit(
    data: Any,
    flow: Flow | None = None,
    *,
    condition: Any = None,
    weights: Any = None,
    latent_dim: int | None = None,
    bounds: Bounds | None = None,
    discrete: Sequence[str | int] | None = None,
    factored: bool = True,
    blocks: int = 4,
    components: int | None = None,
    width: int = 64,
    validation: float = 0.1,
    patience: int = 8,
    max_steps: int | None = None,
    batch_size: int = 128,
    learning_rate: float = 3e-3,
    checkpoint: str | os.PathLike | None = None,
    callback: Callable[[Progress], Any] | None = None,
    progress: bool | None = None,
    seed: int = 0,
    split: Literal["rows"] | None = None,
) -> Flow:
    """Train a flow by maximum likelihood, or by the lower bound if it is not exact.

    Args:
        data: An array or data frame with a point in each row, or a function that
            returns one pass over the data as batches. A batch is an array, a data
            frame, or a dict with the keys "data", "condition" and "weights".
        flow: The flow to train. Without one, a flow is built for the table, as the
            options from `latent_dim` to `width` describe.
        condition: A number or a vector for each row, on which its density depends.
        weights: Multiply each row's log density.
        latent_dim: By default it is chosen from the principal components, and the
            flow may start from a mixture of normals.
        bounds: (lower, upper) by column name or position, with None for an open end.
        discrete: The columns to dequantise. By default, those of whole numbers.
        factored: Whether the tall layer is factored, or full.
        blocks: The number of couplings in the latent space.
        components: In each coupling's mixtures; with 1 it is affine. By default 8 for
            up to eight latent dimensions, and otherwise 2.
        width: The number of hidden units in each layer of each network.
        validation: The share of rows that is held out, up to 10,000 rows. The flow that
            does best on them is returned. With 0, training runs for `max_steps`.
        patience: Stop after this many validations with no gain.
        max_steps: Stop here at the latest.
        batch_size: Rows in each step.
        learning_rate: Adam's. It halves whenever validation stalls.
        checkpoint: A file that keeps the state of training. If it exists, training
            goes on from there, unless more than a larger `max_steps` has changed.
        callback: Called with a `Progress` after each validation.
        progress: Whether to show a bar. By default it shows on a terminal.
        seed: Fixes the rows held out, the starting point and the order of the batches.
        split: "rows" shares each batch among all of JAX's devices, and so among the
            processes of `foliax.join_cluster`, each of which makes this same call.
    """
    check_not_forked()
    batch_size = whole_number("`batch_size`", batch_size)
    counts = {"blocks": blocks, "width": width, "patience": patience}
    unset = {"max_steps": max_steps, "components": components, "latent_dim": latent_dim}
    for name, value in (counts | unset).items():
        if name in counts or value is not None:
            whole_number(f"`{name}`", value)
    if not 0 <= validation < 1 or not 0 < learning_rate < np.inf:
        raise InputError(
            "`validation` must be in [0, 1), and `learning_rate` positive."
        )
    if not validation and max_steps is None:
        raise InputError("With no validation set, give `max_steps`.")
    if not isinstance(seed, int | np.integer) or not 0 <= seed < 2**32:
        raise InputError(
            f"`seed` must be a whole number from 0 to 2³² − 1, not {seed!r}."
        )
    if split not in (None, "rows"):
        raise unknown("split", split, ["rows"])
    if flow is not None and not isinstance(flow, Flow):
        raise InputError(f"`flow` must be a foliax Flow, not a {type(flow).__name__}.")
    if flow is not None and (latent_dim is not None or bounds or discrete):
        raise InputError(
            "`latent_dim`, `bounds` and `discrete` do not apply to a given flow."
        )

    table = Data(
        data,
        condition,
        weights,
        names=None if flow is None else flow.columns,
        condition_names=None if flow is None else flow.condition_columns,
        validation=validation,
        seed=int(seed),
    )
    dtype = np.float32 if table.sample.x.dtype == np.float32 else jnp.result_type(float)
    design = {"bounds": bounds or {}, "latent_dim": latent_dim, "factored": factored}
    design |= {"blocks": blocks, "components": components, "width": width}
    if flow is None:
        marked = _discrete_columns(table, discrete, dtype)
        options = repr((design, marked.tolist()))
    else:
        marked = _check_given(flow, table, discrete is None, dtype)
        options = repr([np.shape(a) for a in jax.tree.leaves(flow) if eqx.is_array(a)])
    _checks.check_density(table, marked, dtype)
    options = f"{zlib.crc32(options.encode()):08x}"

    trainer = Trainer(
        table,
        batch_size=batch_size,
        rate=learning_rate,
        patience=patience,
        seed=int(seed),
        split=split,
        given=None if checkpoint is None else flow,
    )
    path = None if checkpoint is None else Path(checkpoint).expanduser()

    def save() -> None:
        if path is not None:
            trainer.save(path, options)

    with watching(trainer.team):
        resuming = path is not None and path.exists()
        settings = repr((learning_rate, patience, max_steps))
        trainer.team.agree(resuming, options, settings)
        if path is not None and resuming:
            trainer.resume(path, options, dtype, max_steps)
        else:
            if flow is None:
                flow = default_flow(table, marked, seed=seed, **design)
            trainer.start(_prepare(flow, table, dtype))
            save()  # so that a path that cannot be written fails now
        return trainer.run(max_steps, progress, callback, save)


def _discrete_columns(data: Data, discrete: Sequence | None, dtype: Any) -> np.ndarray:
    if data.sample.x.ndim != 2:
        raise InputError(
            f"The default flow is for a table, and this data's rows have the shape "
            f"{data.sample.x.shape[1:]}. Pass a `flow`, such as `multiscale_flow` for "
            "images. For a list of batches, pass a function that returns it."
        )
    size = data.sample.x.shape[1]
    if size > MAX_COLUMNS:
        raise InputError(
            f"The default flow takes {MAX_COLUMNS} columns at most, not {size}."
        )
    if discrete is None:
        return _checks.whole_numbers(data, dtype) & (data.low < data.high)
    listed = [discrete] if isinstance(discrete, str | int) else discrete
    return np.isin(np.arange(size), [find_column(c, data.names, size) for c in listed])


def _check_given(flow: Flow, data: Data, strict: bool, dtype: Any) -> np.ndarray:
    """Check that a flow suits the data, and return the values that it dequantises."""
    conditions = data.sample.condition.shape[1]
    shapes = data.sample.x.shape[1:], (conditions,) if conditions else None
    if shapes != (flow.shape, flow.cond_shape):
        raise InputError(
            f"The flow takes points of shape {flow.shape} and conditions of shape "
            f"{flow.cond_shape}, but the data has {shapes[0]} and {shapes[1]}."
        )
    first = flow.layers[0]
    if isinstance(first, Dequantise):
        marked = np.broadcast_to(np.asarray(first.where), flow.shape)
        if first.levels:
            outside = marked & ((data.low < 0) | (data.high >= first.levels))
            message = f"The flow's levels, 0 to {first.levels - 1}, do not cover {{}}."
            _checks.refuse(data, outside, message)
    else:  # a custom layer that is not exact may be a dequantiser
        custom = not (_layer.is_exact(first) or isinstance(first, Wide))
        marked = data.whole & custom
    _checks.refuse(
        data,
        _checks.whole_numbers(data, dtype) & (data.low < data.high) & ~marked & strict,
        "Whole numbers have no density, and they fill {}. Start the flow with "
        "`Dequantise`, or pass `discrete=[]` to treat them as continuous.",
    )
    return marked


def _prepare(flow: Flow, data: Data, dtype: Any) -> Flow:
    """The flow in the data's dtype, and with its column names."""

    def cast(leaf: Any) -> Any:
        if eqx.is_inexact_array(leaf):
            return jax.device_put(np.asarray(leaf, dtype))
        return leaf

    flow = jax.tree.map(cast, flow)
    names = {"columns": data.names, "condition_columns": data.condition_names}
    return Flow(flow.layers, flow.base, condition_layer=flow.condition_layer, **names)
