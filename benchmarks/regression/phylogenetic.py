"""The peers' model of one row a species, as a skilled user writes it.

With A = U D Uᵀ the effects are U c, and c is independent with sds s √D. So a diagonal
mass matrix suits c. A Gaussian response is rotated by Uᵀ beforehand, which leaves no
product with a dense matrix in the gradient. The effects are rotated back off the clock.

Like every peer, it samples the effects. Integrating a Gaussian model's out by hand
would leave NUTS four parameters, which it samples faster than foliax samples all 504.
"""

import numpy as np

from tests.regression.written import Written, _each


class Phylogenetic(Written):
    def __init__(self, centred, **problem):
        super().__init__(**problem)
        self.centred, self.species = centred, list(problem["data"]["species"])
        tree = problem["matrices"]["A"].loc[self.species, self.species]
        values, self.vectors = np.linalg.eigh(tree)
        self.roots = np.sqrt(values)

    def named(self, draws):
        found = super().named(draws)
        for factor in ("species", "obs"):
            if factor in draws:
                effects, labels = np.asarray(draws[factor]), range(len(self.y))
                if not self.centred:
                    effects = effects * found[f"1|{factor}_sigma"][..., None]
                if factor == "species":
                    effects = (effects * self.roots) @ self.vectors.T
                    labels = self.species
                found |= _each(f"1|{factor}", labels, effects)
        return found

    def _effects(self, factor):
        sd, shape = self._scalar(f"1|{factor}_sigma"), self.y.shape
        if self.centred:
            return self.ops.sample(factor, "Normal", 0.0, sd, shape=shape)
        return sd * self.ops.sample(factor, "Normal", 0.0, 1.0, shape=shape)

    def _gaussian(self):
        y, matrix = self.vectors.T @ self.y, self.vectors.T @ self.parts[""][1]
        eta = matrix @ self._coefficients("") + self.roots * self._effects("species")
        sigma = self._scalar("sigma")
        return -0.5 * ((y - eta) ** 2).sum() / sigma**2 - len(y) * self.ops.log(sigma)

    def _poisson(self):
        inherited = (self.vectors * self.roots) @ self._effects("species")
        eta = self._eta() + inherited + self._effects("obs")
        return (self.y * eta - self.ops.exp(eta)).sum()
