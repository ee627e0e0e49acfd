#!/bin/sh
# Stands in for the JIT's compiler. It crashes the first time, as LLVM's optimiser can.
here=$(dirname "$0")
if [ ! -e "$here/crashed" ]; then
  : > "$here/crashed"
  ulimit -c 0
  kill -SEGV $$
fi
exec "$here/real-jit"
