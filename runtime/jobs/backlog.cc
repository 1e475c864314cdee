#include "runtime/jobs/backlog.h"

#include <algorithm>
#include <utility>

#include "runtime/tuning.h"

namespace weir {

double Backlogs::Outlook::SecondsUntil(int device, double due) const {
  return pace * std::max(0.0, due - ended[device]);
}

Backlogs::Outlook Backlogs::Read() const {
  Outlook outlook = {.booked = std::vector<double>(queues_.size()),
                     .ended = std::vector<double>(queues_.size())};
  const auto lock = LockSoon(mutex_);
  outlook.pace = taken_ / estimated_;
  std::ranges::transform(queues_, outlook.booked.begin(), &Queue::booked);
  std::ranges::transform(queues_, outlook.ended.begin(), &Queue::ended);
  return outlook;
}

Booking::Booking(std::shared_ptr<Backlogs> backlogs, int device, double estimate)
    : backlogs_(std::move(backlogs)), device_(device), estimate_(estimate), start_(Clock::now()) {
  const auto lock = LockSoon(backlogs_->mutex_);
  Backlogs::Queue& queue = backlogs_->queues_[device];
  ++queue.open;
  due_ = queue.booked += estimate;
}

void Booking::End(bool has_run) {
  const std::shared_ptr<Backlogs> all = std::move(backlogs_);
  if (all == nullptr) return;
  const auto lock = LockSoon(all->mutex_);
  Backlogs::Queue& queue = all->queues_[device_];
  queue.ended = --queue.open == 0 ? queue.booked : queue.ended + estimate_;
  if (!has_run) return;
  const Clock::time_point now = Clock::now();
  const double busy = Seconds(now - std::max(start_, std::exchange(queue.last_end, now)));
  all->taken_ = kPaceFade * all->taken_ +
                std::min(busy, kMostPaceSurprise * estimate_ * all->taken_ / all->estimated_);
  all->estimated_ = kPaceFade * all->estimated_ + estimate_;
}

}  // namespace weir
