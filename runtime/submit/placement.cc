#include "runtime/submit/placement.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <optional>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "planner/plan.h"
#include "planner/searches.h"
#include "runtime/submit/destination.h"
#include "runtime/submit/lookup.h"
#include "runtime/tuning.h"

namespace weir {
namespace {

class Surveyor {
 public:
  Surveyor(std::deque<Destination>& destinations, const Account& account, bool reuses,
           const PlanOptions& options)
      : destinations_(destinations),
        account_(account),
        reuses_(reuses),
        rewriter_(options),
        searches_(options, rewriter_) {}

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
    } else if (node->kind() == Op::kTopK && AddShards(*node)) {
      places_[node->key()] = {};
    } else {
      stack_.push_back({&node, static_cast<int>(survey_.items.size())});
    }
  }

  // Only if they lie on several devices. Any other search is placed as a whole.
  bool AddShards(const Node& top_k) {
    std::vector<Survey::Shard> shards;
    DeviceSet have_all = ~DeviceSet();
    for (const Shard& shard : searches_.ShardsOf(top_k)) {
      const std::optional<Survey::Datum> cells = Find(*shard.cells);
      if (!cells.has_value() || cells->holders.none()) continue;
      have_all &= cells->holders;
      const Node& own = *NodeOf(shard.best.values)->inputs()[0];
      shards.push_back({shard.best, cells->holders,
                        EffortOf(own) + static_cast<double>(shard.cells->shape().bytes())});
    }
    if (have_all.any()) return false;
    survey_.shards.insert(survey_.shards.end(), shards.begin(), shards.end());
    return true;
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
    const bool exists = datum.holders.any() || node.kind() == Op::kHeld ||
                        (origin != Origin::kComputed && !datum.is_cached);
    return exists ? std::optional(std::move(datum)) : std::nullopt;
  }

  std::deque<Destination>& destinations_;
  const Account& account_;
  const bool reuses_;
  Rewriter rewriter_;
  Searches searches_;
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

// The items that head independent branches, of which there are none or at least two. The rest of
// the request reads nothing of a branch but its head, and a branch reads only itself and data.
// Each `is_worthy`, and holds no two others that are.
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

// The whole request, or one branch.
struct Part {
  std::vector<int> data;
  size_t largest_step = 0;
  double seconds = 0;
  const Destination* read_on = nullptr;  // Where a branch's result must go.
  size_t result_bytes = 0;
};

class Placer {
 public:
  Placer(const Survey& survey, std::deque<Destination>& destinations)
      : survey_(survey), destinations_(destinations), outlook_(destinations[0].backlogs->Read()) {
    for (const Survey::Item& item : survey.items) {
      seconds_before_.push_back(seconds_before_.back() +
                                TypicalSeconds(destinations[0].rates, item.effort));
      tasks_before_.push_back(tasks_before_.back() + ((*item.node)->kind() == Op::kTask ? 1 : 0));
    }
  }

  Placement Run(std::optional<int> pinned) && {
    Part whole = Whole();
    Destination& main = pinned.has_value() ? destinations_[*pinned] : Choose(whole);
    std::vector<Placement::Branch> branches;
    for (int head : pinned.has_value() ? std::vector<int>() : LongestBranchesFirst()) {
      const NodePtr& node = *survey_.items[head].node;
      Part branch = PartOf(survey_.items[head].first, head + 1);
      branch.read_on = &main;
      branch.result_bytes = node->shape().bytes();
      Destination& chosen = Choose(branch);
      outlook_.booked[chosen.index] += branch.seconds;
      if (&chosen == &main) continue;
      whole.seconds -= branch.seconds;
      branches.push_back(
          {{MatrixOf(node)}, &chosen, Booking(chosen.backlogs, chosen.index, branch.seconds)});
    }
    for (const Survey::Shard& shard : survey_.shards) {
      Destination& chosen = pinned.has_value() ? main : IdlestOf(shard.holders);
      const double seconds = TypicalSeconds(chosen.rates, shard.effort);
      outlook_.booked[chosen.index] += seconds;
      if (&chosen == &main) {
        whole.seconds += seconds;
      } else {
        branches.push_back({{shard.best.values, shard.best.indices},
                            &chosen,
                            Booking(chosen.backlogs, chosen.index, seconds)});
      }
    }
    return {&main, Booking(main.backlogs, main.index, whole.seconds), std::move(branches)};
  }

