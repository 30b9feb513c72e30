"""PTMM's numerics against dense solves, quadrature and brute force."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.integrate import quad
from scipy.stats import multivariate_normal, norm

import tfnet as tn
from tfnet.estimators.ptmm_data import Expression
from tfnet.experiment.data import Experiment
from tfnet.models.ptmm import kalman, slab
from tfnet.models.ptmm.edges import Pairs
from tfnet.models.ptmm.factors import Activities, Removal
from tfnet.models.ptmm.greedy import Regressions
from tfnet.models.ptmm.noise import Noise
from tfnet.models.ptmm.published import PublishedModel, Settings
from tfnet.models.ptmm.scan import _Model
from tfnet.models.ptmm.walks import _JITTER, _WALK, Walks

seeds = st.integers(0, 10_000)


def expression(**options):
    adata = tn.simulate(
        "ptmm_hard", **{"n_genes": 120, "n_tfs": 8, "n_courses": 3, "times": range(0, 60, 10)} | options
    )
    return Expression.of(Experiment.by_group(adata)[""], adata.tfnet.prior)


def published(variant="ptmm", **options):
    data = expression(**options)
    prior = data.prior(sorted(data.experiment.prior["source"].unique()))
    return PublishedModel(data.ratios_by_time, data.frame.layout.course, prior, Settings(variant))


@given(seeds, st.integers(1, 40))
def test_the_smoother_agrees_with_a_dense_solve(seed, n):
    rng = np.random.default_rng(seed)
    precision, information = rng.lognormal(0, 2, n), rng.normal(size=n)
    coupling = rng.lognormal(0, 2, n - 1) * (rng.random(n - 1) < 0.8)
    steps = np.diff(np.eye(n), axis=0)
    covariance = np.linalg.inv(np.diag(precision) + steps.T * coupling @ steps)
    chain = kalman.smooth(precision, information, coupling)
    np.testing.assert_allclose(chain.mean, covariance @ information, rtol=0, atol=1e-8)
    np.testing.assert_allclose(chain.variance, np.diag(covariance), rtol=0, atol=1e-8)
    np.testing.assert_allclose(chain.covariance, np.diag(covariance, 1), rtol=0, atol=1e-8)
    assert chain.entropy == pytest.approx(np.linalg.slogdet(2 * np.pi * np.e * covariance)[1] / 2, abs=1e-8)


def test_the_published_e_step_reaches_the_joint_posterior_mean():
    """Mean field is exact for a Gaussian's means. The dense model is written from the paper's equations."""
    model = published(missing=0.1)
    model.fit(3, 0, lambda: None)
    assert 0 < model.modified.sum() < len(model.modified)
    for _ in range(200):
        model._infer_activities(model.matrix())
    weights, (n_tfs, n_times) = model.matrix().toarray(), model.mean.shape
    state, rows = np.eye(n_tfs * n_times).reshape(n_tfs, n_times, -1), []
    for t in range(n_times):
        for gene in np.flatnonzero(model.observed[:, t]):
            rows.append((weights[gene] @ state[:, t], model.values[gene, t], model.alpha[t]))
        for tf in range(n_tfs):
            if model.first[t]:
                rows.append((state[tf, t], 0, model.sigma[t]))
            elif model.modified[tf]:
                rows.append((state[tf, t] - state[tf, t - 1], 0, model.gamma[t]))
            else:
                rows.append((state[tf, t], model.mrna[tf, t - 1], model.tau[t]))
    design, target, variance = map(np.array, zip(*rows, strict=True))
    mean = np.linalg.solve(design.T / variance @ design, design.T / variance @ target)
    np.testing.assert_allclose(model.mean.ravel(), mean, rtol=0, atol=1e-8)


@given(seeds, st.sampled_from(["ptmm", "kf", "np"]), st.sampled_from([0, 0.15]), st.sampled_from([0.4, 2.0]))
def test_the_published_bound_never_falls(seed, variant, missing, noise):
    model = published(variant, random_state=seed, missing=missing, noise=noise)
    model.fit(8, 0, lambda: None)
    assert model.bounds[-1] > model.bounds[0]
    assert np.diff(model.bounds).min() > -1e-7


def test_the_greedy_search_finds_the_best_subset_when_activities_are_orthogonal():
    rng = np.random.default_rng(0)
    activity = np.linalg.qr(rng.normal(size=(20, 6)))[0].T * 3
    values, cost = rng.normal(size=(30, 20)), rng.normal(0.3, 0.3, (30, 6))
    problem = Regressions(
        activity, np.ones((30, 20)), values @ activity.T, np.full((30, 6), 9.0), np.zeros(30), cost, 0.3
    )
    alone = cost - 0.5 * np.maximum(np.abs(problem.product) - 0.3, 0) ** 2 / 9
    best = np.min(
        [alone[:, list(tfs)].sum(axis=1) for size in range(4) for tfs in combinations(range(6), size)], axis=0
    )
    np.testing.assert_allclose(problem.search(3)[2], best, atol=1e-9)


@given(st.floats(-8, 8), st.floats(0, 30), st.floats(-2, 2))
def test_the_slab_agrees_with_quadrature(product, size, lean):
    positive, sd = 1 / (1 + np.exp(-2 * lean)), np.sqrt(slab.VARIANCE)

    def moment(power):
        def density(w):
            prior = positive * np.exp(-((w - slab.CENTRE) ** 2) / (2 * sd**2))
            prior += (1 - positive) * np.exp(-((w + slab.CENTRE) ** 2) / (2 * sd**2))
            return w**power * prior * norm.pdf(0, scale=sd) * np.exp(w * product - w * w * size / 2)

        return quad(density, -7, 7, points=[-1, 0, 1])[0]

    arguments = np.array([[product], [size], [lean]])
    total, (mean, variance, _) = moment(0), slab.moments(*arguments)
    assert slab.log_bayes_factor(*arguments)[0] == pytest.approx(np.log(total), abs=1e-6)
    assert mean[0] == pytest.approx(moment(1) / total, abs=1e-6)
    assert variance[0] + mean[0] ** 2 == pytest.approx(moment(2) / total, abs=1e-6)


@pytest.mark.parametrize("probability", [0.01, 0.3, 0.99, 1])
@pytest.mark.parametrize("mean", [-1, 0.2])
def test_a_weights_interval_agrees_with_draws(probability, mean):
    rng = np.random.default_rng(0)
    draws = rng.normal(mean, 0.3, 200_000) * (rng.random(200_000) < probability)
    found = slab.interval(*np.array([[probability], [mean], [0.3]]))
    np.testing.assert_allclose(np.ravel(found), np.quantile(draws, [0.025, 0.975]), atol=0.02)


def test_leaving_a_gene_out_equals_solving_without_it():
    rng = np.random.default_rng(0)
    weights = sparse.csr_array(rng.normal(size=(30, 5)) * (rng.random((30, 5)) < 0.4))
    white, sd, power = rng.normal(size=(30, 12)).astype(np.float32), rng.uniform(0.5, 2, 30), rng.uniform(0.5, 2, 6)
    whole = Activities.solve(white, weights, sd, power, sparse.csr_array((30, 5)))
    gain = Removal.of(white - whole.mean[-1].astype(np.float32), sd, whole).gain
    for gene in range(30):
        rest = np.arange(30) != gene
        without = Activities.solve(white[rest], weights[rest], sd[rest], power, sparse.csr_array((29, 5)))
        loading = whole.loadings.toarray()[gene]
        shift = np.outer(gain[gene] * loading @ whole.covariance, white[gene] / sd[gene] - loading @ whole.mean)
        np.testing.assert_allclose(whole.mean - shift, without.mean, atol=1e-5)


def test_growing_and_shrinking_a_regression_equals_solving_it():
    rng = np.random.default_rng(0)
    activity, profile = rng.normal(size=(7, 15)), rng.normal(size=15)
    gram, product, chosen = activity @ activity.T, activity @ profile, [4, 1, 5]

    def left_by(tfs):
        dual = np.linalg.solve(gram[np.ix_(tfs, tfs)] + np.eye(len(tfs)), gram[tfs])
        return product - product[tfs] @ dual, np.diag(gram) - (gram[tfs] * dual).sum(axis=0)

    model = _Model.empty(product[None], np.diag(gram)[None])
    for tf in chosen:
        model = model.add(np.array([tf]), gram[[tf]])
    np.testing.assert_allclose([model.product[0], model.norm[0]], left_by(chosen), atol=1e-3)
    for tf, (axis, lost) in zip(chosen, model.removals(), strict=True):
        freed = [(model.product + axis * lost)[0], (model.norm + axis**2)[0]]
        np.testing.assert_allclose(freed, left_by([other for other in chosen if other != tf]), atol=1e-3)


def test_the_default_smoother_agrees_with_a_dense_solve():
    data, rng = expression(times=[0, 5, 10, 30, 60, 180]), np.random.default_rng(0)
    noise = Noise.estimate(data.values, data.frame)
    white = data.values[:4] @ noise.whitener
    walks = Walks.of(white, rng.uniform(0.1, 1, 4), noise, data.frame)[0]
    points, dense = (25, 40), []
    for point in points:
        mean, variance = walks.posterior(np.zeros((4, 18)), np.eye(len(_WALK))[[point] * 4])
        for tf, size in enumerate(walks.size):
            prior = size * (_WALK[point] * walks.covariance + _JITTER[point] * np.linalg.inv(noise.precision))
            posterior = np.linalg.inv(np.linalg.inv(prior) + noise.precision / walks.noise[tf])
            expected = posterior @ noise.whitener @ white[tf] / walks.noise[tf]
            np.testing.assert_allclose(mean[tf], expected, rtol=0, atol=1e-8)
            np.testing.assert_allclose(variance[tf], np.diag(posterior), rtol=0, atol=1e-8)
            marginal = noise.whitener.T @ prior @ noise.whitener + walks.noise[tf] * np.eye(18)
            dense.append(multivariate_normal(cov=marginal).logpdf(white[tf]))
    ours = walks.log_likelihood[:, points]
    np.testing.assert_allclose(ours[:, 1] - ours[:, 0], np.subtract(dense[4:], dense[:4]), atol=1e-3)


def test_gaps_are_filled_with_their_conditional_means():
    rng = np.random.default_rng(0)
    noise, values, missing = Noise(rng.normal(size=(8, 8))), rng.normal(size=(20, 8)), rng.random((20, 8)) < 0.3
    covariance = np.linalg.inv(noise.precision)
    for row, gaps, filled in zip(values, missing, noise.complete(values, missing), strict=True):
        expected = covariance[:, ~gaps] @ np.linalg.solve(covariance[np.ix_(~gaps, ~gaps)], row[~gaps])
        np.testing.assert_allclose(filled, expected, atol=1e-4)


@given(seeds)
def test_the_pairs_of_some_genes_are_those_rows(seed):
    rng = np.random.default_rng(seed)
    mask, genes = rng.random((9, 4)) < 0.4, np.flatnonzero(rng.random(9) < 0.5)
    pairs = Pairs.where(mask)
    some, which = pairs.of_genes(genes)
    np.testing.assert_array_equal(some.index, mask[genes].nonzero())
    np.testing.assert_array_equal(pairs.gene[which], genes[some.gene])
