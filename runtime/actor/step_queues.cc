#include "runtime/actor/step_queues.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "runtime/actor/routine_step.h"
#include "runtime/tuning.h"

namespace weir {
namespace {

size_t BytesToLoad(const Step& step) {
  size_t bytes = 0;
  for (const StepInput& input : step.inputs)
    bytes += input.value->holder().on_device() ? 0 : input.value->bytes();
  return bytes;
}

// Running early must not leave more waiting on the device than it reads.
bool MayOvertake(const Step& step) {
  size_t read = 0;
  size_t written = 0;
  for (const StepInput& input : step.inputs) read += input.shape.bytes();
  for (const StepOutput& output : step.outputs) written += output.shape.bytes();
  return BytesToLoad(step) == 0 && written <= read / 2;
}

bool IsShort(const Step& step) {
  if (const RoutineStep* routine = RoutineStep::From(step))
    return routine->call().routine->is_short();
  if (step.runner == Runner::kThread) return false;
  const auto is_slow = [](const StepInput& input) {
    const Value::Progress& progress = input.value->progress();
    return progress.stage == Value::Stage::kLaunched && !progress.is_short;
  };
  return step.job->work().size_class == 0 && !step.runs_user_code() &&
         BytesToLoad(step) <= kShortUploadBytes && std::ranges::none_of(step.inputs, is_slow);
}

uint64_t PlaceOf(const Step& step) {
  return step.order | (step.frees_memory() ? 0 : uint64_t{1} << 63);
}

}  // namespace

void ReadyQueue::Push(StepPtr step) {
  const uint64_t place = PlaceOf(*step);
  steps_.emplace(place, std::move(step));
}

void ReadyQueue::Remove(const Step& step) { steps_.erase(PlaceOf(step)); }

StepPtr ReadyQueue::Pop(size_t available_bytes) {
  auto chosen = steps_.begin();
  if (overtakes_ < kOvertakingWindow && BytesToLoad(*chosen->second) > available_bytes) {
    auto candidate = chosen;
    for (int looked = 0; looked < kOvertakingWindow && ++candidate != steps_.end(); ++looked) {
      if (!MayOvertake(*candidate->second)) continue;
      chosen = candidate;
      break;
    }
  }
  overtakes_ = chosen == steps_.begin() ? 0 : overtakes_ + 1;
  return std::move(steps_.extract(chosen).mapped());
}

int SizeClassOf(double seconds) {
  if (seconds <= kShortSeconds) return 0;
  const double size_class =
      std::ceil(std::log(seconds / kShortSeconds) / std::log(kSizeClassRatio));
  return static_cast<int>(std::min<double>(size_class, kSizeClasses - 1));
}

void FairQueue::Push(StepPtr step) {
  if (clients_.size() >= prune_at_) {
    absl::erase_if(clients_, [](const auto& entry) { return entry.second.steps == 0; });
    prune_at_ = 2 * clients_.size() + 64;
  }
  Client& client = clients_[&step->job->account()];
  if (client.steps++ == 0) turns_.emplace(client.served = std::max(client.served, clock_), &client);
  SizeClass& size_class = client.classes[step->job->work().size_class];
  if (size_class.steps.empty()) size_class.served = std::max(size_class.served, client.clock);
  size_class.steps.Push(std::move(step));
}

void FairQueue::Remove(const Step& step) {
  Client& client = clients_.at(&step.job->account());
  client.classes[step.job->work().size_class].steps.Remove(step);
  if (--client.steps == 0) turns_.erase({client.served, &client});
}

StepPtr FairQueue::Pop(size_t available_bytes) {
  Client& client = *turns_.begin()->second;
  SizeClass& size_class = *std::ranges::min_element(client.classes, {}, [](const SizeClass& some) {
    return std::pair(some.steps.empty(), some.served);
  });
  StepPtr step = size_class.steps.Pop(available_bytes);
  client.clock = std::exchange(size_class.served, size_class.served + step->seconds);
  clock_ = std::exchange(client.served, client.served + step->seconds);
  turns_.erase(turns_.begin());
  if (--client.steps > 0) turns_.emplace(client.served, &client);
  return step;
}

FairQueue& ReadySteps::QueueOf(const Step& step) {
  const auto* const kind = std::ranges::find(kKinds, std::pair(step.runner, step.is_short));
  return levels_[static_cast<int>(step.priority)].queues[kind - kKinds];
}

void ReadySteps::Push(StepPtr step) {
  step->is_short = IsShort(*step);
  FairQueue& queue = QueueOf(*step);
  queue.Push(std::move(step));
}

std::optional<size_t> ReadySteps::NextStartable(Priority priority, HasRunner has_runner) {
  const Level& level = levels_[static_cast<int>(priority)];
  for (size_t i = 0; i < std::size(kKinds); ++i) {
    const size_t kind = (level.next + i) % std::size(kKinds);
    const auto [runner, is_short] = kKinds[kind];
    if (!level.queues[kind].empty() && has_runner(runner, priority, is_short)) return kind;
  }
  return std::nullopt;
}

StepPtr ReadySteps::Pop(size_t available_bytes, HasRunner has_runner) {
  Level* chosen = nullptr;
  size_t chosen_kind = 0;
  for (int level = kPriorities - 1; level >= 0; --level) {
    const std::optional<size_t> kind = NextStartable(static_cast<Priority>(level), has_runner);
    if (!kind.has_value() || (chosen != nullptr && ++levels_[level].passed_over <= kMostPassedOver))
      continue;
    chosen = &levels_[level];
    chosen_kind = *kind;
  }
  if (chosen == nullptr) return nullptr;
  chosen->passed_over = 0;
  chosen->next = chosen_kind + 1;
  return chosen->queues[chosen_kind].Pop(available_bytes);
}

void CallerWaits::Add(Wait wait) {
  last_added_ = Clock::now();
  next_poll_ = std::max(rest_until_, std::min(next(), last_added_ + NapAfter({})));
  waiting_.push_back(std::move(wait));
}

bool CallerWaits::Poll() {
  if (waiting_.empty()) return false;
  const Clock::time_point start = Clock::now();
  if (start < next_poll_) return false;
  bool has_ended_any = false;
  for (size_t left = std::min(waiting_.size(), kMostCallersPolled); left > 0; --left) {
    Wait wait = std::move(waiting_.front());
    waiting_.pop_front();
    const bool is_moot = wait.is_moot != nullptr && wait.is_moot();
    const absl::StatusOr<bool> passed = is_moot ? true : wait.event->Passed();
    if (passed.ok() && !*passed) {
      waiting_.push_back(std::move(wait));
      continue;
    }
    wait.then(passed.status());
    has_ended_any = true;
  }
  const Clock::time_point end = Clock::now();
  rest_until_ = has_ended_any ? end : end + kRestPerCallerPoll * (end - start);
  next_poll_ = has_ended_any ? end : std::max(rest_until_, end + NapAfter(start - last_added_));
  return has_ended_any;
}

bool ParkedSteps::Add(const StepPtr& step) {
  const Clock::time_point now = Clock::now();
  const Clock::time_point give_up_at = step->give_up_at.value_or(now + patience_);
  if (now >= give_up_at) return false;
  step->give_up_at = give_up_at;
  step->phase = Step::Phase::kWaiting;
  next_give_up_ = std::min(next_give_up_, give_up_at);
  steps_.push_back(step);
  return true;
}

// The wait starts over for steps that arrived after the one that ended. So a queue of tasks takes
// turns, and later arrivals cannot keep a step waiting for ever.
std::vector<StepPtr> ParkedSteps::TakeAll(uint64_t ended_order) {
  next_give_up_ = kNoWakeUp;
  for (const StepPtr& step : steps_) {
    if (step->order > ended_order) step->give_up_at.reset();
  }
  return std::exchange(steps_, {});
}

void Deadlines::Add(const JobPtr& job) {
  if (jobs_.size() >= prune_at_) {
    absl::erase_if(jobs_, [](const auto& entry) { return entry.second.expired(); });
    prune_at_ = 2 * jobs_.size() + 64;
  }
  jobs_.emplace(*job->deadline(), job);
}

void Deadlines::Expire(absl::FunctionRef<void(Job&)> expire) {
  if (jobs_.empty()) return;
  for (const Clock::time_point now = Clock::now(); next() <= now;) {
    if (const JobPtr job = jobs_.extract(jobs_.begin()).mapped().lock()) expire(*job);
  }
}

}  // namespace weir
