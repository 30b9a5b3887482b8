"""Cross approximation: networks from the values of a black-box function."""
