// The steps that could start now, and which of them does.

#ifndef WEIR_RUNTIME_ACTOR_READY_QUEUE_H_
#define WEIR_RUNTIME_ACTOR_READY_QUEUE_H_

#include <cstdint>

#include "absl/container/btree_map.h"
#include "runtime/actor/step.h"

namespace weir {

// Steps start in order of arrival. But if the first would have to evict to load its inputs, a step
// close behind it that needs no upload goes before it, while its own inputs are still there.
class ReadyQueue {
 public:
  bool empty() const { return steps_.empty(); }
  uint64_t first_order() const { return steps_.begin()->first; }

  void Push(StepPtr step);
  void Remove(const Step& step);

  // `available_bytes` can be had without evicting anything that is wanted.
  StepPtr Pop(size_t available_bytes);

 private:
  absl::btree_map<uint64_t, StepPtr> steps_;
  int overtakes_ = 0;  // Since the first step last started.
};

}  // namespace weir

#endif  // WEIR_RUNTIME_ACTOR_READY_QUEUE_H_
