#!/bin/sh
# Tests and times Offramp on this machine's GPU, in ten minutes at most. It needs the driver, and no compiler.
# It prints a report in Markdown, and keeps it in offramp-report.md in the current folder.
# CUDA_VISIBLE_DEVICES or HIP_VISIBLE_DEVICES chooses the GPUs, which must all be of one kind.
# LLVM_RUNTIME may name a libomptarget.so of LLVM 19 or later to compare with.
#
# usage: run.sh [REPEATS]    how often to repeat each small operation that is timed; 1 is a quick run
set -u
kit=$(cd "$(dirname "$0")" && pwd)
repeats=${1:-1000}
case $repeats in 0* | *[!0-9]*) echo "usage: run.sh [REPEATS], a number from 1" >&2; exit 2 ;; esac
report=$PWD/offramp-report.md
: >"$report" || exit 2
work=$(mktemp -d "$PWD/offramp-kit.XXXXXX") || exit 2
trap 'rm -rf "$work"' EXIT
cd "$work" || exit 2

outside=${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
export LD_LIBRARY_PATH="$kit/lib$outside" OMP_TARGET_OFFLOAD=mandatory
unset OMP_DEFAULT_DEVICE

say() { printf '%s\n' "$@" | tee -a "$report"; }
quote() { say '```' "$(printf '%s\n' "$1" | tail -n 40 | sed 's/```/` ` `/g')" '```'; }

# The first vendor that has a GPU here, of those that the kit has code for.
listings='' gpu=''
for plugin in cuda amdgpu; do
  [ -f "$kit/lib/offramp/libofframp_plugin_$plugin.so" ] || continue
  export OFFRAMP_DEVICES=$plugin
  listing=$(timeout -k 5 30 "$kit/bin/offramp" devices 2>&1)
  listings="$listings$listing
"
  gpu=$(echo "$listing" | sed -n "s/^0  *$plugin  *\([a-z0-9_]*\).*/\1/p")
  [ -z "$gpu" ] || break
done
say '## Offramp on a GPU' ''
quote "$("$kit/bin/offramp" --version; uname -srm; getconf GNU_LIBC_VERSION
  head -n 1 /proc/driver/nvidia/version "${ROCM_PATH:-/opt/rocm}/.info/version" 2>/dev/null
  printf '%s' "$listings")"
[ -n "$gpu" ] || { echo "there is no GPU to test" >&2; exit 2; }

# A cubin runs on the later GPUs of its generation too.
arch=$gpu
until [ -d "$kit/$arch" ]; do
  case $arch in
    sm_*[1-9]) arch=sm_$((${arch#sm_} - 1)) ;;
    *) echo "the kit has no code for $gpu; build one with: cargo xtask gpu-kit --arch $gpu" >&2; exit 2 ;;
  esac
done
code=$kit/$arch

# Runs a program for so many seconds at most, and never past the deadline. It leaves $output and $status.
deadline=$(($(date +%s) + 560))
attempt() {
  limit=$(($1 < deadline - $(date +%s) ? $1 : deadline - $(date +%s)))
  shift
  output='not run: the time was up' status=124
  [ "$limit" -gt 0 ] || return
  output=$(timeout -k 5 "$limit" "$@" 2>&1 </dev/null)
  status=$?
}

passed=0 failed=0
tally() {
  if [ "$2" = passed ]; then
    passed=$((passed + 1))
    echo "ok $1" >&2
  else
    failed=$((failed + 1))
    say '' "**FAILED** \`$1\`, with status $status (124 or 137 is a time-out)"
    quote "$output"
  fi
}

check() {
  name=$1
  shift
  attempt 40 "$@"
  case $status:$output in
    0:*ok | 0:*"ok on $plugin") tally "$name" passed ;;
    *) tally "$name" failed ;;
  esac
}

check exam "$kit/bin/exam" "$kit/lib/offramp/libofframp_plugin_$plugin.so" "$code/exam.code"
for packed in "$code"/checks/*.gz "$kit"/rust/*.gz; do
  program=$(basename "$packed" .gz)
  gzip -dc "$packed" >"$program" && chmod +x "$program"
  check "$program" "./$program"
  rm -f "$program"
done

# Adds a program's times to the file $1.
measure() {
  file=$1 name=$2
  shift 2
  attempt 90 "$@"
  printf '%s\n' "$output" >>"$file"
  if [ "$status" -eq 0 ]; then tally "$name" passed; else tally "$name" failed; fi
}

: >device
: >host
measure own timings "$code/timed/timings" "$repeats" "$code/bare.code"
measure own triad "$code/timed/triad" "$repeats"
stock=$code/timed/timings-clang-19
[ ! -f "$stock" ] || measure device timings-clang-19 "$stock" "$repeats"

# LLVM's own runtime is too large to carry, and its faults are not Offramp's, so it is never counted.
llvm=${LLVM_RUNTIME-$(ls -d /usr/lib/llvm-19/lib/libomptarget.so /usr/lib/llvm-2?/lib/libomptarget.so 2>/dev/null | tail -n 1)}
compared="LLVM's runtime is not on this machine; LLVM_RUNTIME can name one."
if [ -f "$llvm" ] && [ -f "$stock" ]; then
  mkdir llvm && ln -s "$llvm" llvm/libomptarget.so.19.1
  attempt 90 env LD_LIBRARY_PATH="$work/llvm:${llvm%/*}:$kit/lib$outside" "$stock" "$repeats"
  compared="\"All of LLVM's\" is that program on $llvm."
  if [ "$status" -eq 0 ]; then printf '%s\n' "$output" >host; else compared="$llvm could not run it."; fi
fi

say '' "Microseconds, with code for $arch. A ratio is Offramp's time over the other's, and is marked if it" \
  "is over 1.1 beside the driver or over 1 beside LLVM. \"LLVM's device runtime\" is the same source from" \
  "clang 19, on Offramp. $compared" ''
say "$(awk -f "$kit/table.awk" way=own own way=device device way=host host)"
say '' "$passed passed, $failed failed"
[ "$failed" -eq 0 ]
