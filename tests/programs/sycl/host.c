// The host's side of a translation unit: the object in FILE, and the code that registers it as ID.
#include <stddef.h>

void __acpp_register_hcf(const char *, size_t);
void __acpp_unregister_hcf(size_t);

static const unsigned char object[] = {
#embed FILE
    , 0};

#ifndef SECTION
__attribute__((constructor))
#endif
static void enter(void) {
  __acpp_register_hcf((const char *)object, sizeof object - 1);
}

__attribute__((destructor)) static void leave(void) { __acpp_unregister_hcf(ID); }

// With no constructor, it stands for a library whose constructors have not run yet.
#ifdef SECTION
__attribute__((used, retain, section(SECTION))) static const void *const entries[] = {0, object, enter};
#endif

#ifdef MAIN
int main(void) { return 0; }
#endif
