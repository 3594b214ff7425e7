"""Estimation of the predictive performance of models and learners."""
