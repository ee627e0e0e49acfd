#!/bin/sh
# Tests and times Offramp on this machine's NVIDIA GPU. It needs the driver, and no compiler.
# CUDA_VISIBLE_DEVICES chooses the GPUs, which must all be of one kind.
#
# usage: run.sh [REPEATS]    how often to repeat each small operation that is timed
set -u
kit=$(cd "$(dirname "$0")" && pwd)
export LD_LIBRARY_PATH="$kit/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
export OFFRAMP_DEVICES=cuda OMP_TARGET_OFFLOAD=mandatory

listing=$("$kit/bin/offramp" devices)
echo "$listing"
gpu=$(echo "$listing" | sed -n 's/^0 *cuda *sm_\([0-9]*\) .*/\1/p')
[ -n "$gpu" ] || { echo "there is no NVIDIA GPU to test" >&2; exit 2; }

# A cubin runs on the later GPUs of its generation too.
model=$gpu
until [ -d "$kit/sm_$model" ]; do
  [ $((model % 10)) -gt 0 ] || {
    echo "the kit has no code for sm_$gpu; build one with: cargo xtask gpu-kit --arch sm_$gpu" >&2
    exit 2
  }
  model=$((model - 1))
done
code="$kit/sm_$model"

passed=0 failed=0
check() {
  name=$1
  shift
  if output=$(timeout 300 "$@" 2>&1) && [ "${output%ok}" != "$output" ]; then
    passed=$((passed + 1))
    echo "ok      $name"
  else
    failed=$((failed + 1))
    echo "FAILED  $name"
    echo "$output" | sed 's/^/        /'
  fi
}

check exam "$kit/bin/exam" "$kit/lib/offramp/libofframp_plugin_cuda.so" "$code/exam.cubin"
for program in "$code"/programs/*; do
  check "${program##*/}" "$program"
done
timeout 300 "$code/timings" "$code/exam.cubin" "${1:-1000}" || failed=$((failed + 1))
echo "$passed passed, $failed failed"
[ "$failed" -eq 0 ]
