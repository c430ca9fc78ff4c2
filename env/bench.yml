# The peers that `make bench` measures beside Orrery. Nothing else needs them.
name: orrery-bench
channels:
  - conda-forge
dependencies:
  - python=3.13
  - pytorch=2.14=cpu_mkl*
  - pytorch_geometric=2.7
  - metis=5.2
