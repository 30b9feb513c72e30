"""HVDM's numerics, each against an independent route."""

from itertools import pairwise

import arviz as az
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.integrate import solve_ivp
from scipy.linalg import null_space

import tfnet as tn
from tfnet.estimators.hvdm_inputs import profiles
from tfnet.experiment.data import Experiment
from tfnet.models.diagnostics import convergence
from tfnet.models.hvdm.basis import ActivityBasis
from tfnet.models.hvdm.collapsed import Collapsed
from tfnet.models.hvdm.kinetics import Clock, RatePrior, response_operator
from tfnet.models.hvdm.mixture import false_discovery_rates, mixture_weights
from tfnet.models.hvdm.published import differentiation_matrix
from tfnet.models.hvdm.sampler import Sampler
from tfnet.models.hvdm.screen import Screen
from tfnet.simulation import read_truth


def simulated(**options):
    adata = tn.simulate(**{"n_genes": 40, "n_targets": 12, "errors": True} | options)
    truth = read_truth(adata)
    return profiles(Experiment.by_group(adata)[""]), adata.var_names.get_indexer(truth.training), truth


def collapsed(anchored, n_genes=3, **options):
    data, genes, truth = simulated(**options)
    anchors = np.r_[truth.anchor[truth.training[0]] if anchored else np.nan, np.full(n_genes - 1, np.nan)]
    return Collapsed(ActivityBasis.of(data.layout), data.whiten(genes[:n_genes]), anchors)


@given(st.integers(0, 10_000), st.floats(-7, 1.5))
def test_integration_agrees_with_an_ode_solver(seed, log_rate):
    rng, rate = np.random.default_rng(seed), 10**log_rate
    knots, activity = np.r_[0, np.cumsum(rng.lognormal(0, 1, 5))], rng.normal(size=6)
    solved = [0.0]
    for span in pairwise(knots):
        solution = solve_ivp(
            lambda t, x: np.interp(t, knots, activity) - rate * x, span, solved[-1:], "LSODA", rtol=1e-10, atol=1e-12
        )
        solved.append(solution.y[0, -1])
    ours = response_operator(knots, np.arange(6), np.array([rate]))[0] @ activity
    np.testing.assert_allclose(ours, solved, atol=1e-7, rtol=1e-7)


def test_the_published_derivative_has_the_papers_rows_and_is_exact_for_a_parabola():
    matrix = differentiation_matrix(np.arange(0.0, 13, 2))
    np.testing.assert_allclose(matrix[1, :4], [-17 / 36, 1 / 4, 1 / 4, -1 / 36])
    np.testing.assert_allclose(matrix[6, -3:], [1 / 4, -1, 3 / 4])
    times = np.array([0, 0.5, 2, 3, 7, 12])
    np.testing.assert_allclose(differentiation_matrix(times) @ (3 + times**2), 2 * times, atol=1e-10)


def test_the_collapsed_density_is_a_dense_gaussians_and_its_gradient_a_finite_difference():
    model, variances, rng = collapsed(False, missing=0.1), np.array([1.0, 2.0, 0.7]), np.random.default_rng(0)

    def dense(parameters):
        gains, log_rates, hyper = model.split(parameters)
        design = (model.regressors(log_rates) * gains[:, None, None]).reshape(-1, model.basis.size)
        covariance = (design * np.exp(model.basis.log_variances(hyper))) @ design.T
        covariance += np.diag(np.repeat(variances, model.genes.residual.shape[1]))
        prior = stats.multivariate_normal(model.prior[0], np.linalg.inv(model.prior[1])).logpdf(parameters)
        return stats.multivariate_normal(cov=covariance).logpdf(model.genes.residual.ravel()) + prior

    first, second = model.start() + rng.normal(0, 0.2, (2, 9))
    (one, gradient, _), (other, _, _) = (model.evaluate(point, variances) for point in (first, second))
    assert one.log_density - other.log_density == pytest.approx(dense(first) - dense(second), abs=1e-5)
    slopes = [(dense(first + step) - dense(first - step)) / 2e-4 for step in 1e-4 * np.eye(9)]
    np.testing.assert_allclose(gradient, slopes, rtol=2e-3, atol=2e-2)


