#!/bin/sh
# The part of CUDA 13's `ptxas --help` that lists its GPUs.
echo "Allowed values for this option: 'sm_75','sm_80','sm_88','sm_90','sm_110'."
