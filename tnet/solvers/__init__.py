"""Ground states and linear systems, for operators on a chain or a tree."""
