// Which release of Weir this is.

#ifndef WEIR_VERSION_H_
#define WEIR_VERSION_H_

#include <string_view>

// Of these headers, as MAJOR.MINOR.PATCH. Before 1.0, each minor version has an ABI of its own.
#define WEIR_VERSION "0.2.0"

#pragma GCC visibility push(default)
namespace weir {

// The WEIR_VERSION of the library that the program has loaded.
std::string_view Version();

}  // namespace weir
#pragma GCC visibility pop

#endif  // WEIR_VERSION_H_
