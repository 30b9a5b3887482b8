"""Lowering the ranks of trees, of networks with loops, and of lazy sums and products."""