 private:
  Destination& IdlestOf(const DeviceSet& devices) const {
    return *std::ranges::min_element(destinations_, {}, [&](const Destination& device) {
      return std::pair(!devices[device.index], outlook_.Seconds(device.index));
    });
  }

  double SecondsOfBranch(int head) const {
    return seconds_before_[head + 1] - seconds_before_[survey_.items[head].first];
  }

  // A rewrite may never read what lies near a bind, and users' code stays with its request. A
  // branch would not find the shards' results.
  std::vector<int> LongestBranchesFirst() const {
    if (seconds_before_.back() < 2 * kLeastBranchSeconds || !survey_.shards.empty()) return {};
    size_t least_budget = std::numeric_limits<size_t>::max();
    for (const Destination& destination : destinations_)
      least_budget = std::min(least_budget, destination.actor->budget());
    std::vector<int> heads = BranchesOf(survey_, [&](int head) {
      const Node& node = **survey_.items[head].node;
      const size_t bytes = node.shape().bytes();
      return SecondsOfBranch(head) >=
                 std::max(
                     kLeastBranchSeconds,
                     kLeastBranchCopies * CopySeconds(destinations_[0], destinations_[1], bytes)) &&
             bytes <= MostBranchBytes(least_budget) && node.results().empty() &&
             !node.shape().is_sparse() && !node.is_near_bind() &&
             tasks_before_[head + 1] == tasks_before_[survey_.items[head].first];
    });
    std::ranges::stable_sort(heads, std::greater(),
                             [&](int head) { return SecondsOfBranch(head); });
    return heads;
  }

  Part Whole() const {
    const double reply = TypicalSeconds(destinations_[0].rates, 0);
    Part whole = {.data = std::vector<int>(survey_.data.size()),
                  .seconds = seconds_before_.back() + reply};
    std::iota(whole.data.begin(), whole.data.end(), 0);
    for (const Survey::Item& item : survey_.items)
      whole.largest_step = std::max(whole.largest_step, item.bytes);
    return whole;
  }

  Part PartOf(int begin, int end) const {
    Part part = {.seconds = seconds_before_[end] - seconds_before_[begin]};
    for (const Survey::Item& item : absl::MakeSpan(survey_.items).subspan(begin, end - begin)) {
      part.data.insert(part.data.end(), item.data.begin(), item.data.end());
      part.largest_step = std::max(part.largest_step, item.bytes);
    }
    std::ranges::sort(part.data);
    part.data.erase(std::ranges::unique(part.data).begin(), part.data.end());
    return part;
  }

  // Its budget, less what users have leased. That may be the part's own data.
  size_t RoomOn(const Destination& device, const Part& part) const {
    size_t leased = device.actor->leased_bytes();
    for (size_t i = 0; i < part.data.size() && leased > 0; ++i) {
      const Survey::Datum& datum = survey_.data[part.data[i]];
      if (datum.holders[device.index]) leased -= std::min(leased, datum.node->shape().bytes());
    }
    return device.actor->budget() - std::min(leased, device.actor->budget());
  }

  // With some to spare for workspace. If no device has that, the step may still fit the `largest`,
  // and if it cannot it will be cut into panels on any that is about as large.
  size_t LeastRoomFor(const Part& part, size_t largest) const {
    size_t step = part.largest_step;
    for (int datum : part.data) step = std::max(step, survey_.data[datum].node->shape().bytes());
    return step > largest ? largest / 10 * 9 : std::min(largest, step + step / 4);
  }

