"""The Gaussian engine behind the default model, against plain linear algebra."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize
from scipy.spatial.distance import cdist

from sksoil._gp.joint_errors import JointErrors
from sksoil._gp.patches import PATCH_SITES, patches_of
from sksoil._gp.process import GaussianProcess
from sksoil._gp.terms import Inputs, Observations, Prior, Terms, deviance, fit_terms


def profiles(n, seed=0):
    random = np.random.default_rng(seed)
    places = 0.7 * random.random((n // 2, 2)).repeat(2, axis=0)
    numbers, classes = random.normal(size=(n, 5)), random.integers(0, 4, (n, 1))
    inputs = Inputs(places, random.normal(size=n), numbers, classes, numbers / 2)
    y = np.sin(9 * places[:, 0]) + numbers[:, 0] / 2 + random.normal(0, 0.3, n)
    return Observations(inputs, y, random.uniform(0.5, 2, n), random.uniform(0, 0.1, n))


def plain_covariance(terms, a, b):
    """Write out the covariance of different measurements."""
    space, joint, linear, profile, _ = terms.variances
    apart, gaps = cdist(a.places, b.places), np.abs(a.depths[:, None] - b.depths)
    *numeric, of_class, of_place = terms.relevances
    squares = cdist(a.numbers * numeric, b.numbers * numeric) ** 2 + (4 * of_place * apart) ** 2
    unlike = np.sqrt(squares + (2 * of_class * (a.classes != b.classes.T)) ** 2)
    alike = (1 + 3**0.5 * unlike) * np.exp(-(3**0.5) * unlike) if terms.smooth else np.exp(-unlike)
    near = np.exp(-apart / terms.range - terms.depth_rates[0] * gaps)
    same = (apart == 0) * np.exp(-terms.depth_rates[1] * gaps)
    return space * near + joint * alike + linear * a.linear @ b.linear.T + profile * same + 1


def plain_posterior(terms, sites, cells):
    matrix = plain_covariance(terms, sites.inputs, sites.inputs)
    matrix += np.diag(sites.noise_variances(terms))
    return plain_covariance(terms, cells, sites.inputs) @ np.linalg.solve(matrix, sites.y)


@pytest.mark.parametrize("smooth", [False, True])
def test_the_gradient_is_that_of_the_deviance(smooth):
    sites, prior = profiles(40), Prior(smooth)
    gram = sites.inputs.linear @ sites.inputs.linear.T

    def at(parameters):
        return deviance(prior, Terms.of(prior, parameters), sites, gram)

    parameters = np.random.default_rng(1).normal(size=16)
    numeric = optimize.approx_fprime(parameters, lambda p: at(p)[0], 1e-6)
    assert_allclose(at(parameters)[1], numeric, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("smooth", [False, True])
def test_a_small_survey_is_solved_exactly(smooth):
    sites, cells = profiles(60), profiles(20, seed=1).inputs
    terms = Terms.of(Prior(smooth), np.random.default_rng(1).normal(size=16))
    hold_outs = [np.arange(60) // 2, np.arange(60) // 20]
    process = GaussianProcess(terms, sites, patches_of(sites.inputs.places), hold_outs)
    assert_allclose(process.predict(cells), plain_posterior(terms, sites, cells), atol=1e-4)
    for found, size in zip(process.held_out, (2, 20), strict=True):
        expected = plain_posterior(terms, sites[size:], sites.inputs[:size])
        assert_allclose(found[:size], expected, atol=1e-8)


def test_patches_are_close_to_the_exact_solution_and_leave_no_seam():
    sites, cells = profiles(3 * PATCH_SITES), profiles(400, seed=1).inputs
    terms, patches = fit_terms(Prior(smooth=False), sites), patches_of(sites.inputs.places)
    process = GaussianProcess(terms, sites, patches, [np.arange(len(sites.y))])
    assert len(patches) > 3
    assert np.std(process.predict(cells) - plain_posterior(terms, sites, cells)) < 0.05

    transect = cells[np.zeros(20_000, dtype=int)]
    transect.places[:] = np.linspace([-0.1, 0], [0.8, 0.7], len(transect))
    assert np.abs(np.diff(process.predict(transect))).max() < 0.002


def test_joint_errors_have_the_posterior_covariance():
    sites, cells = profiles(80), profiles(60, seed=1).inputs[::2]
    terms = Terms.of(Prior(smooth=False), np.random.default_rng(1).normal(0, 0.5, 16))
    process = GaussianProcess(terms, sites, patches_of(sites.inputs.places), [np.arange(80)])
    errors = JointErrors(process, sites.inputs)
    matrix = plain_covariance(terms, sites.inputs, sites.inputs)
    matrix += np.diag(sites.noise_variances(terms))
    cross = plain_covariance(terms, cells, sites.inputs)
    posterior = plain_covariance(terms, cells, cells) - cross @ np.linalg.solve(matrix, cross.T)
    posterior += terms.variances[-1] * np.eye(len(cells))
    deviations = np.sqrt(posterior.diagonal())
    correlations = posterior / np.outer(deviations, deviations)

    simulated = errors.simulate(cells, 4000, np.random.default_rng(0))
    assert_allclose(np.cov(simulated), correlations, atol=0.08)
    weights = np.random.default_rng(0).uniform(0, 1, len(cells))
    shared = correlations - np.diag(terms.variances[3:].sum() / deviations**2)
    assert errors.variance(cells, weights) == pytest.approx(weights @ shared @ weights, rel=0.05)
