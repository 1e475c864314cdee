// What moves cells between ranks, and a collective in terms of that.

#ifndef WEIR_DISTRIBUTED_CHANNEL_H_
#define WEIR_DISTRIBUTED_CHANNEL_H_

#include <cstddef>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "base/dtype.h"
#include "distributed/collective.h"
#include "weir/types.h"

namespace weir {

class Channel {
 public:
  virtual ~Channel() = default;

  // Both write `to` on every rank. Only the root's `from` is read by a broadcast.
  virtual absl::Status Sum(const void* from, const View& to) = 0;
  virtual absl::Status Broadcast(const void* from, void* to, size_t bytes, int root) = 0;
};

// Chooses among a library's codes for a sum. Integers are added as unsigned, which wraps round.
template <typename Code>
Code BySummedType(DType dtype, Code for_float, Code for_double, Code for_uint32, Code for_uint64) {
  if (dtype == DType::kInt32) return for_uint32;
  if (dtype == DType::kInt64) return for_uint64;
  return ByFloatType(dtype, for_float, for_double);
}

// The `calls` must have passed Judge().
inline absl::Status Exchange(Channel& channel, absl::Span<const Collective> calls,
                             const void* input, const View& result) {
  if (result.cells() == 0) return absl::OkStatus();
  if (calls[0].kind == Collective::Kind::kAllReduce) return channel.Sum(input, result);
  if (calls[0].kind == Collective::Kind::kBroadcast)
    return channel.Broadcast(input, result.data, result.bytes(),
                             static_cast<int>(calls[0].argument));
  absl::Status status;
  char* next = static_cast<char*>(result.data);
  for (int rank = 0; rank < std::ssize(calls); ++rank) {
    const size_t bytes = calls[rank].input.bytes();
    if (bytes > 0) status.Update(channel.Broadcast(input, next, bytes, rank));
    next += bytes;
  }
  return status;
}

}  // namespace weir

#endif  // WEIR_DISTRIBUTED_CHANNEL_H_
