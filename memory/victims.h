// The eviction policies, as orders over plain numbers.

#ifndef WEIR_MEMORY_VICTIMS_H_
#define WEIR_MEMORY_VICTIMS_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>

#include "absl/functional/function_ref.h"
#include "memory/lazy_order.h"
#include "weir/eviction.h"

namespace weir {

class Resident;

// What is known about a value's uses.
struct Usage {
  size_t bytes = 0;

  uint64_t last_use = 0;  // No two values have the same.
  uint64_t uses = 0;
  std::optional<uint64_t> next_step;  // The first queued step that reads it.
  uint64_t last_request = 0;          // The last request that read it, counting from 1.
  uint64_t period = 0;                // How many requests before that one it was read; 0 if never.
};

// Lower ranks leave first.
struct Rank {
  enum Tier : uint8_t { kPlain, kForeseen, kQueued };

  Tier tier = kPlain;
  uint64_t key = 0;
  uint64_t tie = 0;
  auto operator<=>(const Rank&) const = default;
  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const Rank& rank) {
    return Hash::combine(std::move(hash), rank.tie);
  }
};

// The inputs and held values that may leave, in order. Each call takes logarithmic time, except
// First().
class Victims {
 public:
  explicit Victims(EvictionPolicy policy) : policy_(policy) {}

  Rank Add(Resident* resident, const Usage& usage);
  void Remove(const Rank& rank) { ranked_.Remove(rank); }

  // The value to evict when `bytes` are lacking and `request` is the latest. Null if there is none.
  Resident* Choose(size_t bytes, uint64_t request);

  // The lowest ranked that `accepts`, or null.
  Resident* First(absl::FunctionRef<bool(const Resident&)> accepts);

 private:
  struct Entry {
    Resident* resident;
    uint64_t stale_after;  // The request by which it has missed two of its turns.
  };

  Rank RankOf(const Usage& usage) const;

  const EvictionPolicy policy_;
  LazyOrder<Rank, Entry> ranked_;
};

}  // namespace weir

#endif  // WEIR_MEMORY_VICTIMS_H_
