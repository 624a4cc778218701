"""Dataclasses that JAX can take apart."""

from dataclasses import dataclass, field
from typing import Any, dataclass_transform

import jax


def static(**options: Any) -> Any:
    """A field of a `pytree` that is fixed when code is compiled."""
    return field(metadata={"static": True}, **options)


@dataclass_transform(frozen_default=True, field_specifiers=(static,))
def pytree[T](kind: type[T]) -> type[T]:
    """A frozen dataclass whose arrays reach compiled code as arguments."""
    return jax.tree_util.register_dataclass(dataclass(frozen=True, eq=False)(kind))
