site_name: tnet
docs_dir: ../docs
site_dir: ../site
exclude_docs: "*.py"
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [..]
          options:
            docstring_style: numpy
            show_source: false
            show_root_heading: true
            summary: false
nav:
  - index.md
  - networks.md
  - contraction.md
  - rewrites.md
  - algorithms.md
  - trains.md
  - rings.md
  - topology.md
  - curves.md
  - learning.md
  - solvers.md
  - diagrams.md
  - gallery.md
  - scaling.md
  - gradients.md
  - files.md
  - switching.md
  - benchmarks.md
  - architecture.md
  - api.md