  // Until the device's queue is empty, and what the part needs from other devices is computed.
  double Wait(const Part& part, const Destination& device) const {
    double wait = outlook_.Seconds(device.index);
    for (int i : part.data) {
      const Survey::Datum& datum = survey_.data[i];
      if (datum.value == nullptr || datum.is_cached || datum.value->has_succeeded()) continue;
      wait = std::max(wait, outlook_.SecondsUntil(datum.holder, datum.value->provenance().due));
    }
    return wait;
  }

  // A copy serves later requests too. So what earlier ones have lost by queueing counts towards it.
  double Transfer(const Survey::Datum& datum, const Destination& to) const {
    constexpr double kLeast = 1e-6;
    const size_t bytes = datum.node->shape().bytes();
    if (datum.holders[to.index]) return 0;
    if (datum.value == nullptr) return UploadSeconds(to, bytes);
    Value& value = *datum.value;
    if (value.is_in_history()) return kTableCopySeconds;
    double seconds = value.has_source() ? UploadSeconds(to, bytes)
                                        : CopySeconds(destinations_[datum.holder], to, bytes);
    if (datum.is_cached) {
      const double recomputing = RecomputeSeconds(*datum.node, value, to);
      seconds = IsReadyToCopy(value) ? std::min(seconds, recomputing) : recomputing;
    }
    return std::max(kLeast, seconds - value.delay_caused());
  }

  double Transfer(const Part& part, const Destination& to) const {
    double seconds = part.read_on == nullptr || part.read_on == &to
                         ? 0
                         : CopySeconds(to, *part.read_on, part.result_bytes);
    for (int datum : part.data) seconds += Transfer(survey_.data[datum], to);
    return seconds;
  }

  Destination& Choose(const Part& part) const {
    struct Option {
      Destination* device;
      size_t room;
      double wait, transfer;
    };
    absl::InlinedVector<Option, 8> options;
    for (Destination& device : destinations_) {
      if (!device.actor->is_lost())
        options.push_back(
            {&device, RoomOn(device, part), Wait(part, device), Transfer(part, device)});
    }
    if (options.empty()) return destinations_[0];
    const size_t least_room = LeastRoomFor(part, std::ranges::max(options, {}, &Option::room).room);
    options.erase(std::ranges::remove_if(
                      options, [&](const Option& option) { return option.room < least_room; })
                      .begin(),
                  options.end());
    const Option& best = *std::ranges::min_element(
        options, {}, [](const Option& option) { return option.wait + option.transfer; });
    const Option& idlest = *std::ranges::min_element(options, {}, &Option::wait);
    for (int i : part.data) {
      const Survey::Datum& datum = survey_.data[i];
      if (datum.value == nullptr) continue;
      if (!datum.holders[best.device->index]) {
        datum.value->delay_caused() = 0;
      } else if (best.wait > idlest.wait) {
        datum.value->delay_caused() +=
            (best.wait - idlest.wait) * Transfer(datum, *idlest.device) / idlest.transfer;
      }
    }
    return *best.device;
  }

  const Survey& survey_;
  std::deque<Destination>& destinations_;
  Backlogs::Outlook outlook_;
  std::vector<double> seconds_before_ = {0};  // By item, as is the next.
  std::vector<int> tasks_before_ = {0};
};

}  // namespace

Survey SurveyOf(absl::Span<const Matrix> roots, std::deque<Destination>& destinations,
                const Account& account, bool reuses, const PlanOptions& options) {
  return Surveyor(destinations, account, reuses, options).Run(roots, options.most_nodes);
}

Placement Place(const Survey& survey, std::deque<Destination>& destinations,
                std::optional<int> pinned) {
  return Placer(survey, destinations).Run(pinned);
}

}  // namespace weir
