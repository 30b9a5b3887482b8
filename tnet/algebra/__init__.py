"""Sums, products and norms, without ever forming the dense tensor."""
