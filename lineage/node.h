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
#include "lineage/anchors.h"
#include "lineage/key.h"
#include "lineage/op_def.h"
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
  std::vector<ChargePtr> charges;      // On its values.
};

// One request that built on what an earlier one had submitted. See planner/loops.h.
struct Turn {
  int64_t number = 0;   // Since the graph was last cut.
  size_t burden = 0;    // The bytes that the turns so far keep alive.
  size_t heaviest = 0;  // The most that one of them added.
  std::atomic<bool> has_started_over = false;
};

// The description is immutable once the node is *settled*, which the first request that reaches it
// does. Until then only its method and key can change. Attachments and counts are thread-safe.
//
// A node is *open* if algebra may yet rewrite it, or something below it. The first request that
// reaches it *closes* it, or gives it a *form*: a closed node that stands for it from then on. A
// node that has a form is never settled or computed.
//
// A node is *needed* while a user has a handle to it, or a needed node whose value is not kept
// takes it as an input: that is, while some later request could still have to start from it.
class Node {
 public:
  struct Description {
    Operator op;
    Shape shape;
    Nodes inputs;
    std::optional<Key> key;  // By default, derived from the operator, the shapes and the inputs.
    absl::Status status;
    std::vector<Shape> results;  // Only of an operator that is read through kOutput nodes.
    // The cells of a kInput; the TaskCall of a kTask; the name of a kCall; the StandIn of a
    // kStandIn. Of a kHeld, its pattern if it is sparse, and otherwise any kInput that it holds.
    std::shared_ptr<const void> payload;
    bool is_unique = false;          // No other node will be built with its key.
    Anchors anchors;                 // Of the value that a kHeld, a kStandIn or a kCall stands for.
    std::optional<Key> payload_key;  // What else decides the value.
  };

  struct Rewritten {
    NodePtr node;
    std::string note;  // For Explain(). Empty if only its inputs were rewritten.
  };

  explicit Node(Description&& description);
  // Takes a bounded stack, however long the chain that goes with it.
  ~Node();

  const Operator& op() const { return description_.op; }
  const OpDef& def() const { return *op().def; }
  Op kind() const { return op().op; }
  template <typename Attrs>
  Attrs attrs() const {
    return op().attrs<Attrs>();
  }
  const Shape& shape() const { return description_.shape; }
  const Nodes& inputs() const { return description_.inputs; }
  // Equal keys mean equal bits, once the nodes are settled. A node that the planner builds on
  // settled ones has its final key from the start.
  const Key& key() const { return *key_.load(std::memory_order_acquire); }
  // What it was before that, and so the same at any time.
  const Key& built_key() const { return *description_.key; }
  const absl::Status& status() const { return description_.status; }
  const std::vector<Shape>& results() const { return description_.results; }
  const std::shared_ptr<const void>& payload() const { return description_.payload; }
  const std::optional<Key>& payload_key() const { return description_.payload_key; }
  bool is_unique() const { return description_.is_unique; }

  // The most operators on a path down to a leaf.
  int height() const { return height_; }
  // A quick summary of the operators and shapes from it down. Never a key.
  uint64_t outline() const { return outline_; }
  const Parts& parts() const { return parts_; }
  // Whether it, or one of its inputs, has parts.
  bool is_near_bind() const { return is_near_bind_; }
  // Whether its cells lie, in order, inside its input.
  bool is_view() const { return is_view_; }
  // Whether it is stored without being computed, or is a view of what is.
  bool is_leaf() const { return is_leaf_; }

  const Linearity& linearity() const { return linearity_; }
  bool is_open() const { return fate_.load(std::memory_order_acquire) == Fate::kOpen; }
  bool is_closed() const { return fate_.load(std::memory_order_acquire) == Fate::kClosed; }
  // Null unless it has one.
  const Rewritten* form() const {
    return fate_.load(std::memory_order_acquire) == Fate::kRewritten ? form_.get() : nullptr;
  }
  // These two do nothing unless it is open, and say whether it now is as they would leave it. Its
  // inputs must be closed, or else the form.
  bool Close();
  bool Rewrite(Rewritten form);
  // The same operator, unsettled, on other inputs of the same shapes.
  NodePtr RebuiltOn(Nodes inputs) const;

  bool is_settled() const { return stage_.load(std::memory_order_acquire) == Stage::kSettled; }
  // Its inputs must be settled. Does nothing if it is settled already.
  void Settle(const Method& method, std::shared_ptr<Turn> turn);
  // The same operator, unsettled, on inputs with the same keys.
  NodePtr CopyOn(Nodes inputs) const;
  // For a node with this one's payload and shapes, and another key.
  Description On(const Operator& op, Nodes inputs) const;
  // Of a settled node. Null if its request built on no other.
  const std::shared_ptr<Turn>& turn() const { return turn_; }

  // The kStandIn that new consumers take in its place, or null.
  NodePtr stand_in() const {
    return had_stand_in_.load(std::memory_order_relaxed) ? LockedStandIn() : nullptr;
  }
  void SetStandIn(NodePtr stand_in);

  const Anchors& anchors() const;
  // It has become a Variable's version. What is built on it from now on is lost with it.
  void MarkVersion();
  // A version is computed from it. Says whether that is news.
  bool MarkUnderVersion() { return !is_under_version_.exchange(true); }