@pytest.mark.parametrize("anchored", [True, False])
def test_the_sampler_agrees_with_importance_sampling(anchored):
    model, rng = collapsed(anchored, n_genes=2, noise=0.2, replicates=1), np.random.default_rng(1)
    mode = model.consensus()
    sampler = Sampler(model, mode, 8, rng)
    sampler.adapt(sampler.run(100)[0])
    draws = sampler.run(800)[0].reshape(-1, len(model.free))[:, model.free]

    proposal = stats.multivariate_t(draws.mean(axis=0), 1.3 * np.cov(draws.T), df=5, seed=rng)
    points, parameters, weights = proposal.rvs(3000), mode.parameters.copy(), []
    points = points[np.abs(points - draws.mean(axis=0)).max(axis=1) < 9]
    for point in points:
        parameters[model.free] = point
        weights.append(model.evaluate(parameters, mode.variances)[0].log_density)
    weights = np.exp(weights - proposal.logpdf(points) - max(weights))
    mean = np.average(points, axis=0, weights=weights)
    sd = np.average((points - mean) ** 2, axis=0, weights=weights) ** 0.5
    assert np.abs((draws.mean(axis=0) - mean) / sd).max() < 0.12
    np.testing.assert_allclose(draws.std(axis=0), sd, rtol=0.12)


def test_the_screen_agrees_with_a_posterior_on_a_grid_of_all_three_rates():
    data, genes, truth = simulated(missing=0.15, replicates=1, times=range(13), noise=0.06)
    clock, prior = Clock.of(data.layout.hours), RatePrior(centre=0.4, low=0.01, high=5.0)
    peak = truth.activity.to_numpy().max()
    curves = np.tile(peak * (clock.knots / 3.6 * np.exp(1 - clock.knots / 3.6)) ** 2, (len(data.layout), 1))
    ours = Screen(data, clock, curves, prior, scale_prior=(1e9, 1.0)).run(genes)
    assert (data.weights[genes] == 0).any()
    for row, gene in enumerate(genes):
        rates = np.geomspace(ours["degradation"][row] / 2, ours["degradation"][row] * 2, 121)
        sensitivities = ours["sensitivity"][row] * np.linspace(0.5, 1.6, 111)
        levels = ours["resting"][row] * np.linspace(0.5, 1.5, 41)
        expected = sensitivities[:, None, None] * clock.respond(curves, rates) + levels[:, None, None, None]
        squares = (expected - data.values[gene]) ** 2 @ data.weights[gene] + (np.log(rates / 0.4) / prior.sd) ** 2
        # The prior is flat in the response's size, not in the sensitivity.
        mass = np.exp((squares.min() - squares) / 2) * clock.respond(curves, rates).max(axis=1)
        for name, grid, axes in (("degradation", rates, (0, 1)), ("sensitivity", sensitivities, (0, 2))):
            margin = mass.sum(axis=axes) / mass.sum()
            low, middle, high = np.interp([0.025, 0.5, 0.975], margin.cumsum() - margin / 2, grid)
            found = [ours[name + end][row] for end in ("_low", "", "_high")]
            np.testing.assert_allclose(found, [low, middle, high], atol=0.05 * (high - low))


def test_baselines_are_removed_as_least_squares_on_the_observed_samples_would():
    data, genes, _ = simulated(missing=0.2, batches=2, donor_baselines=0.3)
    problem = data.whiten(genes)
    for row, gene in enumerate(genes):
        seen = data.weights[gene] > 0
        level = data.level[gene] + 1e-3 * data.pseudocount
        contrasts = data.relative[seen] - data.relative[seen].mean(axis=0) * (not seen.all())
        effects = (
            np.hstack([data.additive[seen], contrasts * level[seen, None]]) * data.weights[gene, seen, None] ** 0.5
        )
        rest = null_space(effects.T).T @ (data.values[gene] * data.weights[gene] ** 0.5)[seen]
        assert (problem.total[row], problem.dof[row]) == (pytest.approx(rest @ rest, rel=1e-6), len(rest))


@pytest.mark.parametrize("memory", [0.0, 0.9])
def test_convergence_statistics_agree_with_arviz(memory):
    rng = np.random.default_rng(0)
    draws = rng.normal(size=(4, 600))
    for step in range(1, 600):
        draws[:, step] += memory * draws[:, step - 1]
    draws = np.exp(draws / 3).round(2)
    rhat, ess = convergence(draws[..., None])
    assert rhat == pytest.approx(float(az.rhat(draws)), abs=2e-4)
    assert ess == pytest.approx(float(az.ess(draws)), rel=0.08)


def test_mixture_weights_are_recovered():
    rng = np.random.default_rng(0)
    values = rng.normal(rng.choice([0, 2, 5], 20_000, p=[0.8, 0.15, 0.05]))
    weights = np.exp(mixture_weights(stats.norm.logpdf(values[:, None], [0, 2, 5])))
    np.testing.assert_allclose(weights, [0.8, 0.15, 0.05], atol=0.01)


@given(st.lists(st.integers(0, 10), min_size=1, max_size=30))
def test_the_false_discovery_rate_is_the_mean_doubt_down_to_each_score(tenths):
    probability = np.array(tenths) / 10
    expected = [np.mean(1 - probability[probability >= cut]) for cut in probability]
    np.testing.assert_allclose(false_discovery_rates(probability, probability), expected, atol=1e-12)
