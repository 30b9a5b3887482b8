"""The search for the mode order, the ranks and the graph that suit a tensor."""
