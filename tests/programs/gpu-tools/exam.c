/* The image that offramp_plugin::exam asks for, with its function made a GPU kernel. */
__attribute__((device_kernel)) void exam_add(void *environment, long *word, long amount);

#include "../../plugins/exam_image.c"
