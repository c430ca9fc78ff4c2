# Apart from environment.yml because clang-tools solves to an ancient version beside large C++ libraries.
name: orrery-lint
channels:
  - conda-forge
dependencies:
  - clang=22.1
  - clang-tools=22.1
  - buf=1.66
  - mypy
  - ruff
  - shellcheck
