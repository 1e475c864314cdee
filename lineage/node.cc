#include "lineage/node.h"

#include <algorithm>
#include <utility>

#include "async/spin.h"
#include "lineage/binds.h"
#include "lineage/extension.h"
#include "lineage/task_call.h"
#include "lineage/value_store.h"

namespace weir {
namespace {

const ValueStore& StoreOf(const Attachment& attachment) { return attachment.claims[0]->store(); }

// Takes out the attachments that match, so that the caller can destroy them outside its lock.
template <typename Attachments, typename Predicate>
Attachments Extract(Attachments& attachments, Predicate matches) {
  const auto first = std::partition(attachments.begin(), attachments.end(),
                                    [&](const auto& attachment) { return !matches(*attachment); });
  Attachments extracted(first, attachments.end());
  attachments.erase(first, attachments.end());
  return extracted;
}

bool IsNearBind(const Node::Description& node) {
  return node.parts || std::ranges::any_of(node.inputs, [](const NodePtr& input) {
           return input->parts().depth > 0;
         });
}

template <typename Integer>
uint64_t Word(Integer value) {
  return static_cast<uint64_t>(value);
}

// The key under the usual method, and Mix() of the inputs' keys that went into it. The first word
// gives the length of each part, so no two nodes have the same words.
std::pair<Key, uint64_t> KeyOf(const Node::Description& node) {
  const bool is_near_bind = IsNearBind(node);
  const auto results = node.results.empty() ? absl::MakeConstSpan(&node.shape, 1) : node.results;
  absl::InlinedVector<uint64_t, 64> words = {Word(node.op.op) |
                                             Word(node.payload_key.has_value()) << 8 |
                                             Word(is_near_bind) << 9 | Word(results.size()) << 16};
  words.reserve(8 + 3 * results.size() + 5 * node.inputs.size());
  words.insert(words.end(), node.op.ints.begin(), node.op.ints.end());
  for (const Shape& shape : results) {
    words.insert(words.end(), {Word(shape.rows), Word(shape.cols),
                               Word(shape.dtype) | Word(shape.entries + 1) << 8});
  }
  const auto add = [&](const Key& key) {
    for (uint64_t word : key.words) words.push_back(word);
  };
  if (node.payload_key.has_value()) add(*node.payload_key);
  uint64_t mix = 0;
  for (const NodePtr& input : node.inputs) {
    const Key& key = input->key();
    add(key);
    mix = Mix(mix, key);
    if (is_near_bind) words.push_back(TraitsOf(*input));
  }
  return {Key::Digest(words), mix};
}

}  // namespace

void Node::Description::DeriveKey() {
  const auto [usual, mix] = KeyOf(*this);
  key = WithMethod(usual, op.method);
  inputs_mix = mix;
}

Node::Node(Description description) : description_(std::move(description)) {
  is_near_bind_ = IsNearBind(description_);
  is_leaf_ = inputs().empty() ? op().op != Op::kStandIn : IsView(*this) && inputs()[0]->is_leaf_;
  Anchors& anchors = description_.anchors;
  for (const NodePtr& input : inputs()) {
    input->needs_.fetch_add(1, std::memory_order_relaxed);
    height_ = std::max(height_, input->height_ + 1);

    if (op().op != Op::kCall && input->anchors() != anchors)
      anchors = Join(anchors, input->anchors());
  }

  if (description_.is_unique) {
    mooring_ = std::make_unique<Mooring>();
  } else if ((op().op == Op::kHeld || op().op == Op::kStandIn) && anchors != nullptr) {
    mooring_ = std::make_unique<Mooring>(Mooring::Role::kCopy, anchors);
  }
  if (mooring_ != nullptr) anchors = mooring_->anchors();
}

Node::~Node() {
  delete version_.load();
  StopNeedingInputs();
  // The outermost destructor on this thread takes over the inputs of all that it causes.
  static thread_local Nodes* orphans = nullptr;
  Nodes& own = description_.inputs;
  if (orphans != nullptr) {
    std::ranges::move(own, std::back_inserter(*orphans));
    return;
  }
  orphans = &own;
  while (!own.empty()) {
    const NodePtr input = std::move(own.back());
    own.pop_back();
  }
  orphans = nullptr;
}

void Node::Settle(const Method& method, std::shared_ptr<Turn> turn) {
  Key key = built_key();
  if (op().op == Op::kOutput) {
    key = OutputKey(inputs()[0]->key(), op().ints[0]);
  } else if (description_.inputs_mix.has_value()) {
    uint64_t mix = 0;
    for (const NodePtr& input : inputs()) mix = Mix(mix, input->key());
    if (mix != description_.inputs_mix) key = KeyOf(description_).first;
  }
  key = WithMethod(key, method);

  const std::scoped_lock lock(mutex_);
  if (is_settled()) return;
  if (key != built_key()) {
    description_.op.method = method;
    settled_key_ = std::make_unique<const Key>(key);
    key_.store(settled_key_.get(), std::memory_order_release);
  }
  turn_ = std::move(turn);
  is_settled_.store(true, std::memory_order_release);
}

NodePtr Node::CopyOn(Nodes inputs) const {
  std::unique_lock lock(mutex_);
  Description copy = description_;
  lock.unlock();
  copy.op.method = {};
  copy.inputs = std::move(inputs);
  return std::make_shared<Node>(std::move(copy));
}

NodePtr Node::stand_in() const {
  if (!had_stand_in_.load(std::memory_order_relaxed)) return nullptr;
  const std::scoped_lock lock(mutex_);
  return stand_in_;
}

void Node::SetStandIn(NodePtr stand_in) {
  const std::scoped_lock lock(mutex_);
  stand_in_.swap(stand_in);
  had_stand_in_ = true;
}

bool IsView(const Node& node) {
  const Shape& shape = node.shape();
  switch (node.op().op) {
    case Op::kReshape:
      return true;
    case Op::kTranspose:
      return shape.rows == 1 || shape.cols == 1;
    case Op::kSlice:
      return node.op().ints[2] == 0 &&
             (shape.rows == 1 || shape.cols == node.inputs()[0]->shape().cols);
    default:
      return false;
  }
}

const Anchors& Node::anchors() const {
  const Mooring* const version = version_.load(std::memory_order_acquire);
  return version != nullptr ? version->anchors() : description_.anchors;
}

void Node::MarkVersion() {
  const std::scoped_lock lock(mutex_);
  if (description_.is_unique || version_ != nullptr) return;
  version_ = new Mooring(Mooring::Role::kOrigin, description_.anchors);
}

std::string Node::name() const {
  if (op().op == Op::kCall) return *static_cast<const std::string*>(payload().get());
  if (op().op == Op::kOutput) return inputs()[0]->name();
  if (op().op == Op::kExtension) return ExtensionOf(*this).name;
  if (op().op == Op::kTask) return TaskCallOf(*this).task->options.name;
  return std::string(Name(op()));
}

NodePtr Node::RowsOfInput(int64_t top, int64_t bottom) {
  const std::scoped_lock lock(mutex_);
  if (panels_ == nullptr) panels_ = std::make_unique<decltype(panels_)::element_type>();
  NodePtr& panel = (*panels_)[{top, bottom}];
  if (panel != nullptr) return panel;
  const char* const first =
      static_cast<const char*>(payload().get()) + top * shape().cols * SizeOf(shape().dtype);
  const auto& [a, b, c, d] = key().words;
  const Key rows = Key::Digest({static_cast<uint64_t>(Op::kInput), a, b, c, d,
                                static_cast<uint64_t>(top), static_cast<uint64_t>(bottom)});
  panel = std::make_shared<Node>(Description{.op = {Op::kInput},
                                             .shape = {bottom - top, shape().cols, shape().dtype},
                                             .key = rows,
                                             .payload = {payload(), first},
                                             .is_unique = is_unique()});
  return panel;
}

void Node::AddHandle() {
  if (handles_.fetch_add(1, std::memory_order_relaxed) == 0) ++needs_;
}

void Node::DropHandle() {
  if (handles_.fetch_sub(1, std::memory_order_relaxed) > 1 || --needs_ > 0) return;
  DropCheckpoints();
  StopNeedingInputs();
}

void Node::StopNeedingInputs() {
  absl::InlinedVector<Node*, 8> pending = {this};
  while (!pending.empty()) {
    Node* node = pending.back();
    pending.pop_back();
    if (!node->needs_inputs_.exchange(false)) continue;
    for (const NodePtr& input : node->inputs()) {
      if (--input->needs_ > 0) continue;
      input->DropCheckpoints();
      pending.push_back(input.get());
    }
  }
}

std::shared_ptr<const Attachment> Node::FindAttachment(const ValueStore* store) const {
  if (!was_attached_) return nullptr;
  const auto lock = LockSoon(mutex_);
  for (const auto& attachment : attachments_) {
    if (store == nullptr || &StoreOf(*attachment) == store) return attachment;
  }
  return nullptr;
}

void Node::Attach(Attachment attachment) {
  const auto added = std::make_shared<const Attachment>(std::move(attachment));
  decltype(attachments_) replaced;
  {
    const std::scoped_lock lock(mutex_);
    replaced = Extract(attachments_, [&](const Attachment& old) {
      return op().op == Op::kTask || &StoreOf(old) == &StoreOf(*added) || StoreOf(old).is_closed();
    });
    attachments_.push_back(added);
    was_attached_ = true;
  }
  if (op().op == Op::kTask) return;  // It may never be attempted, and is then planned again.
  StopNeedingInputs();
  if (needs_ == 0) DropCheckpoints();  // Its last handle went while the request was planned.
}

Claim Node::AttachInput(Claim claim) {
  decltype(attachments_) closed;
  const std::scoped_lock lock(mutex_);
  for (const auto& attachment : attachments_) {
    if (&StoreOf(*attachment) == &claim->store()) return attachment->claims[0];
  }
  closed = Extract(attachments_, [](const Attachment& old) { return StoreOf(old).is_closed(); });
  attachments_.push_back(std::make_shared<const Attachment>(Attachment{{claim}}));
  was_attached_ = true;
  return claim;
}

void Node::DropCheckpoints() {
  if (!was_attached_) return;
  decltype(attachments_) dropped;
  const std::scoped_lock lock(mutex_);
  dropped = Extract(attachments_, [](const Attachment& old) { return old.is_checkpoint; });
}

}  // namespace weir
