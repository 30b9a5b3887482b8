"""Linear algebra on arrays without labels."""
