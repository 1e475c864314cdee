#include "runtime/submit/survey.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "planner/passes/effort.h"
#include "runtime/submit/lookup.h"

namespace weir {
namespace {

class Surveyor {
 public:
  Surveyor(std::deque<Destination>& destinations, const Account& account, bool reuses)
      : destinations_(destinations), account_(account), reuses_(reuses) {}

  Survey Run(absl::Span<const Matrix> roots, size_t most_nodes) && {
    for (const Matrix& root : roots) {
      if (!root.status().ok()) continue;
      Enter(NodeOf(root));
      while (!stack_.empty()) {
        if (places_.size() + stack_.size() > most_nodes) return std::move(survey_);
        Frame& frame = stack_.back();
        const Nodes& inputs = (*frame.node)->inputs();
        frame.visited < inputs.size() ? Enter(inputs[frame.visited++]) : Leave();
      }
      if (const int item = places_[NodeOf(root)->key()].item; item >= 0)
        survey_.root_items.push_back(item);
    }
    return std::move(survey_);
  }

 private:
  struct Frame {
    const NodePtr* node;
    int first;
    size_t visited = 0;
  };
  // At most one is set.
  struct Place {
    int item = -1;
    int datum = -1;
  };

  void Enter(const NodePtr& node) {
    if (IsSource(*node) || places_.contains(node->key())) return;
    if (std::optional<Survey::Datum> datum = Find(*node)) {
      places_[node->key()].datum = static_cast<int>(survey_.data.size());
      survey_.data.push_back(*std::move(datum));
    } else {
      stack_.push_back({&node, static_cast<int>(survey_.items.size())});
    }
  }

  void Leave() {
    const Frame frame = stack_.back();
    stack_.pop_back();
    const Node& node = **frame.node;
    Survey::Item item = {.node = frame.node,
                         .first = frame.first,
                         .effort = EffortOf(node),
                         .bytes = node.shape().bytes()};
    for (const NodePtr& input : node.inputs()) {
      const Place place = places_[input->key()];
      if (place.item >= 0) item.items.push_back(place.item);
      if (place.datum >= 0) item.data.push_back(place.datum);
      item.bytes += input->shape().bytes();
    }
    // Branches may share a view of a datum, which costs nothing to make twice.
    if (IsView(node) && item.data.size() == 1) {
      places_[node.key()].datum = item.data[0];
      return;
    }
    places_[node.key()].item = static_cast<int>(survey_.items.size());
    survey_.items.push_back(std::move(item));
  }

  std::optional<Survey::Datum> Find(const Node& node) const {
    const Origin origin = OriginOf(node);
    Survey::Datum datum = {.node = &node, .is_cached = origin != Origin::kHost};
    for (const Destination& destination : destinations_) {
      FoundValue found = FindValue(node, destination.actor->store(), account_, reuses_);
      const bool is_first_attached = found.is_attached && std::exchange(datum.is_cached, false);
      if (found.value == nullptr || destination.actor->is_lost()) continue;
      datum.holders.set(destination.index);
      if (datum.value != nullptr && !is_first_attached) continue;
      datum.value = std::move(found.value);
      datum.holder = destination.index;
    }
    // What is held on a lost device is not computed again either.
    const bool exists = datum.holders.any() || node.op().op == Op::kHeld ||
                        (origin != Origin::kComputed && !datum.is_cached);
    return exists ? std::optional(std::move(datum)) : std::nullopt;
  }

  std::deque<Destination>& destinations_;
  const Account& account_;
  const bool reuses_;
  Survey survey_;
  std::vector<Frame> stack_;
  absl::flat_hash_map<Key, Place> places_;
};

// Calls `visit` with each item that the walk went to straight from `parent`.
void ForEachChild(const Survey& survey, int parent, absl::FunctionRef<void(int)> visit) {
  for (int child = parent - 1; child >= survey.items[parent].first;
       child = survey.items[child].first - 1)
    visit(child);
}

}  // namespace

Survey SurveyOf(absl::Span<const Matrix> roots, std::deque<Destination>& destinations,
                const Account& account, bool reuses, size_t most_nodes) {
  return Surveyor(destinations, account, reuses).Run(roots, most_nodes);
}

std::vector<int> BranchesOf(const Survey& survey, absl::FunctionRef<bool(int)> is_worthy) {
  const int count = static_cast<int>(survey.items.size());
  struct Reach {
    int last_reader = 0;  // Of the item itself.
    int lowest_read = 0;  // By the item, or by any that was met through it.
    int last_inside = 0;  // The last reader of any that was met through it.
    int branches = 0;     // The most that could be made of it and those.
    bool is_branch = false;
  };
  std::vector<Reach> reaches(count);
  for (int i = 0; i < count; ++i) {
    for (int input : survey.items[i].items) reaches[input].last_reader = i;
  }
  for (int root : survey.root_items) reaches[root].last_reader = count;
  for (int i = 0; i < count; ++i) {
    Reach& reach = reaches[i];
    reach.lowest_read = i;
    for (int input : survey.items[i].items) reach.lowest_read = std::min(reach.lowest_read, input);
    ForEachChild(survey, i, [&](int child) {
      const Reach& below = reaches[child];
      reach.lowest_read = std::min(reach.lowest_read, below.lowest_read);
      reach.last_inside = std::max({reach.last_inside, below.last_inside, below.last_reader});
      reach.branches += below.branches;
    });
    reach.is_branch = reach.branches < 2 && reach.lowest_read >= survey.items[i].first &&
                      reach.last_inside <= i && is_worthy(i);
    if (reach.is_branch) reach.branches = 1;
  }
  std::vector<int> heads;
  for (int i = count - 1; i >= 0; --i) {
    if (!reaches[i].is_branch) continue;
    heads.push_back(i);
    i = survey.items[i].first;
  }
  if (heads.size() < 2) heads.clear();
  return heads;
}

}  // namespace weir
