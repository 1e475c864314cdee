// A named thread with a queue.

#ifndef WEIR_ASYNC_WORKER_H_
#define WEIR_ASYNC_WORKER_H_

#include <string>
#include <thread>
#include <utility>

#include "async/mailbox.h"
#include "async/wait_policy.h"
#include "base/trace.h"

namespace weir {

// Runs jobs one at a time, in the order posted. Destruction runs those that are left.
class Worker {
 public:
  // With `spin`, it looks for its next job that long before it sleeps.
  explicit Worker(std::string name, Clock::duration spin = {})
      : thread_([this, name = std::move(name), spin] {
          NameThread(name);
          MarkRuntimeThread();
          while (SpinAheadOfCallers([this] { return jobs_.HasMail(); }, spin) || jobs_.Wait()) {
            jobs_.RunPending();
          }
        }) {}
  ~Worker() { jobs_.Close(); }

  void Post(Mailbox::Message job) { jobs_.Post(std::move(job)); }

 private:
  Mailbox jobs_;
  std::jthread thread_;
};

}  // namespace weir

#endif  // WEIR_ASYNC_WORKER_H_
