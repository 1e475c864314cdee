// Futures and promises that carry a value or a status.

#ifndef WEIR_FUTURE_H_
#define WEIR_FUTURE_H_

#include <atomic>
#include <coroutine>
#include <memory>
#include <type_traits>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "weir/executor.h"
#include "weir/future_state.h"

#pragma GCC visibility push(default)
namespace weir {

namespace internal {

struct FutureAccess {
  template <typename T>
  static DeadlockCheck& CheckOf(Future<T>& future) {
    return future.state_->deadlock_check();
  }
  // `follower` completes only after `future` has.
  template <typename T, typename U>
  static void PassCheck(Future<T>& future, Future<U>& follower) {
    if (future.state_ != nullptr && CheckOf(future) != nullptr) CheckOf(follower) = CheckOf(future);
  }
};

}  // namespace internal

// The writing end of a future. Move-only. Destroying it unset fails the future with Aborted.
template <typename T>
class Promise {
 public:
  // A promise with no future.
  Promise() = default;
  Promise(Promise&&) noexcept = default;
  Promise& operator=(Promise&& other) noexcept {
    Promise replaced(std::move(other));
    std::swap(state_, replaced.state_);
    return *this;
  }
  ~Promise() {
    if (state_ != nullptr) Set(internal::DroppedPromise());
  }

  // A promise and its future. Continuations that name no executor run on `executor` or, if that is
  // null, on the thread that sets the promise or attaches them, whichever comes last.
  static std::pair<Promise, Future<T>> Create(std::shared_ptr<Executor> executor = nullptr) {
    Promise promise;
    promise.state_ = std::make_shared<internal::FutureState<T>>(std::move(executor));
    Future<T> future(promise.state_);
    return {std::move(promise), std::move(future)};
  }

  // Completes the future. Later calls do nothing.
  void Set(Result<T> result) {
    if (auto state = std::move(state_)) {
      state->result = std::move(result);
      state->MarkReady();
    }
  }

 private:
  std::shared_ptr<internal::FutureState<T>> state_;
};

// A result that may not be there yet. Move-only, and used by one thread at a time. Taking the
// result leaves the future empty, and an empty future gives FailedPrecondition. Dropping a future
// neither waits nor cancels.
//
// A function that returns a Future<T> may be a coroutine, and ends in `co_return` of a Result<T>.
template <typename T>
class [[nodiscard]] Future {
 public:
  Future() = default;
  Future(Future&&) noexcept = default;
  Future& operator=(Future&&) noexcept = default;

  // A future that is already complete.
  explicit Future(Result<T> result) : state_(std::make_shared<internal::FutureState<T>>(nullptr)) {
    state_->result = std::move(result);
    state_->MarkReady();
  }

  // Whether Get() would return without waiting.
  bool IsReady() const { return state_ == nullptr || state_->ready(); }

  // Waits for the result. Safe inside a continuation. Inside a custom task that is not declared
  // blocking, it fails with FailedPrecondition rather than wait. So it does after two seconds if
  // the result waits for a lease that this thread holds. The future can then be used again.
  Result<T> Get() && { return Get(absl::InfiniteDuration()); }

  // The same, but gives DeadlineExceeded after `timeout`, and the future can then be used again.
  Result<T> Get(absl::Duration timeout) {
    if (state_ == nullptr) return internal::EmptyFuture();
    if (absl::Status waited = state_->Wait(timeout); !waited.ok()) return waited;
    return std::move(std::exchange(state_, nullptr)->result);
  }

  // Calls `callback(Result<T>)` once, with the value or the error. An exception that leaves the
  // callback is discarded; Then() reports one. A null `executor` runs the callback on the thread
  // that completes the future, which may be a device's actor: it must then be brief.
  template <typename F>
  void OnReady(std::shared_ptr<Executor> executor, F callback) && {
    if (state_ == nullptr) *this = Future(Result<T>(internal::EmptyFuture()));
    auto state = std::move(state_);
    state->Subscribe(std::move(executor), [state, callback = std::move(callback)]() mutable {
      std::move(callback)(std::move(state->result));
    });
  }
  template <typename F>
  void OnReady(F callback) && {
    std::move(*this).OnReady(executor(), std::move(callback));
  }

