#!/bin/sh
# Stands in for the JIT's compiler, and is slow the first time.
here=$(dirname "$0")
mkdir "$here/slept" 2>/dev/null && sleep 5
exec "$here/real-jit"
