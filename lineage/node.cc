#include "lineage/node.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "async/spin.h"
#include "lineage/hasher.h"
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

template <typename Integer>
uint64_t Word(Integer value) {
  return static_cast<uint64_t>(value);
}

// What the rules for binds know of an input besides its key, which a held copy of it has too.
uint64_t TraitsOf(const Node& input) {
  const Parts& parts = input.parts();
  return (input.is_leaf() ? 1U : 0U) | (IsSource(input) ? 2U : 0U) |
         (input.kind() == Op::kTranspose ? 4U : 0U) | (parts.side == Side::kCols ? 8U : 0U) |
         uint64_t{parts.depth} << 8 | static_cast<uint64_t>(parts.count) << 16;
}

}  // namespace

// The second word gives the length of each part, so no two nodes have the same words.
std::pair<Key, uint64_t> Node::DeriveKey() const {
  const auto shapes = results().empty() ? absl::MakeConstSpan(&shape(), 1) : results();
  const absl::Span<const uint64_t> attributes = op().attributes.words();
  // Each is read once, since another thread may be settling it.
  absl::InlinedVector<const Key*, 4> keys;
  if (payload_key().has_value()) keys.push_back(&*payload_key());
  uint64_t mix = 0;
  for (const NodePtr& input : inputs()) mix = Mix(mix, *keys.emplace_back(&input->key()));
  const bool are_narrow = std::ranges::all_of(keys, [](const Key* key) { return IsNarrow(*key); });

  Hasher hasher;
  hasher.Add(reinterpret_cast<uintptr_t>(&def()),
             attributes.size() | Word(payload_key().has_value()) << 8 | Word(is_near_bind_) << 9 |
                 Word(are_narrow) << 10 | Word(shapes.size()) << 16);
  for (uint64_t word : attributes) hasher.Add(word);
  for (const Shape& shape : shapes) hasher.AddShape(shape);
  for (const Key* key : keys) {
    hasher.Add(key->words[0], key->words[1]);
    if (!are_narrow) hasher.Add(key->words[2], key->words[3]);
  }
  for (size_t i = 0; is_near_bind_ && i < inputs().size(); ++i) hasher.Add(TraitsOf(*inputs()[i]));
  return {std::move(hasher).Finish(), mix};
}

Node::Node(Description&& description) : description_(std::move(description)) {
  const bool derives_key = !description_.key.has_value();
  if (derives_key && !shape().is_sparse() && shape().cells() > 0) parts_ = def().PartsOf(*this);
  is_near_bind_ = parts_ || std::ranges::any_of(inputs(), [](const NodePtr& input) {
                    return input->parts().depth > 0;
                  });
  if (derives_key) {
    const auto [usual, mix] = DeriveKey();
    description_.key = WithMethod(usual, op().method);
    inputs_mix_ = mix;
  }
  key_.store(&built_key(), std::memory_order_relaxed);
  is_view_ = def().ViewOffset(*this).has_value();
  is_leaf_ = inputs().empty() ? kind() != Op::kStandIn : is_view_ && inputs()[0]->is_leaf_;
  linearity_ = Linearity::Of(*this);
  bool is_open = linearity_.invites_algebra;
  Anchors& anchors = description_.anchors;
  outline_ = reinterpret_cast<uintptr_t>(&def());
  const auto sketch = [this](uint64_t word) {
    outline_ = (std::rotl(outline_, 29) ^ word) * 0x9e3779b97f4a7c15;
  };
  sketch(shape().rows);
  sketch(Word(shape().cols) << 8 | Word(shape().dtype));
  // Those without inputs are constants and seeds, which may differ between requests of one form.
  if (!inputs().empty()) std::ranges::for_each(op().attributes.words(), sketch);
  for (const NodePtr& input : inputs()) {
    sketch(input->outline_);
    input->needs_.fetch_add(1, std::memory_order_relaxed);
    height_ = std::max(height_, input->height_ + 1);
    if (kind() != Op::kCall) Join(anchors, input->anchors());
    is_open |= !input->is_closed();
  }
  if (is_open) fate_.store(Fate::kOpen, std::memory_order_relaxed);

  if (description_.is_unique) {
    anchor_owner_ = std::make_unique<AnchorOwner>();
  } else if ((kind() == Op::kHeld || kind() == Op::kStandIn) && anchors != nullptr) {
    anchor_owner_ = std::make_unique<AnchorOwner>(AnchorOwner::Role::kCopy, anchors);
  }
  if (anchor_owner_ != nullptr) anchors = anchor_owner_->anchors();
}

