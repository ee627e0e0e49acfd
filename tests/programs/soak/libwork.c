#include "../cases/dlopen-cycles-do-not-leak/libwork.c"
