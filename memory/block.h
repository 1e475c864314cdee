// A piece of device memory, with the stream work that may still be using it.

#ifndef WEIR_MEMORY_BLOCK_H_
#define WEIR_MEMORY_BLOCK_H_

#include <algorithm>
#include <cstddef>

#include "absl/container/inlined_vector.h"
#include "base/host_memory.h"
#include "base/shape.h"
#include "memory/timelines.h"

namespace weir {

// What `bytes` count for against a budget.
constexpr size_t BlockBytes(size_t bytes) { return RoundUp(bytes, kBlockAlignment); }

// The latest ticket of each stream.
struct Tickets : absl::InlinedVector<Ticket, 2> {
  void Add(Ticket ticket) {
    const auto same = std::ranges::find(*this, ticket.stream, &Ticket::stream);
    if (same == end()) return push_back(ticket);
    same->sequence = std::max(same->sequence, ticket.sequence);
  }
};

// The tickets stay with the block when it is recycled, so its next writer waits for its last users.
struct Block {
  void* data = nullptr;  // Null only if `bytes` is 0.
  size_t bytes = 0;
  Ticket write;
  Tickets reads;  // Since that write.

  // The work must have waited as RequireForWrite says.
  void MarkWritten(Ticket ticket) {
    write = ticket;
    reads.clear();
  }

  void RequireForRead(const Timelines& timelines, int stream, Events& events) const {
    timelines.Require(write, stream, events);
  }

  void RequireForWrite(const Timelines& timelines, int stream, Events& events) const {
    timelines.Require(write, stream, events);
    for (Ticket read : reads) timelines.Require(read, stream, events);
  }

  // Whether work on `stream` could write it without waiting. For kNoStream, whether all is over.
  bool IsFreeFor(const Timelines& timelines, int stream) const {
    const auto over = [&](Ticket use) { return use.stream == stream || timelines.Passed(use); };
    return over(write) && std::ranges::all_of(reads, over);
  }
};

// Stands for a stream that has no timeline, or for the host.
inline constexpr int kNoStream = -1;

}  // namespace weir

#endif  // WEIR_MEMORY_BLOCK_H_
