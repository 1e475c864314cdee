// For LD_AUDIT. The loader finds no library whose file starts as one of those in $HIDDEN does.

#include <link.h>

#include <cstdlib>
#include <cstring>

extern "C" unsigned la_version(unsigned version) { return version; }

extern "C" char* la_objsearch(const char* path, uintptr_t*, unsigned) {
  const char* const file = basename(path);
  for (const char* hidden = std::getenv("HIDDEN"); *hidden != 0;) {
    const size_t length = std::strcspn(hidden, " ");
    if (std::strncmp(file, hidden, length) == 0) return nullptr;
    hidden += length + (hidden[length] == ' ' ? 1 : 0);
  }
  return const_cast<char*>(path);
}
