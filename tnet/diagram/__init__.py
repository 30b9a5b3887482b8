"""Diagrams and plots.

A diagram is made in stages: `graph` reads the input, `layout` positions its vertices, `routing`
traces its edges, and `compose` turns those into a `Scene`, which `render` or `tikz` outputs.
Throughout the package, the point (x, y) is the complex number x + iy.
"""
