"""Array namespaces, dtypes, devices and automatic differentiation."""
