# Builds, checks and tests the Python client, and runs the grpcurl examples.
name: orrery-python
channels:
  - conda-forge
dependencies:
  - python=3.11
  - grpcio=1.71  # these three are the oldest that the client supports
  - grpcio-tools=1.71
  - protobuf=5.29
  - numpy=2.4
  - pandas
  - pip
  - setuptools
  - pytest
  - types-protobuf
  - grpcurl=1.9
