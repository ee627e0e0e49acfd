/* Launches a kernel with the argument version in argv[1]. */
#include "abi.h"
#include "check.h"

int __tgt_target_kernel(void *ident, int64_t device, int32_t teams, int32_t threads, void *key,
                        void *arguments);

int main(int argc, char **argv) {
  static char key;
  CHECK(argc == 2 && on_device());
  _Alignas(8) uint32_t arguments[26] = {atoi(argv[1])};
  __tgt_target_kernel(NULL, DEFAULT_DEVICE, -1, 0, &key, arguments);
}
