/* A kernel that uses a function and a variable of provider.c. */
extern int level;
int scaled(int value);

__attribute__((device_kernel)) void import_both(int *result) { *result = scaled(*result) + level; }
