name: orrery
channels:
  - conda-forge
dependencies:
  - gxx=15.3
  - cmake=4.4
  - ninja
  - ccache
  - mold
  - libgrpc=1.83
  - libprotobuf=7.35
  - libabseil=20260526
  - rocksdb=11.8
  - prometheus-cpp=1.3
  - simdjson=4.6
  - cli11=2.7
  - yaml-cpp=0.8
  - muparser=2.3
  - eigen=5
  - onednn=3.13
  - metis=5.2
  - libduckdb-devel=0.10
  - libzip=1.12
  - zlib=1.3
  - simdutf=8.2
  - libmicrohttpd=1.0
  - openssl=3
  - gtest=1.17
  - gmock=1.17
  - prometheus=2.34  # the tests scrape orreryd with a real server
