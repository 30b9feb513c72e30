"""A collapsed Gibbs sampler for the training genes' rates and the activity.

Each sweep moves along the posterior's slow directions with the activity integrated out, draws the activity, and
then draws each gene's decay rate with its gain integrated out. All chains advance together in array operations.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from tfnet.models.hvdm.basis import HYPER_MEAN, HYPER_SD
from tfnet.models.hvdm.collapsed import GAIN_SD, Collapsed, Mode

_TAIL_DOF = 6.0
_LOCAL_STEP = 0.6
_MAX_TABLE_VALUES = 20_000_000


def choose(log_weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A weighted draw of a position on the last axis."""
    totals = np.exp(log_weights - log_weights.max(axis=-1, keepdims=True)).cumsum(axis=-1)
    return (totals < rng.random((*totals.shape[:-1], 1)) * totals[..., -1:]).sum(axis=-1)


class RateTable:
    """Each gene's share of the normal equations, on a fine grid of its log decay rate."""

    def __init__(self, model: Collapsed, mode: Mode, covariance: np.ndarray) -> None:
        self.model, self.variances, size = model, mode.variances, model.basis.size
        sd, alone = np.zeros(len(model.free)), np.ones(len(model.free))
        sd[model.free], alone[model.free] = np.diag(covariance) ** 0.5, np.diag(np.linalg.inv(covariance)) ** -0.5
        half_width = np.minimum(6 * model.split(sd)[1], 3.5)
        # Cells must be finer than a rate's spread given all the others, or chains cannot slide along their ridge.
        needed = (2.5 * half_width / model.split(alone)[1]).max()
        self.cells = int(np.clip(needed, 28, np.clip(_MAX_TABLE_VALUES / model.n_genes / size**2, 28, 400)))
        self.step = 2 * half_width / self.cells
        self.lowest = model.split(mode.parameters)[1] - half_width
        self.centres = self.lowest[:, None] + self.step[:, None] * (np.arange(self.cells) + 0.5)

        scale = mode.variances[:, None] ** -0.5
        self.squares = np.empty((model.n_genes, self.cells, size, size))
        self.products = np.empty((model.n_genes, self.cells, size))
        for cells in np.array_split(np.arange(self.cells), self.cells // 16):
            regressors = model.regressors(self.centres[:, cells].T) * scale[..., None]
            self.squares[:, cells] = (regressors.swapaxes(-1, -2) @ regressors).swapaxes(0, 1)
            self.products[:, cells] = np.einsum("cgsk,gs->gck", regressors, model.genes.residual * scale)
        self.total = model.genes.total @ (1 / mode.variances)

    def cell_of(self, log_rates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The nearest cells, and whether all of a row's rates are on the grid."""
        cells = np.floor((log_rates - self.lowest) / np.where(self.step > 0, self.step, 1)).astype(int)
        nearest = np.minimum(np.maximum(cells, 0), self.cells - 1)
        return nearest, (cells == nearest).all(axis=-1)

    def factors(self, parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each row: its log density, and the Cholesky factor of the normal equations bordered by the data."""
        model, size, count = self.model, self.model.basis.size, len(parameters)
        gains, log_rates, hyper = model.split(parameters)
        cells, inside = self.cell_of(log_rates)
        rows = cells + self.cells * np.arange(model.n_genes)
        squares = self.squares.reshape(-1, size * size)
        starts = np.arange(0, rows.size + 1, model.n_genes)
        pick = sparse.csr_array(((gains**2).ravel(), rows.ravel(), starts), shape=(count, len(squares)))
        equations = np.empty((count, size + 1, size + 1))
        equations[:, :size, :size] = (pick @ squares).reshape(count, size, size)
        equations[:, size, :size] = (gains[:, None] @ self.products.reshape(-1, size)[rows])[:, 0]
        equations[:, :size, size], equations[:, size, size] = equations[:, size, :size], 1 + self.total
        log_variances = model.basis.log_variances(hyper)
        diagonal = equations.reshape(count, -1)[:, : -1 : size + 2]
        diagonal += np.exp(-log_variances) + 1e-12 * diagonal
        factor = np.linalg.cholesky(equations)
        pivots = np.diagonal(factor, axis1=1, axis2=2)
        mean, precision = model.prior
        penalty = pivots[:, size] ** 2 + (((parameters - mean) @ precision) * (parameters - mean)).sum(axis=1)
        density = -0.5 * (penalty + log_variances.sum(axis=1)) - np.log(pivots[:, :size]).sum(axis=1)
        return np.where(inside, density, -np.inf), factor


class Sampler:
    """The state of all chains. The pivot gene's gain stays 1."""

    def __init__(self, model: Collapsed, mode: Mode, chains: int, rng: np.random.Generator) -> None:
        self.model, self.rng = model, rng
        free, m = model.free, model.n_genes
        laplace = model.laplace(mode)
        self.table = RateTable(model, mode, laplace)
        covariance = np.zeros((len(free), len(free)))
        covariance[np.ix_(free, free)] = laplace

        # Slow: the hyperparameters, and the common level of the decay rates, which the activity's shape can offset.
        level = np.zeros(len(free))
        level[m : 2 * m] = np.isnan(model.anchors) / np.maximum(np.diag(covariance)[m : 2 * m], 1e-12)
        self.slow = np.vstack([np.eye(len(free))[-3:], *([level / level.sum()] if level.any() else [])])
        spread = self.slow @ covariance @ self.slow.T
        self.directions = np.linalg.solve(spread, self.slow @ covariance)
        self.curvature = np.zeros((2, len(free)))
        self.tries = 3 if model.basis.size < 64 else 1  # spare tries are cheap only while the matrices are small
        self.centre, self.root = self.slow @ mode.parameters, np.linalg.cholesky(spread)

        self.parameters = np.tile(mode.parameters, (chains, 1))
        self.parameters[:, free] += rng.standard_normal((chains, free.sum())) @ np.linalg.cholesky(laplace).T
        log_rates = model.split(self.parameters)[1]
        log_rates[:] = np.clip(log_rates, self.table.centres[:, 0], self.table.centres[:, -1])

    def _bend(self, slow: np.ndarray) -> np.ndarray:
        """Terms in the level of the rates. Without an anchor, the ridge that it moves along is curved."""
        level = np.clip((slow[..., -1:] - self.centre[-1]) / np.linalg.norm(self.root[-1]), -3.5, 3.5)
        return np.concatenate([level**2, level**3], axis=-1)

    def _slide(self, local: bool) -> np.ndarray:
        """Choose among each state and new points in its slow subspace; return the chosen points' factors.

        The points are drawn afresh or, if `local`, nearby: fresh ones rarely lure a chain out of a far tail.
        """
        chains, rank, points_each = len(self.parameters), len(self.centre), self.tries + 1
        steps = self.rng.standard_normal((chains, points_each, rank))
        now = self.parameters @ self.slow.T
        if local:
            steps *= _LOCAL_STEP
            proposed = np.zeros(steps.shape[:2])
        else:
            steps /= np.sqrt(self.rng.chisquare(_TAIL_DOF, (chains, points_each, 1)) / _TAIL_DOF)
            steps[:, 0] = np.linalg.solve(self.root, (now - self.centre).T).T
            proposed = -(_TAIL_DOF + rank) / 2 * np.log1p((steps**2).sum(axis=-1) / _TAIL_DOF)
        moves = (steps - steps[:, :1]) @ self.root.T
        bend = self._bend(now[:, None] + moves)
        points = self.parameters[:, None] + moves @ self.directions + (bend - bend[:, :1]) @ self.curvature
        hyper = self.model.split(points)[2]
        plausible = (np.abs(hyper - HYPER_MEAN) < 7 * HYPER_SD).all(axis=-1) | (np.arange(points_each) == 0)
        points = np.where(plausible[..., None], points, points[:, :1])
        density, factors = self.table.factors(points.reshape(-1, points.shape[-1]))
        chosen = choose(np.where(plausible, density.reshape(chains, -1) - proposed, -np.inf), self.rng)
        self.parameters = points[np.arange(chains), chosen]
        return factors[np.arange(chains) * points_each + chosen]

    def _draw_activity(self, factors: np.ndarray) -> np.ndarray:
        targets = factors[:, -1, :-1] + self.rng.standard_normal((len(factors), factors.shape[1] - 1))
        pairs = zip(factors[:, :-1, :-1], targets, strict=True)
        return np.array([lapack.dtrtrs(factor.T, target)[0] for factor, target in pairs])

    def _draw_genes(self, coefficients: np.ndarray) -> np.ndarray:
        """Update the rates and gains; return the coefficients, rescaled if the pivot's gain moved."""
        model, table, rng = self.model, self.table, self.rng
        chains, m = len(coefficients), model.n_genes
        gains, log_rates, hyper = model.split(self.parameters)
        outer = (coefficients[:, :, None] * coefficients[:, None]).reshape(chains, -1)
        squares = (table.squares.reshape(m * table.cells, -1) @ outer.T).T.reshape(chains, m, -1) + 1e-100
        products = (coefficients @ table.products.reshape(m * table.cells, -1).T).reshape(chains, m, -1)
        prior_mean, prior_precision = model.rate_prior_given_level(log_rates, rng)
        density = products**2 / squares - np.log(squares) - prior_precision * (table.centres - prior_mean) ** 2
        cells = choose(density / 2, rng)
        picked = np.arange(chains)[:, None], np.arange(m), cells
        new_gains = (products[picked] + rng.standard_normal(cells.shape) * np.sqrt(squares[picked])) / squares[picked]

        # All gains were drawn, under a flat prior. Rescaling to a pivot of 1 leaves the likelihood as it is, so a
        # Metropolis step on the priors and the Jacobian keeps the posterior exact.
        scale = new_gains[:, model.pivot]
        new_hyper = hyper + np.log(np.abs(scale))[:, None] * [1, 0, 0]
        relative = new_gains / scale[:, None]
        ratio = ((gains**2 - relative**2).sum(axis=1) / GAIN_SD**2) / 2 - m * np.log(np.abs(scale))
        ratio += ((hyper[:, 0] - HYPER_MEAN[0]) ** 2 - (new_hyper[:, 0] - HYPER_MEAN[0]) ** 2) / 2 / HYPER_SD[0] ** 2
        accepted = ratio > -rng.standard_exponential(chains)
        moved = np.hstack([relative, table.lowest + table.step * (cells + rng.random(cells.shape)), new_hyper])
        self.parameters = np.where(accepted[:, None], moved, self.parameters)
        return coefficients * np.where(accepted, scale, 1)[:, None]

    def run(self, sweeps: int) -> tuple[np.ndarray, np.ndarray]:
        """(chain, draw) parameters and activity coefficients."""
        parameters, coefficients = [], []
        for sweep in range(sweeps):
            coefficients.append(self._draw_genes(self._draw_activity(self._slide(local=sweep % 3 == 2))))
            parameters.append(self.parameters)
        return np.stack(parameters, axis=1), np.stack(coefficients, axis=1)

    def adapt(self, parameters: np.ndarray) -> None:
        """Aim the slow moves at where the (chain, draw) parameters went."""
        parameters = parameters.reshape(-1, parameters.shape[-1])
        seen = parameters @ self.slow.T
        trust = len(seen) / (len(seen) + 100)
        self.centre += trust * (seen.mean(axis=0) - self.centre)
        self.root = np.linalg.cholesky(trust * np.cov(seen.T) + (1 - trust) * self.root @ self.root.T)
        # What the slow directions leave unexplained has no slow part, so a move still preserves volume.
        terms, rest = np.hstack([seen, self._bend(seen)]), parameters - seen @ self.directions
        terms, rest = terms - terms.mean(axis=0), (rest - rest.mean(axis=0)) * self.model.free
        ridge = np.diag((1 - trust) / 4 * (terms**2).sum(axis=0) + 1e-9)
        slopes = np.linalg.solve(terms.T @ terms + ridge, terms.T @ rest)
        self.directions, self.curvature = self.directions + slopes[:-2], slopes[-2:]
