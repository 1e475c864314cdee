// One rank's call of a collective, and the check that all ranks' calls match.

#ifndef WEIR_DISTRIBUTED_COLLECTIVE_H_
#define WEIR_DISTRIBUTED_COLLECTIVE_H_

#include <array>
#include <cstdint>
#include <string_view>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "weir/types.h"

namespace weir {

// Ranks exchange these as bytes.
struct Collective {
  enum class Kind : uint8_t { kAllReduce, kBroadcast, kAllGather, kAgree, kClose };

  std::string_view name() const;
  Shape result() const;
  // A long message is cut.
  void SetStatus(const absl::Status& status);

  Kind kind = Kind::kAgree;
  Shape input;
  int64_t argument = 0;  // The root, or the total rows.
  absl::StatusCode code = absl::StatusCode::kOk;
  std::array<char, 460> message = {};
};

// OK if the collective can go ahead. It depends only on `calls`, so all ranks come to one verdict.
absl::Status Judge(absl::Span<const Collective> calls);

}  // namespace weir

#endif  // WEIR_DISTRIBUTED_COLLECTIVE_H_
