#!/bin/sh
# Stands in for the JIT's compiler, and adds a line to `runs` each time.
here=$(dirname "$0")
echo >>"$here/runs"
exec "$here/real-jit"
