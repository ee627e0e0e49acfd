/* The records and entry points of libomptarget's ABI, for tests that play the compiler's part. */
#ifndef OFFRAMP_TESTS_ABI_H
#define OFFRAMP_TESTS_ABI_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* An offload entry in the 56-byte form of clang 22 and later. */
struct entry {
  uint64_t zero;
  uint16_t version, kind;
  uint32_t flags;
  void *address;
  const char *name;
  uint64_t size, data;
  void *auxiliary;
};

/* Both ranges are half open. */
struct image {
  char *start, *end;
  struct entry *first, *last;
};

struct descriptor {
  int32_t count;
  struct image *images;
  struct entry *first, *last;
};

enum { DEFAULT_DEVICE = -1 };
enum { MAP_TO = 0x1, MAP_FROM = 0x2, MAP_ALWAYS = 0x4, MAP_DELETE = 0x8, MAP_PTR_AND_OBJ = 0x10 };
#define MAP_MEMBER_OF(index) ((int64_t)((index) + 1) << 48)

/* The entry of an OpenMP kernel. Its address is only a key. */
static inline struct entry kernel_entry(void *key, const char *name) {
  struct entry kernel = {0, 1, 1, 0, key, name, 0, 0, 0};
  return kernel;
}

void __tgt_register_lib(struct descriptor *library);
void __tgt_unregister_lib(struct descriptor *library);

/* The data entry points from before mappers, which no supported compiler emits. */
void __tgt_target_data_begin(int64_t device, int32_t count, void **bases, void **begins,
                             int64_t *sizes, int64_t *types);
void __tgt_target_data_end(int64_t device, int32_t count, void **bases, void **begins,
                           int64_t *sizes, int64_t *types);
void __tgt_target_data_update(int64_t device, int32_t count, void **bases, void **begins,
                              int64_t *sizes, int64_t *types);

#ifdef __cplusplus
}
#endif

#endif
