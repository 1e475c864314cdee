// The payload of an operator that an optional target brings, with its kernels.

#ifndef WEIR_LINEAGE_EXTENSION_H_
#define WEIR_LINEAGE_EXTENSION_H_

#include <functional>
#include <memory>
#include <string>

#include "lineage/node.h"

namespace weir {

class Kernel;
class ModuleCache;
struct KernelSpec;

// It must work for any number of rows, since it may be given a panel.
struct Extension {
  std::string name;
  // `modules` is null on the CPU. Every input starts at a multiple of 16 bytes.
  std::function<std::unique_ptr<Kernel>(const KernelSpec&, ModuleCache* modules)> make_kernel;
};

inline const Extension& ExtensionOf(const Node& node) {
  return *static_cast<const Extension*>(node.payload().get());
}

}  // namespace weir

#endif  // WEIR_LINEAGE_EXTENSION_H_
