#include "kernels/anchors.h"

#include <mutex>

namespace weir {
namespace {

struct AnchorList {
  static AnchorList& Get() {
    static auto* const list = new AnchorList;
    return *list;
  }
  std::mutex mutex;
  std::vector<const void*> kernels;
};

}  // namespace

bool AddAnchor(const void* kernel) {
  const std::scoped_lock lock(AnchorList::Get().mutex);
  AnchorList::Get().kernels.push_back(kernel);
  return true;
}

std::vector<const void*> Anchors() {
  const std::scoped_lock lock(AnchorList::Get().mutex);
  return AnchorList::Get().kernels;
}

}  // namespace weir
