#!/bin/sh
# Stands in for the JIT's compiler, and crashes partway through an answer.
echo "half an answer"
echo "its last words" >&2
ulimit -c 0
kill -SEGV $$