  // The operator, as users know it.
  std::string name() const { return def().Title(*this); }

  // Of a kInput: a request has taken its cells, and attached nothing.
  void MarkSent() { was_sent_.store(true, std::memory_order_relaxed); }
  bool was_sent() const { return was_sent_.load(std::memory_order_relaxed); }

  // Some rows of a kInput, as an input of their own that lives as long as this one.
  NodePtr RowsOfInput(int64_t top, int64_t bottom);

  bool has_handle() const { return handles_.load(std::memory_order_relaxed) > 0; }
  bool is_needed() const { return needs_ > 0; }
  // Once for each use by a consumer that needs_inputs(), and once if it has handles.
  int needs() const { return needs_; }
  bool needs_inputs() const { return needs_inputs_; }

  // The attachment for `store` or, if `store` is null, any. May be null.
  std::shared_ptr<const Attachment> FindAttachment(const ValueStore* store) const;
  // The first claim of the attachment for `store`, if all of that has succeeded and none is
  // revoked.
  Claim ClaimIfSound(const ValueStore& store) const;
  // Replaces any for the same store or, on a task, which runs in one place, any at all.
  void Attach(Attachment attachment);
  // For an input: keeps any that there is for the same store, and gives the one that stands.
  Claim AttachInput(Claim claim);
  void DropCheckpoints();

 private:
  friend class Matrix;
  friend Matrix MatrixOf(NodePtr node);
  friend void Relinquish(const Matrix& temporary);

  enum class Fate : uint8_t { kClosed, kOpen, kRewritten };
  enum class Stage : uint8_t { kNew, kSettling, kSettled };  // kSettling only under the mutex.

  // The key under the usual method, and Mix() of the inputs' keys that went into it.
  std::pair<Key, uint64_t> DeriveKey() const;
  NodePtr LockedStandIn() const;
  void AddHandle();
  void DropHandle();
  void StopNeedingInputs();
  // When it is no longer needed.
  void LetGo();

  Description description_;
  std::optional<uint64_t> inputs_mix_;  // If the key was derived.
  uint64_t outline_ = 0;
  Parts parts_;
  Linearity linearity_;
  int height_ = 0;
  bool is_view_ = false;
  bool is_near_bind_ = false;
  bool is_leaf_ = false;
  std::atomic<Stage> stage_ = Stage::kNew;
  std::atomic<Fate> fate_ = Fate::kClosed;
  std::atomic<bool> has_handle_on_form_ = false;
  std::atomic<bool> is_drop_paid_ = false;  // One of its handles no longer counts.
  std::atomic<bool> had_stand_in_ = false;
  std::atomic<bool> was_sent_ = false;
  std::atomic<bool> is_under_version_ = false;
  std::atomic<const Key*> key_ = nullptr;
  std::unique_ptr<const Key> settled_key_;
  std::unique_ptr<const Rewritten> form_;
  std::shared_ptr<Turn> turn_;
  std::unique_ptr<AnchorOwner> anchor_owner_;
  std::atomic<AnchorOwner*> version_ = nullptr;  // Owned.
  std::atomic<int> handles_ = 0;
  std::atomic<int> needs_ = 0;
  std::atomic<bool> needs_inputs_ = true;
  std::atomic<bool> was_attached_ = false;
  mutable std::mutex mutex_;
  NodePtr stand_in_;
  std::unique_ptr<std::map<std::pair<int64_t, int64_t>, NodePtr>> panels_;
  absl::InlinedVector<std::shared_ptr<const Attachment>, 1> attachments_;
};

// Whether a fused kernel computes it from nothing, wherever it is used.
inline bool IsSource(const Node& node) {
  return node.op().op == Op::kFill || node.op().op == Op::kIndex;
}
inline bool IsView(const Node& node) { return node.is_view(); }

Matrix MatrixOf(NodePtr node);
// Never null. Once the node has a form, this gives that.
const NodePtr& NodeOf(const Matrix& matrix);
// The node as the program wrote it.
const NodePtr& WrittenNodeOf(const Matrix& matrix);
inline const NodePtr& FormOrSelf(const NodePtr& node) {
  const Node::Rewritten* const form = node->form();
  // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): no caller gives a temporary.
  return form != nullptr ? form->node : node;
}
// For an operand that the program will not use again, once its consumer is built. It stays valid,
// but no longer counts as a handle, though C++ keeps it to the end of the statement.
void Relinquish(const Matrix& temporary);
// `result`, after that.
template <typename... Temporaries>
Matrix Relinquishing(Matrix result, const Temporaries&... temporaries) {
  (Relinquish(temporaries), ...);
  return result;
}
Nodes NodesOf(absl::Span<const Matrix> matrices);

// For a new node.
Matrix MatrixOf(Node::Description&& description);
Matrix ErrorMatrix(absl::Status status);
// One result of an operator that has several.
Matrix OutputOf(const NodePtr& step, size_t index);

// For example "MatMul(3x4 double, 4x1 double)".
std::string DescribeCall(std::string_view name, const Nodes& inputs);

}  // namespace weir

#endif  // WEIR_LINEAGE_NODE_H_
