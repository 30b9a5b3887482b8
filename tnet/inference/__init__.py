"""Approximate contraction, marginals and sampling."""
