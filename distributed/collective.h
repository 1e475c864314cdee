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

// A status in a form that ranks can exchange as bytes. A long message is cut.
class SentStatus {
 public:
  SentStatus() = default;
  explicit SentStatus(const absl::Status& status) : code_(status.code()) {
    status.message().copy(message_.data(), message_.size() - 1);
  }

  absl::Status status() const { return {code_, message_.data()}; }

 private:
  absl::StatusCode code_ = absl::StatusCode::kOk;
  std::array<char, 460> message_ = {};
};

// Ranks exchange these as bytes too.
struct Collective {
  enum class Kind : uint8_t { kAllReduce, kBroadcast, kAllGather, kAgree, kClose };

  std::string_view name() const;
  Shape result() const;

  Kind kind = Kind::kAgree;
  Shape input;
  int64_t argument = 0;  // The root, the total rows, or the DType that a sum was asked of.
  SentStatus outcome;    // Of the call so far, and of its input.
};

// OK if the collective can go ahead. It depends only on `calls`, so all ranks come to one verdict.
absl::Status Judge(absl::Span<const Collective> calls);

}  // namespace weir

#endif  // WEIR_DISTRIBUTED_COLLECTIVE_H_
