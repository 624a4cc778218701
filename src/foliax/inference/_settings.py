"""What may be asked of a run."""

import os
from dataclasses import dataclass, field

from foliax._devices import Split
from foliax.errors import InputError, unknown, whole_number
from foliax.inference._checkpoint import Subject
from foliax.inference._ending import Past

MAX_CHAINS = 4096  # each needs its own warm-up, and 200 draws for R-hat


@dataclass(frozen=True)
class Settings:
    """The arguments of `foliax.fit`, and then four that foliax fills in."""

    chains: int | None = None
    draws: int | None = None
    seed: int | None = None
    progress: bool = True
    checkpoint: str | os.PathLike[str] | None = None
    split: Split = None
    subject: Subject = field(default_factory=Subject)
    past: Past | None = None
    """Draws to go on from, where there is no checkpoint. `draws` counts them."""
    fixed: tuple[int, ...] = ()
    """The places in a draw of constants, which need not converge."""
    usual_chains: int = 0
    """How many run if neither `chains` nor a past says. With 0 the engine chooses."""

    def __post_init__(self) -> None:
        for name, least in (("chains", 1), ("draws", 1), ("seed", 0)):
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, whole_number(name, value, least))
        if (self.chains or 0) > MAX_CHAINS:
            raise InputError(f"chains is limited to {MAX_CHAINS:,}.")
        if not isinstance(self.checkpoint, str | os.PathLike | None):
            raise InputError(f"checkpoint must be a path, not {self.checkpoint!r}.")
        if self.split not in (None, "chains", "rows"):
            raise unknown("split", self.split, ("chains", "rows"))
