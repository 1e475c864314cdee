// Which device a request goes to, and which its independent branches do.

#ifndef WEIR_RUNTIME_SUBMIT_PLACEMENT_H_
#define WEIR_RUNTIME_SUBMIT_PLACEMENT_H_

#include <deque>
#include <optional>
#include <vector>

#include "runtime/submit/destination.h"
#include "runtime/submit/survey.h"

namespace weir {

struct Placement {
  struct Branch {
    Matrix head;
    Destination* destination;
    Booking booking;
  };

  Destination* destination = nullptr;
  Booking booking;
  std::vector<Branch> branches;  // Only those that go to other devices.
};

// Each goes to the device with the least queue time plus transfer time, among those that are not
// lost and that its largest step fits. A `pinned` request is only booked.
Placement Place(const Survey& survey, std::deque<Destination>& destinations,
                std::optional<int> pinned);

}  // namespace weir

#endif  // WEIR_RUNTIME_SUBMIT_PLACEMENT_H_
