# The compiler of `make fuzz`, `make test-asan` and `make test-tsan`. GCC has no libFuzzer.
name: orrery-sanitize
channels:
  - conda-forge
dependencies:
  - clang=22.1
  - compiler-rt=22.1
  - llvm-tools=22.1  # names the functions in a report
