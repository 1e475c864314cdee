// Trading tensors with other libraries, through DLPack. See Runtime::Import and Runtime::Export.

#ifndef WEIR_DLPACK_H_
#define WEIR_DLPACK_H_

#include <cstdint>
#include <memory>

// From your own <dlpack/dlpack.h>, of version 1.
struct DLManagedTensor;
struct DLManagedTensorVersioned;

#pragma GCC visibility push(default)
namespace weir {

enum class ImportMode : uint8_t {
  // The producer may change its memory once Import() has returned: from the host, or in the stream.
  kCopy,
  // Nothing is copied, and you promise that the memory will not change until the tensor's deleter
  // is called. Device memory must start at a multiple of 16 bytes.
  kBorrow,
};

struct DLPackDeleter {
  void operator()(DLManagedTensorVersioned* tensor) const;
};

// Call release() to hand it to a consumer.
using DLPackTensor = std::unique_ptr<DLManagedTensorVersioned, DLPackDeleter>;

}  // namespace weir
#pragma GCC visibility pop

#endif  // WEIR_DLPACK_H_
