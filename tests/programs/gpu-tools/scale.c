/* A kernel that needs no runtime. */
int factor = 1;

__attribute__((device_kernel)) void scale(int *value) { *value = *value * factor + OFFSET; }
