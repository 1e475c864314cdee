// Telling pinned cells from pageable ones.

#ifndef WEIR_MEMORY_PINNED_H_
#define WEIR_MEMORY_PINNED_H_

#include <memory>
#include <utility>

namespace weir {

// The mark is the deleter's type, so it travels with every copy of the pointer.
struct PinnedOwner {
  void operator()(const void*) { memory.reset(); }
  std::shared_ptr<void> memory;
};

// `memory` comes from Device::AllocateHost.
inline std::shared_ptr<const void> MarkPinned(std::shared_ptr<void> memory) {
  const void* data = memory.get();
  return {data, PinnedOwner{std::move(memory)}};
}

inline bool IsPinned(const std::shared_ptr<const void>& cells) {
  return std::get_deleter<PinnedOwner>(cells) != nullptr;
}

}  // namespace weir

#endif  // WEIR_MEMORY_PINNED_H_
