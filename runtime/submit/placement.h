// Which device a request goes to, and which its independent branches do.

#ifndef WEIR_RUNTIME_SUBMIT_PLACEMENT_H_
#define WEIR_RUNTIME_SUBMIT_PLACEMENT_H_

#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/types/span.h"
#include "runtime/submit/destination.h"
#include "weir/sorting.h"

namespace weir {

// What a request has to compute, and which devices have what it starts from. It claims nothing, so
// it may be out of date at once. Valid while the roots live.
struct Survey {
  // An input, or a value that some device has or is computing.
  struct Datum {
    const Node* node;
    DeviceSet holders;
    // That of the first holder. Null for an input that no device has.
    std::shared_ptr<Value> value;
    int holder = 0;
    bool is_cached = false;  // Any device could compute it instead.
  };

  // An operator to compute. The walk first met the operators from `first` up to this one through
  // it.
  struct Item {
    const NodePtr* node;
    int first = 0;
    double effort = 0;
    size_t bytes = 0;                         // That it reads and writes.
    absl::InlinedVector<int, 2> items, data;  // Its inputs.
  };

  // One of a search whose corpus no device has all of. Nothing else here counts its work.
  struct Shard {
    TopKResult best;
    DeviceSet holders;
    double effort = 0;
  };

  std::vector<Datum> data;
  std::vector<Item> items;  // Each after its inputs.
  std::vector<int> root_items;
  std::vector<Shard> shards;
};

// Leaves out devices that are lost. Stops after PlanOptions::most_nodes.
Survey SurveyOf(absl::Span<const Matrix> roots, std::deque<Destination>& destinations,
                const Account& account, bool reuses, const PlanOptions& options);

struct Placement {
  struct Branch {
    std::vector<Matrix> heads;
    Destination* destination;
    Booking booking;
  };

  Destination* destination = nullptr;
  Booking booking;
  std::vector<Branch> branches;  // Only those that go to other devices.
};

// Each goes to the device with the least queue time plus transfer time, among those that are not
// lost and that its largest step fits. A shard goes to one that has it. A `pinned` request is only
// booked.
Placement Place(const Survey& survey, std::deque<Destination>& destinations,
                std::optional<int> pinned);

}  // namespace weir

#endif  // WEIR_RUNTIME_SUBMIT_PLACEMENT_H_
