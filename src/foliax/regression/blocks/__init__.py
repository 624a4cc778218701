"""The linear algebra of effects that are normal given their hyperparameters.

A `Block` holds some effects' part of the Gaussian approximation while that is fitted,
and then gives their `Conditional`, which maps standard normals to them. Blocks know
structures, and no kind of term.
"""

from foliax.regression.blocks._absorber import Absorber
from foliax.regression.blocks._curves import Curves, CurvesBlock, DenseExpansion
from foliax.regression.blocks._effects import (
    Block,
    Conditional,
    Effects,
    Key,
    Moments,
    Penalty,
    Scale,
    Scales,
    column_sums,
    pytree,
    static,
)
from foliax.regression.blocks._eigenbasis import EigenbasisBlock
from foliax.regression.blocks._factored import Factored
from foliax.regression.blocks._loadings import Dense, Indexed, Loadings
from foliax.regression.blocks._nested import NestedBlock
from foliax.regression.blocks._rotated import Anchor
from foliax.regression.blocks._sparse import SparseBlock
from foliax.regression.blocks._substitution import in_one_shape