Node::~Node() {
  delete version_.load();
  if (has_handle_on_form_) form_->node->DropHandle();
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

bool Node::Close() {
  if (is_closed()) return true;
  const std::scoped_lock lock(mutex_);
  if (is_open()) fate_.store(Fate::kClosed, std::memory_order_release);
  return is_closed();
}

// The form has a handle for as long as a request could come to it by way of this node.
bool Node::Rewrite(Rewritten form) {
  {
    const std::scoped_lock lock(mutex_);
    if (!is_open()) return false;
    form.node->AddHandle();
    form_ = std::make_unique<const Rewritten>(std::move(form));
    has_handle_on_form_ = true;
    fate_.store(Fate::kRewritten, std::memory_order_release);
  }
  StopNeedingInputs();
  if (needs_ == 0) LetGo();
  return true;
}

NodePtr Node::RebuiltOn(Nodes inputs) const {
  std::unique_lock lock(mutex_);
  Description copy = description_;
  lock.unlock();
  copy.op.method = {};
  copy.inputs = std::move(inputs);
  if (inputs_mix_.has_value()) copy.key.reset();
  if (kind() == Op::kOutput)
    copy.key = OutputKey(copy.inputs[0]->key(), attrs<OutputAttrs>().index);
  if (kind() != Op::kCall) copy.anchors = nullptr;
  return std::make_shared<Node>(std::move(copy));
}

void Node::Settle(const Method& method, std::shared_ptr<Turn> turn) {
  Close();
  Key key = built_key();
  if (kind() == Op::kOutput) {
    key = OutputKey(inputs()[0]->key(), attrs<OutputAttrs>().index);
  } else if (inputs_mix_.has_value()) {
    uint64_t mix = 0;
    for (const NodePtr& input : inputs()) mix = Mix(mix, input->key());
    if (mix != inputs_mix_) key = DeriveKey().first;
  }
  key = WithMethod(key, method);

  Stage expected = Stage::kNew;
  if (key == built_key() && turn == nullptr &&
      stage_.compare_exchange_strong(expected, Stage::kSettled))
    return;
  const std::scoped_lock lock(mutex_);
  expected = Stage::kNew;
  if (!stage_.compare_exchange_strong(expected, Stage::kSettling)) return;
  if (key != built_key()) {
    description_.op.method = method;
    settled_key_ = std::make_unique<const Key>(key);
    key_.store(settled_key_.get(), std::memory_order_release);
  }
  turn_ = std::move(turn);
  stage_.store(Stage::kSettled, std::memory_order_release);
}

NodePtr Node::CopyOn(Nodes inputs) const {
  std::unique_lock lock(mutex_);
  Description copy = description_;
  lock.unlock();
  copy.op.method = {};
  copy.inputs = std::move(inputs);
  auto node = std::make_shared<Node>(std::move(copy));
  node->inputs_mix_ = inputs_mix_;
  node->parts_ = parts_;
  node->is_near_bind_ = is_near_bind_;
  return node;
}

Node::Description Node::On(const Operator& op, Nodes inputs) const {
  for (NodePtr& input : inputs) {
    if (NodePtr stand_in = input->stand_in()) input = std::move(stand_in);
  }
  return {.op = op,
          .shape = shape(),
          .inputs = std::move(inputs),
          .results = results(),
          .payload = payload(),
          .payload_key = payload_key()};
}

NodePtr Node::LockedStandIn() const {
  const std::scoped_lock lock(mutex_);
  return stand_in_;
}

void Node::SetStandIn(NodePtr stand_in) {
  const std::scoped_lock lock(mutex_);
  stand_in_.swap(stand_in);
  had_stand_in_ = true;
}

const Anchors& Node::anchors() const {
  const AnchorOwner* const version = version_.load(std::memory_order_acquire);
  return version != nullptr ? version->anchors() : description_.anchors;
}

void Node::MarkVersion() {
  const std::scoped_lock lock(mutex_);
  if (description_.is_unique || version_ != nullptr) return;
  version_ = new AnchorOwner(AnchorOwner::Role::kOrigin, description_.anchors);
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
  panel = std::make_shared<Node>(Description{.op = kInputOp,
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
  LetGo();
  StopNeedingInputs();
}

void Node::LetGo() {
  DropCheckpoints();
  if (has_handle_on_form_ && has_handle_on_form_.exchange(false)) form_->node->DropHandle();
}

void Node::StopNeedingInputs() {
  if (!needs_inputs_) return;
  absl::InlinedVector<Node*, 8> pending = {this};
  while (!pending.empty()) {
    Node* node = pending.back();
    pending.pop_back();
    if (!node->needs_inputs_.exchange(false)) continue;
    for (const NodePtr& input : node->inputs()) {
      if (--input->needs_ > 0) continue;
      input->LetGo();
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

Claim Node::ClaimIfSound(const ValueStore& store) const {
  const auto is_sound = [](const Claim& claim) {
    return claim->has_succeeded() && claim->CheckNotRevoked().ok();
  };
  const auto lock = LockSoon(mutex_);
  for (const auto& attachment : attachments_) {
    if (&StoreOf(*attachment) == &store && std::ranges::all_of(attachment->claims, is_sound))
      return attachment->claims[0];
  }
  return {};
}

void Node::Attach(Attachment attachment) {
  const auto added = std::make_shared<const Attachment>(std::move(attachment));
  decltype(attachments_) replaced;
  {
    const std::scoped_lock lock(mutex_);
    replaced = Extract(attachments_, [&](const Attachment& old) {
      return kind() == Op::kTask || &StoreOf(old) == &StoreOf(*added) || StoreOf(old).is_closed();
    });
    attachments_.push_back(added);
    was_attached_ = true;
  }
  if (kind() == Op::kTask) return;  // It may never be attempted, and is then planned again.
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
