"""Tables, their columns and levels, and rows that are shared between processes."""

from foliax.regression.data._all_reduce import ALONE, AllReduce, together
from foliax.regression.data._values import Response
