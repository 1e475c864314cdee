// What a promise and its future share. Part of weir/future.h, and not for direct use.

#ifndef WEIR_FUTURE_STATE_H_
#define WEIR_FUTURE_STATE_H_

#include <atomic>
#include <condition_variable>
#include <coroutine>
#include <memory>
#include <mutex>
#include <type_traits>
#include <utility>

#include "absl/functional/any_invocable.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "weir/executor.h"

#pragma GCC visibility push(default)
namespace weir {

// What a Future<T> completes with.
template <typename T>
using Result = std::conditional_t<std::is_void_v<T>, absl::Status, absl::StatusOr<T>>;

template <typename T>
class Future;

namespace internal {

// Asked now and then by a thread that has been waiting for a while. An error ends the wait: it says
// why this very thread keeps the future from completing.
using DeadlockCheck = std::shared_ptr<const absl::AnyInvocable<absl::Status() const>>;

// Becomes ready once. Has at most one consumer, which either waits or subscribes.
class Signal {
 public:
  explicit Signal(std::shared_ptr<Executor> executor) : executor_(std::move(executor)) {}

  bool ready() const { return ready_.load(std::memory_order_acquire); }
  const std::shared_ptr<Executor>& executor() const { return executor_; }

  // For the consumer.
  DeadlockCheck& deadlock_check() { return deadlock_check_; }

  void MarkReady();
  absl::Status Wait(absl::Duration timeout);

  // Runs `callback` when ready: on `executor` or, if that is null, on the thread that got there.
  void Subscribe(std::shared_ptr<Executor> executor, absl::AnyInvocable<void()> callback);

 private:
  const std::shared_ptr<Executor> executor_;
  std::atomic<bool> ready_ = false;
  std::mutex mutex_;
  std::condition_variable woken_;
  std::shared_ptr<Executor> callback_executor_;
  absl::AnyInvocable<void()> callback_;
  DeadlockCheck deadlock_check_;
};

template <typename T>
struct FutureState : Signal {
  using Signal::Signal;
  Result<T> result;
};

// Call inside a catch block.
absl::Status ContinuationThrew();
absl::Status EmptyFuture();
absl::Status DroppedPromise();
absl::Status DroppedCoroutine();

// Resumes a coroutine when it is called, or else when it is destroyed.
class Resumer {
 public:
  Resumer(std::coroutine_handle<> coroutine, bool& was_dropped)
      : coroutine_(coroutine), was_dropped_(&was_dropped) {}
  Resumer(Resumer&& other) noexcept
      : coroutine_(std::exchange(other.coroutine_, nullptr)), was_dropped_(other.was_dropped_) {}
  ~Resumer();

  void operator()() { std::exchange(coroutine_, nullptr).resume(); }

 private:
  std::coroutine_handle<> coroutine_;
  bool* was_dropped_;
};

inline absl::Status StatusOf(const absl::Status& status) { return status; }
template <typename T>
absl::Status StatusOf(const absl::StatusOr<T>& result) {
  return result.status();
}

// The T of the future that Then() returns, given what the continuation returns.
template <typename Returned>
struct Unwrapped : std::type_identity<Returned> {};
template <>
struct Unwrapped<absl::Status> : std::type_identity<void> {};
template <typename T>
struct Unwrapped<absl::StatusOr<T>> : std::type_identity<T> {};
template <typename T>
struct Unwrapped<Future<T>> : std::type_identity<T> {};

template <typename F>
auto CallWithValue(F& continuation, const absl::Status&) {
  return std::move(continuation)();
}
template <typename F, typename T>
auto CallWithValue(F& continuation, absl::StatusOr<T>&& result) {
  return std::move(continuation)(*std::move(result));
}

}  // namespace internal
}  // namespace weir
#pragma GCC visibility pop

#endif  // WEIR_FUTURE_STATE_H_
