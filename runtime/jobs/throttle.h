// A bound on unfinished calls, and on their bytes.

#ifndef WEIR_RUNTIME_JOBS_THROTTLE_H_
#define WEIR_RUNTIME_JOBS_THROTTLE_H_

#include <atomic>
#include <cstddef>
#include <list>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "async/spin.h"
#include "weir/future.h"
#include "weir/submit_options.h"

namespace weir {

// An error if the request has been stopped, or is past its deadline.
absl::Status CheckWanted(const SubmitOptions& options);
absl::Status StoppedError();
absl::Status DeadlineError();

// Thread-safe. Calls that wait are let in one at a time, in order.
//
// A call is *held up* if it cannot end before the program does something: completes a future that
// it gave to Defer(), or ends a lease. The thread that is to do so may be waiting here. So while
// such calls fill the throttle by themselves, others still get in, one at a time. One that would be
// held up too waits only until none has left for the throttle's `patience`.
class Throttle {
 public:
  struct Limits {
    std::string name;  // For errors.
    size_t calls;
    size_t bytes;
    WhenFull when_full;
    Clock::duration patience;
    // It only keeps a loop from running ahead: a call that runs out of patience is let in. So is
    // one whose thread has no unfinished call of Materialize, since other threads' calls may be
    // waiting for what it does next, such as its part in a collective. A call that waits for a
    // blocking task or
    // for its caller's stream counts as held up too.
    bool is_for_loops = false;
  };

  // Every call writes it, so it has a cache line to itself.
  struct alignas(64) Load {
    std::atomic<size_t> calls = 0;
    std::atomic<size_t> bytes = 0;
  };

  // One call's. In a throttle that accounts share, `own` is the load of the call's account. One
  // with less than an equal part of the limits gets in although others have filled the throttle.
  struct Use {
    Throttle* throttle;
    Load* own = nullptr;
    std::optional<size_t> held_up_bytes;
  };

  struct Caller {
    const SubmitOptions& options;
    const std::stop_token& closed;  // It stops waiting if this is requested, too.
    const std::atomic<int>& threads_calls;
    absl::FunctionRef<bool()> would_be_held_up;  // It may be slow.
  };

  // `obligations` counts what the program has yet to do.
  Throttle(Limits limits, const std::atomic<int>& obligations)
      : limits_(std::move(limits)), obligations_(obligations) {}

  // Counts a call, unless it gives an error. Where it would wait and may not, it counts the call.
  absl::Status Enter(const Use& use, const Caller& caller);
  void AddBytes(const Use& use, size_t bytes);
  // Each of these two takes the call's bytes so far.
  void NoteHeldUp(Use& use, size_t bytes);
  void Leave(const Use& use, size_t bytes);

  bool is_for_loops() const { return limits_.is_for_loops; }
  size_t calls() const { return load_.calls; }

 private:
  struct Waiter {
    bool would_be_held_up;
    Promise<void> wake;
    bool is_in = false;
  };

  absl::Status Count(const Caller& caller, const Load* own);
  bool TryEnter();
  bool IsOwedAPlace(const Load& own) const;
  absl::Status Wait(const Caller& caller);
  absl::Status FullError() const;
  // These three require the mutex.
  bool is_stuck() const;
  void LetIn();
  void Admit(std::list<Waiter*>::iterator place);

  const Limits limits_;
  const std::atomic<int>& obligations_;
  Load load_;
  std::atomic<size_t> accounts_ = 0;  // That have calls here.
  std::atomic<bool> has_waiters_ = false;

  std::mutex mutex_;  // For all the rest.
  std::list<Waiter*> waiting_;
  size_t held_up_calls_ = 0;
  size_t held_up_bytes_ = 0;
  Clock::time_point stuck_since_;
};

}  // namespace weir

#endif  // WEIR_RUNTIME_JOBS_THROTTLE_H_
