// What takes the place of a loop's state, so that the graph behind it can go.
//
// A kStandIn node has the state's key and no inputs. Its value is at first the original's, then a
// held copy of that, and lastly cells on the host, which belong to no runtime or tenant.

#ifndef WEIR_LINEAGE_STAND_IN_H_
#define WEIR_LINEAGE_STAND_IN_H_

#include <mutex>
#include "lineage/node.h"

namespace weir {

// Who asks for a value.
struct Asker {
  const void* runtime = nullptr;
  const void* account = nullptr;
};

// The payload of a kStandIn. Thread-safe. Until Finish(), it and the original keep each
// other alive.
class StandIn {
 public:
  // Makes one, and has new consumers of `original` take it. `held` is for those with the
  // owner's runtime and, unless that is null, its account.
  static std::shared_ptr<StandIn> For(const NodePtr& original, std::optional<Matrix> held,
                                      const Asker& owner);
  // Whether new consumers would get the same bits and parts from one.
  static bool Suits(const Node& node);
  // Where `asker` gets the value of a kStandIn, or of a node that has one. Otherwise null.
  static NodePtr SourceOf(const Node& node, const Asker& asker);

  // From now on its value is `lasting`'s or, without one, the original's. Gives the original, for
  // the caller to let go of. Call it once.
  Matrix Finish(std::optional<Matrix> lasting);

 private:
  std::mutex mutex_;
  std::optional<Matrix> original_;
  std::optional<Matrix> copy_;
  Asker owner_;
  bool is_shared_ = false;  // Another runtime has computed the original, with bits of its own.
};

}  // namespace weir

#endif  // WEIR_LINEAGE_STAND_IN_H_
