// How many blocking steps may run.

#ifndef WEIR_RUNTIME_ACTOR_BLOCKING_GATE_H_
#define WEIR_RUNTIME_ACTOR_BLOCKING_GATE_H_

#include <atomic>

#include "async/mailbox.h"
#include "async/wait_policy.h"

namespace weir {

// Bounds the blocking steps of a device. One that waits for a future does not count, because the
// future may need another of them.
class BlockingGate {
 public:
  // For the thread that runs a blocking task's callback.
  class CountWaits final : public WaitPolicy {
   public:
    explicit CountWaits(BlockingGate& gate) : gate_(gate) {}

    absl::Status BeforeWait() override {
      --gate_.running_;
      gate_.actor_.Post([] {});  // It may have a step to start now.
      return absl::OkStatus();
    }
    void AfterWait() override { ++gate_.running_; }

   private:
    BlockingGate& gate_;
  };

  explicit BlockingGate(Mailbox& actor) : actor_(actor) {}

  // For the actor.
  bool is_open() const { return running_ < kMostRunning; }
  void Enter() { ++running_; }
  void Leave() { --running_; }

 private:
  static constexpr int kMostRunning = 16;

  Mailbox& actor_;
  std::atomic<int> running_ = 0;
};

}  // namespace weir

#endif  // WEIR_RUNTIME_ACTOR_BLOCKING_GATE_H_
