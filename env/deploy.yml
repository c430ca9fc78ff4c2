# For `make check-deploy`. conda-forge's Prometheus has no promtool, so that comes from the system.
name: orrery-deploy
channels:
  - conda-forge
dependencies:
  - docker-compose=5
