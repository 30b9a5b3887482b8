"""The rest of a network as seen from some of its nodes, cached as messages on directed edges."""
