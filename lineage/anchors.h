// Knowing when nobody can ask for a value again.

#ifndef WEIR_LINEAGE_ANCHORS_H_
#define WEIR_LINEAGE_ANCHORS_H_

#include <cstdint>
#include <memory>

#include "absl/container/inlined_vector.h"

namespace weir {

class Liveness;
class Value;

// Something that cannot be built twice, such as an input. A graph over it can be built while
// it lives, or while `copy` does: a materialised matrix that was computed from it.
struct Anchor {
  std::shared_ptr<Liveness> origin;
  std::shared_ptr<Liveness> copy;  // May be null.
};

// The youngest that a value comes from and a few others, or null for none. With one left out, a
// value that is lost with it is only found to be cold.
using Anchors = std::shared_ptr<const absl::InlinedVector<Anchor, 2>>;

// Adds `others` to `anchors`.
void Join(Anchors& anchors, const Anchors& others);

// Has `value` abandoned to its store once it loses an anchor. False if it has lost one already.
bool Tie(const std::shared_ptr<Value>& value);

// Lives as long as the thing that it stands for. Any thread may destroy one.
class AnchorOwner {
 public:
  enum class Role : uint8_t {
    kOrigin,  // anchors() has this one, besides `others`.
    kCopy,    // anchors() are `others`, each with this as its copy.
  };

  explicit AnchorOwner(Role role = Role::kOrigin, const Anchors& others = nullptr);
  AnchorOwner(const AnchorOwner&) = delete;
  AnchorOwner& operator=(const AnchorOwner&) = delete;
  ~AnchorOwner();

  const Anchors& anchors() const { return anchors_; }

 private:
  std::shared_ptr<Liveness> liveness_;
  Anchors anchors_;
};

}  // namespace weir

#endif  // WEIR_LINEAGE_ANCHORS_H_
