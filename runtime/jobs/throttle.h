// A bound on unfinished calls, and on their bytes.

#ifndef WEIR_RUNTIME_JOBS_THROTTLE_H_
#define WEIR_RUNTIME_JOBS_THROTTLE_H_

#include <atomic>
#include <cstddef>
#include <mutex>
#include <string>
#include <vector>

#include "weir/future.h"
#include "weir/submit_options.h"

namespace weir {

// Thread-safe.
class Throttle {
 public:
  struct Limits {
    std::string name;  // For errors.
    size_t calls;
    size_t bytes;
    WhenFull when_full;
    // A thread with no unfinished call of Materialize does not wait. Other threads' calls may be
    // waiting for what it does next, such as its part in a collective.
    bool is_for_loops = false;
  };

  explicit Throttle(Limits limits) : limits_(std::move(limits)) {}

  // Counts a call, unless it gives an error. Where it would wait and may not, it counts the call.
  // It stops waiting if `closed` is requested, too.
  absl::Status Enter(const SubmitOptions& options, const std::stop_token& closed,
                     const std::atomic<int>& threads_calls);
  void AddBytes(size_t bytes) { bytes_ += bytes; }
  void Leave(size_t bytes);

  size_t calls() const { return calls_; }

 private:
  bool TryEnter();
  void Wake();

  const Limits limits_;
  std::atomic<size_t> calls_ = 0;
  std::atomic<size_t> bytes_ = 0;
  std::atomic<bool> has_waiters_ = false;
  std::mutex mutex_;
  std::vector<Promise<void>> waiting_;  // Under that mutex.
};

// An error if the request has been stopped, or is past its deadline.
absl::Status CheckWanted(const SubmitOptions& options);
absl::Status StoppedError();
absl::Status DeadlineError();

}  // namespace weir

#endif  // WEIR_RUNTIME_JOBS_THROTTLE_H_
