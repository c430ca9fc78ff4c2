#!/usr/bin/env bash
# Runs every linter: lint.sh BUILD_DIR BUILD_ENVIRONMENT PYTHON_ENVIRONMENT [FILE...]
# With files, checks only those. `make lint` puts the tools on the PATH.
set -euo pipefail

readonly build=$1 environment=$2 python_environment=$3
shift 3
readonly chosen=("$@")

files() {
  local pattern=$1
  git ls-files --cached --others --exclude-standard -- "${chosen[@]}" | { grep -E "$pattern" || true; } |
    while read -r file; do if [[ -f $file ]]; then echo "$file"; fi; done
}

files '\.(cc|h)$' | xargs -r clang-format --dry-run --Werror
files '\.sh$|^\.ci/run$' | xargs -r shellcheck
files '\.py$' | xargs -r ruff check --quiet
files '\.py$' | xargs -r ruff format --quiet --check
files '\.py$' | { grep -v '^tests/' || true; } |
  MYPYPATH=client/python/src xargs -r mypy --strict --python-executable "$python_environment/bin/python"
python3 scripts/check_includes.py
buf lint
buf breaking --against proto/baseline.binpb
buf format --diff --exit-code

compiler=$environment/bin/g++
gcc_dir=$(dirname "$("$compiler" -print-libgcc-file-name)")
clang_flags=("--gcc-install-dir=$gcc_dir" "--sysroot=$("$compiler" -print-sysroot)" "-isystem$environment/include"
  -O0 -Wno-unknown-warning-option -fno-caret-diagnostics)

# clang-tidy cannot read GCC's precompiled headers, so it gets copies of its own.
lint=$(realpath "$build")/lint
mkdir -p "$lint"
for name in common_headers test_headers; do
  if [[ ! $lint/$name.pch -nt cmake/$name.h || ! $lint/$name.pch -nt cmake/common_headers.h ]]; then
    clang++-22 --no-default-config "${clang_flags[@]}" -std=c++20 -I. -DNDEBUG -DPROTOBUF_USE_DLLS \
      -DGTEST_LINKED_AS_SHARED_LIBRARY=1 -fpch-instantiate-templates -x c++-header "cmake/$name.h" -o "$lint/$name.pch"
  fi
done
sed -E -e "s#-include [^ ]*/([a-z_]+)\.dir/cmake_pch\.hxx#-include-pch $lint/\1.pch#; s# -fpch-preprocess##" \
  -e 's# -munroll-only-small-loops -mvzeroupper##' "$build/compile_commands.json" >"$lint/compile_commands.json"

# Most files are compiled, and so checked, together with the rest of their target.
unit_of() {
  local units
  units=$(sed -nE 's#^ *"file": "(.*/Unity/[^"]*)".*#\1#p' "$lint/compile_commands.json")
  while read -r file; do
    xargs -r -d '\n' grep -lF "/$file\"" <<< "$units" || echo "$file"
  done
}
files '\.cc$' | unit_of | sort -u | xargs -r -d '\n' -n 1 -P "$(nproc)" \
  clang-tidy --quiet --config-file=.clang-tidy -p "$lint" "${clang_flags[@]/#/--extra-arg=}"

# In a unit, a file can lean on its neighbours' includes.
alone_flags=(--no-default-config "${clang_flags[@]}" -w -fsyntax-only)
{
  git diff --name-only --diff-filter=d "$(git rev-parse --verify --quiet "${BASE:-HEAD~}" || echo HEAD)"
  git ls-files --others --exclude-standard
} | { grep -Fxf <(files '\.cc$') || true; } | python3 scripts/compile_alone.py "$lint/compile_commands.json" "${alone_flags[@]}"
echo "lint: clean"
