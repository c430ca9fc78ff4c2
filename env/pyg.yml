# PyG beside the Python client, for `make check-models` and `make demo-gnn`.
name: orrery-pyg
channels:
  - conda-forge
dependencies:
  - python=3.13
  - pytorch=2.9=cpu_mkl*  # the benchmark's newer one does not solve beside grpcio
  - pytorch_geometric=2.7
  - grpcio
  - protobuf
  - pytest
