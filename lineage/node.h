// What a Matrix refers to: one operator in a graph, which is also its lineage.

#ifndef WEIR_LINEAGE_NODE_H_
#define WEIR_LINEAGE_NODE_H_

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"
#include "base/op.h"
#include "lineage/anchors.h"
#include "lineage/key.h"
#include "lineage/value.h"
#include "weir/matrix.h"

namespace weir {

using NodePtr = std::shared_ptr<Node>;
using Nodes = absl::InlinedVector<NodePtr, 2>;

// A node's value, kept on one device on the node's behalf.
struct Attachment {
  absl::InlinedVector<Claim, 1> claims;  // One for each result.

  // A checkpoint only saves recomputing, and goes when the node is no longer needed. Any other
  // attachment stays while the node lives.
  bool is_checkpoint = false;
  std::shared_ptr<const Trail> trail;  // Of a checkpoint.
  // They count its values against a tenant's quota while it lives, and point to that tenant's
  // share.
  std::vector<std::shared_ptr<const Share>> charges;
};

// The description is immutable. Attachments and counts change, and are thread-safe.
//
// A node is *needed* while a user has a handle to it, or a needed node whose value is not kept
// takes it as an input: that is, while some later request could still have to start from it.
class Node {
 public:
  struct Description {
    Operator op;
    Shape shape;
    Nodes inputs;
    Key key;
    absl::Status status;
    std::vector<Shape> results;  // Only of an operator that is read through kOutput nodes.
    // The cells of a kInput; the TaskCall of a kTask; the name of a kCall.
    std::shared_ptr<const void> payload;
    bool is_unique = false;  // No other node will be built with its key.
    Anchors anchors;         // Of the value that a kHeld or a kCall stands for.
  };

  explicit Node(Description description);
  // Takes a bounded stack, however long the chain that goes with it.
  ~Node();

  const Operator& op() const { return description_.op; }
  const Shape& shape() const { return description_.shape; }
  const Nodes& inputs() const { return description_.inputs; }
  const Key& key() const { return description_.key; }
  const absl::Status& status() const { return description_.status; }
  const std::vector<Shape>& results() const { return description_.results; }
  const std::shared_ptr<const void>& payload() const { return description_.payload; }

  bool is_unique() const { return description_.is_unique; }

  // The most operators on a path down to a leaf.
  int height() const { return height_; }
  // Whether it is a kRBind or a kCBind, or at most kBindReach operators above one.
  static constexpr int kBindReach = 16;
  bool is_near_bind() const { return bind_distance_ <= kBindReach; }

  // How many parts it has at most, if nested binds are taken apart.
  int pieces() const { return pieces_; }

  const Anchors& anchors() const;
  // It has become a Variable's version. What is built on it from now on is lost with it.
  void MarkVersion();

  // The operator, as users know it.
  std::string name() const;

  // Some rows of a kInput, as an input of their own that lives as long as this one.
  NodePtr RowsOfInput(int64_t top, int64_t bottom);

  bool has_handle() const { return handles_.load(std::memory_order_relaxed) > 0; }
  bool is_needed() const { return needs_ > 0; }
  // Once for each use by a consumer that needs_inputs(), and once if it has handles.
  int needs() const { return needs_; }
  bool needs_inputs() const { return needs_inputs_; }

  // The attachment for `store` or, if `store` is null, any. May be null.
  std::shared_ptr<const Attachment> FindAttachment(const ValueStore* store) const;
  // Replaces any for the same store or, on a task, which runs in one place, any at all.
  void Attach(Attachment attachment);
  // For an input: keeps any that there is for the same store, and gives the one that stands.
  Claim AttachInput(Claim claim);
  void DropCheckpoints();

 private:
  friend class Matrix;
  friend Matrix MatrixOf(NodePtr node);

  void AddHandle();
  void DropHandle();
  void StopNeedingInputs();

  Description description_;
  int height_ = 0;
  int pieces_ = 1;
  int bind_distance_ = kBindReach + 1;
  std::unique_ptr<Mooring> mooring_;
  std::atomic<Mooring*> version_ = nullptr;  // Owned.
  std::atomic<int> handles_ = 0;
  std::atomic<int> needs_ = 0;
  std::atomic<bool> needs_inputs_ = true;
  std::atomic<bool> was_attached_ = false;
  mutable std::mutex mutex_;
  std::unique_ptr<std::map<std::pair<int64_t, int64_t>, NodePtr>> panels_;
  absl::InlinedVector<std::shared_ptr<const Attachment>, 1> attachments_;
};

Matrix MatrixOf(NodePtr node);
// Never null.
const NodePtr& NodeOf(const Matrix& matrix);

}  // namespace weir

#endif  // WEIR_LINEAGE_NODE_H_
