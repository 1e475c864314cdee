#include "lineage/anchors.h"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <utility>
#include <vector>

#include "lineage/value_store.h"

namespace weir {

class Liveness {
 public:
  uint64_t birth() const { return birth_; }
  bool is_cut() const { return is_cut_; }

  void Add(const std::shared_ptr<Value>& value) {
    const std::scoped_lock lock(mutex_);
    if (is_cut_) return;
    if (tied_.size() >= prune_at_) {
      std::erase_if(tied_, [](const std::weak_ptr<Value>& old) { return old.expired(); });
      prune_at_ = 2 * tied_.size() + 8;
    }
    tied_.push_back(value);
  }

  std::vector<std::weak_ptr<Value>> Cut() {
    const std::scoped_lock lock(mutex_);
    is_cut_ = true;
    return std::move(tied_);
  }

 private:
  const uint64_t birth_ = Key::Unique().words[0];
  std::atomic<bool> is_cut_ = false;
  std::mutex mutex_;
  std::vector<std::weak_ptr<Value>> tied_;
  size_t prune_at_ = 8;
};

namespace {

using AnchorList = std::remove_const_t<Anchors::element_type>;

constexpr size_t kMostAnchors = 6;

bool IsYounger(const Anchor& a, const Anchor& b) {
  const auto births = [](const Anchor& anchor) {
    return std::pair(anchor.origin->birth(), anchor.copy != nullptr ? anchor.copy->birth() : 0);
  };
  return births(a) > births(b);
}

// A full list gives way only to a new youngest. Otherwise each weight of a model would make
// another.
bool StandsFor(const AnchorList& list, const AnchorList& others) {
  if (list.size() == kMostAnchors) return !IsYounger(others.front(), list.front());
  return std::ranges::includes(list, others, IsYounger);
}

bool IsLost(const Value& value) {
  return std::ranges::any_of(*value.provenance().anchors, [](const Anchor& anchor) {
    return anchor.origin->is_cut() && (anchor.copy == nullptr || anchor.copy->is_cut());
  });
}

}  // namespace

void Join(Anchors& anchors, const Anchors& others) {
  if (others == nullptr || anchors == others) return;
  if (anchors != nullptr && StandsFor(*anchors, *others)) return;
  if (anchors == nullptr || StandsFor(*others, *anchors)) {
    anchors = others;
    return;
  }
  auto both = std::make_shared<AnchorList>();
  both->reserve(anchors->size() + others->size());
  std::ranges::set_union(*anchors, *others, std::back_inserter(*both), IsYounger);
  both->resize(std::min(both->size(), kMostAnchors));
  anchors = std::move(both);
}

// A cut that comes before the last line is seen there, and a later one finds the value.
bool Tie(const std::shared_ptr<Value>& value) {
  if (value->provenance().anchors == nullptr) return true;
  if (IsLost(*value)) return false;
  for (const Anchor& anchor : *value->provenance().anchors) {
    anchor.origin->Add(value);
    if (anchor.copy != nullptr) anchor.copy->Add(value);
  }
  return !IsLost(*value);
}

AnchorOwner::AnchorOwner(Role role, const Anchors& others)
    : liveness_(std::make_shared<Liveness>()) {
  auto own = std::make_shared<AnchorList>();
  if (role == Role::kOrigin) {
    own->push_back({liveness_});
    anchors_ = std::move(own);
    Join(anchors_, others);
    return;
  }
  for (const Anchor& anchor : *others) {
    if (own->empty() || own->back().origin != anchor.origin)
      own->push_back({anchor.origin, liveness_});
  }
  anchors_ = std::move(own);
}

AnchorOwner::~AnchorOwner() {
  for (const std::weak_ptr<Value>& tied : liveness_->Cut()) {
    std::shared_ptr<Value> value = tied.lock();
    if (value != nullptr && IsLost(*value)) ValueStore::Abandon(value);
  }
}

}  // namespace weir
