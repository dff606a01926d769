"""The Gaussian engine: sites, covariances, their fit, and solvers."""
