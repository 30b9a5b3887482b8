"""Networks from dense, sparse and memory-mapped arrays, and comparisons of topologies."""
