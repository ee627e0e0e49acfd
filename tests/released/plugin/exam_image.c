/* The image that offramp_plugin::exam asks for. */
long exam_total;

void exam_add(void *environment, long *word, long amount) { exam_total += *word += amount; }