  // Calls `continuation(T)` if this future succeeds, and passes the error on if it fails. The
  // continuation may return void, a value, a Status, a StatusOr or a Future. If it throws, the
  // returned future fails with the exception's message.
  template <typename F>
  auto Then(std::shared_ptr<Executor> executor, F continuation) && {
    using Returned = decltype(internal::CallWithValue(continuation, std::declval<Result<T>>()));
    using U = typename internal::Unwrapped<Returned>::type;
    auto [promise, future] = Promise<U>::Create(executor != nullptr ? executor : this->executor());
    internal::FutureAccess::PassCheck(*this, future);
    [[maybe_unused]] const bool has_executor = future.executor() != nullptr;
    std::move(*this).OnReady(
        std::move(executor), [=, promise = std::move(promise),
                              continuation = std::move(continuation)](Result<T> result) mutable {
          if (!result.ok()) return promise.Set(internal::StatusOf(result));
          try {
            if constexpr (std::is_void_v<Returned>) {
              internal::CallWithValue(continuation, std::move(result));
              promise.Set(absl::OkStatus());
            } else if constexpr (std::is_same_v<Returned, Future<U>>) {
              Future<U> inner = internal::CallWithValue(continuation, std::move(result));
              // Without an executor of their own, later continuations would run on an actor.
              auto next = has_executor ? nullptr : inner.executor();
              std::move(inner).OnReady(std::move(next),
                                       [promise = std::move(promise)](Result<U> last) mutable {
                                         promise.Set(std::move(last));
                                       });
            } else {
              promise.Set(internal::CallWithValue(continuation, std::move(result)));
            }
          } catch (...) {
            promise.Set(internal::ContinuationThrew());
          }
        });
    return std::move(future);
  }
  template <typename F>
  auto Then(F continuation) && {
    return std::move(*this).Then(executor(), std::move(continuation));
  }

  // Where continuations that name no executor run. May be null.
  std::shared_ptr<Executor> executor() const {
    return state_ != nullptr ? state_->executor() : nullptr;
  }

  // `co_await std::move(future)` gives the Result<T>, and resumes on executor(). If that
  // drops the task, it resumes there and then, with Aborted.
  auto operator co_await() && {
    struct Awaiter {
      bool await_ready() const { return future.IsReady(); }
      void await_suspend(std::coroutine_handle<> coroutine) {
        auto state = future.state_;  // The coroutine, and this awaiter, may end inside Subscribe.
        state->Subscribe(state->executor(), internal::Resumer(coroutine, was_dropped));
      }
      Result<T> await_resume() {
        return was_dropped ? Result<T>(internal::DroppedCoroutine()) : std::move(future).Get();
      }

      Future future;
      bool was_dropped = false;
    };
    return Awaiter{std::move(*this)};
  }

  struct promise_type {
    Future get_return_object() {
      auto [created, future] = Promise<T>::Create();
      promise = std::move(created);
      return std::move(future);
    }
    std::suspend_never initial_suspend() noexcept { return {}; }
    std::suspend_never final_suspend() noexcept { return {}; }
    void return_value(Result<T> result) { promise.Set(std::move(result)); }
    void unhandled_exception() { promise.Set(internal::ContinuationThrew()); }
    Promise<T> promise;
  };

 private:
  friend class Promise<T>;
  friend struct internal::FutureAccess;
  explicit Future(std::shared_ptr<internal::FutureState<T>> state) : state_(std::move(state)) {}

  std::shared_ptr<internal::FutureState<T>> state_;
};

// Completes when all of `futures` have: with their values in order (nothing, for void), or with the
// error of the first in the list that failed.
template <typename T>
auto WhenAll(std::vector<Future<T>> futures) {
  using All = std::conditional_t<std::is_void_v<T>, void, std::vector<T>>;
  // Each future's callback owns a share, so the last of them destroys it.
  struct Gather {
    ~Gather() {
      for (const Result<T>& result : results) {
        if (result.ok()) continue;
        promise.Set(internal::StatusOf(result));
        return;
      }
      if constexpr (std::is_void_v<T>) {
        promise.Set(absl::OkStatus());
      } else {
        std::vector<T> values;
        values.reserve(results.size());
        for (Result<T>& result : results) values.push_back(*std::move(result));
        promise.Set(std::move(values));
      }
    }
    std::vector<Result<T>> results;
    Promise<All> promise;
  };
  std::shared_ptr<Executor> executor;
  for (size_t i = 0; i < futures.size() && executor == nullptr; ++i)
    executor = futures[i].executor();
  auto [promise, all] = Promise<All>::Create(std::move(executor));
  auto gather = std::make_shared<Gather>();
  gather->results.resize(futures.size());
  gather->promise = std::move(promise);
  for (size_t i = 0; i < futures.size(); ++i) {
    internal::FutureAccess::PassCheck(futures[i], all);
    std::move(futures[i]).OnReady(nullptr, [gather, i](Result<T> result) {
      gather->results[i] = std::move(result);
    });
  }
  return std::move(all);
}

}  // namespace weir
#pragma GCC visibility pop

#endif  // WEIR_FUTURE_H_
