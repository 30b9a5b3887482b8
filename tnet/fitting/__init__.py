"""Alternating least squares on any graph."""
