#include "runtime/blocking_pool.h"

#include <string>
#include <utility>

#include "async/worker.h"
#include "base/status.h"
#include "memory/stream_worker.h"

namespace weir {

struct BlockingPool::Thread {
  explicit Thread(size_t index) : name(absl::StrCat("task", index)), worker("weir-" + name) {}

  const std::string name;
  std::shared_ptr<void> slot;  // These two are made by the thread, because that is slow.
  std::unique_ptr<Stream> stream;
  Worker worker;
};

BlockingPool::BlockingPool(Device& device, Mailbox& actor) : device_(device), actor_(actor) {}
BlockingPool::~BlockingPool() = default;

void BlockingPool::Run(Step& step, Events after, absl::AnyInvocable<void(absl::Status)> done) {
  if (idle_.empty()) {
    const absl::Status made = CatchExceptions([&] {
      idle_.push_back(threads_.emplace_back(std::make_unique<Thread>(threads_.size())).get());
      return absl::OkStatus();
    });
    if (!made.ok()) return done(Annotate(made, "starting a thread"));
  }
  Thread* thread = idle_.back();
  idle_.pop_back();
  thread->worker.Post(
      [this, thread, &step, after = std::move(after), done = std::move(done)]() mutable {
        absl::Status outcome = RunOn(*thread, step, std::exchange(after, {}));
        actor_.Post([this, thread, outcome = std::move(outcome), done = std::move(done)]() mutable {
          idle_.push_back(thread);
          done(std::move(outcome));
        });
      });
}

absl::Status BlockingPool::RunOn(Thread& thread, Step& step, const Events& after) {
  if (thread.stream == nullptr) {
    device_.AdoptThread();
    WEIR_ASSIGN_OR_RETURN(thread.slot, device_.AllocateHost(sizeof(Verdict)));
    WEIR_ASSIGN_OR_RETURN(thread.stream,
                          device_.CreateStream({.name = thread.name, .runs_kernels = true}));
  }
  WEIR_RETURN_IF_ERROR(RunToCompletion(
      *thread.stream, after, [&] { return Enqueue(step, *thread.stream, thread.slot.get()); }));
  return Outcome(step, thread.slot.get());
}

}  // namespace weir
