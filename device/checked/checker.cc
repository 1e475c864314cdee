#include "device/checked/checker.h"

#include <algorithm>
#include <chrono>
#include <thread>

namespace weir {

void Checker::ModelTimes(Clock::duration kernel) {
  const std::scoped_lock lock(mutex_);
  kernel_time_ = kernel;
}

Clock::duration Checker::modelled_time() const {
  const std::scoped_lock lock(mutex_);
  return modelled_time_;
}

void Checker::Stall(const std::string& name) {
  const std::scoped_lock lock(mutex_);
  stalled_.insert(name);
}

void Checker::Resume(const std::string& name) {
  const std::scoped_lock lock(mutex_);
  stalled_.erase(name);
  changed_.notify_all();
}

void Checker::AwaitStalled(const std::string& name) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return held_.contains(name); });
}

CUstream_st* Checker::ForeignStream(const std::string& name) {
  auto owned = std::make_unique<std::string>(name);
  auto* const handle = reinterpret_cast<CUstream_st*>(owned.get());
  const std::scoped_lock lock(mutex_);
  foreign_[handle] = std::move(owned);
  return handle;
}

void Checker::FailNext(Fault fault, int count) {
  const std::scoped_lock lock(mutex_);
  faults_[static_cast<int>(fault)].next = count;
}

void Checker::FailRandomly(Fault fault, double probability) {
  const std::scoped_lock lock(mutex_);
  faults_[static_cast<int>(fault)].probability = probability;
}

absl::Status Checker::InjectDiskFault() {
  const std::scoped_lock lock(mutex_);
  return Inject(Fault::kDisk);
}

void Checker::LoseDevice() {
  const std::scoped_lock lock(mutex_);
  lost_ = true;
}

void Checker::SetCapacity(size_t bytes) {
  const std::scoped_lock lock(mutex_);
  capacity_ = bytes;
}

std::vector<std::string> Checker::violations() const {
  const std::scoped_lock lock(mutex_);
  return races_.violations();
}

size_t Checker::live_bytes() const {
  const std::scoped_lock lock(mutex_);
  return live_bytes_;
}

size_t Checker::peak_bytes() const {
  const std::scoped_lock lock(mutex_);
  return peak_bytes_;
}

size_t Checker::live_host_bytes() const {
  const std::scoped_lock lock(mutex_);
  return live_host_bytes_;
}

absl::Status Checker::Health() const {
  return lost_ ? absl::InternalError("injected fault: the device was lost") : absl::OkStatus();
}

absl::Status Checker::Inject(Fault fault) {
  FaultPlan& plan = faults_[static_cast<int>(fault)];
  if (plan.next > 0) {
    --plan.next;
  } else if (!std::bernoulli_distribution(plan.probability)(random_)) {
    return absl::OkStatus();
  }
  if (fault == Fault::kAllocate || fault == Fault::kAllocateHost) {
    return absl::ResourceExhaustedError("injected fault: out of memory");
  }
  return absl::InternalError("injected fault: the call failed");
}

void Checker::Dawdle(const std::string& name, std::unique_lock<std::mutex>& lock) {
  // The seed makes some streams prompt and others slow. A slow one often waits for a few operations
  // of the others, or for a moment if they have none.
  const auto [laziness, is_new] = laziness_.try_emplace(name);
  if (is_new) laziness->second = std::array{0.0, 0.1, 0.6}[random_() % 3];
  if (std::bernoulli_distribution(laziness->second)(random_)) {
    const uint64_t turn = turns_ + 1 + random_() % 8;
    changed_.wait_for(lock, std::chrono::microseconds(random_() % 300),
                      [&] { return turns_ >= turn; });
  }
}

void Checker::TakeTurn(const std::string& name, std::optional<size_t> copied_bytes) {
  std::unique_lock lock(mutex_);
  if (!kernel_time_.has_value()) Dawdle(name, lock);
  if (stalled_.contains(name)) {
    held_.insert(name);
    changed_.notify_all();
    changed_.wait(lock, [&] { return !stalled_.contains(name); });
    held_.erase(name);
  }
  ++turns_;
  changed_.notify_all();
  if (!kernel_time_.has_value()) return;
  const std::chrono::duration<double> copying(static_cast<double>(copied_bytes.value_or(0)) /
                                              rates_.host);
  const Clock::duration time = copied_bytes.has_value()
                                   ? std::chrono::duration_cast<Clock::duration>(copying)
                                   : *kernel_time_;
  Clock::time_point& engine = copied_bytes.has_value() ? copies_end_ : kernels_end_;
  const Clock::time_point end = engine = std::max(engine, Clock::now()) + time;
  modelled_time_ += time;
  lock.unlock();
  std::this_thread::sleep_until(end);
}

}  // namespace weir
