"""Memory limits."""
