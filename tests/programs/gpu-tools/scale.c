/* A kernel that needs no runtime, with a global to specialise. */
int factor = 1;

__attribute__((device_kernel)) void scale(int *value) { *value = *value * factor + OFFSET; }
