"""The benchmarks. Each module has a `run` that returns rows of figures."""
