// How much work each device has been given and has not finished.

#ifndef WEIR_RUNTIME_JOBS_BACKLOG_H_
#define WEIR_RUNTIME_JOBS_BACKLOG_H_

#include <memory>
#include <mutex>
#include <vector>

#include "async/spin.h"

namespace weir {

// Thread-safe. Work is booked by its estimated time. What it really took sets one pace for all
// devices, which turns estimates into seconds; a slower card shows in that its bookings end later.
class Backlogs {
 public:
  explicit Backlogs(size_t devices) : queues_(devices) {}

  struct Outlook {
    // Until the device has finished the booking that is `due` then.
    double SecondsUntil(int device, double due) const;
    double Seconds(int device) const { return SecondsUntil(device, booked[device]); }

    double pace = 1;
    std::vector<double> booked, ended;  // Sums of estimates, by device.
  };
  Outlook Read() const;

 private:
  friend class Booking;

  struct Queue {
    double booked = 0;
    double ended = 0;
    int open = 0;
    Clock::time_point last_end;
  };

  mutable std::mutex mutex_;  // For all the rest.
  std::vector<Queue> queues_;
  // Of the latest bookings, with the older ones fading.
  double estimated_ = 1e-4;
  double taken_ = 1e-4;
};

// One request's part of a backlog, until it ends or is destroyed.
class Booking {
 public:
  Booking() = default;
  Booking(std::shared_ptr<Backlogs> backlogs, int device, double estimate);
  Booking(Booking&&) noexcept = default;
  ~Booking() { End(/*has_run=*/false); }

  void End(bool has_run);
  double due() const { return due_; }

 private:
  std::shared_ptr<Backlogs> backlogs_;
  int device_ = 0;
  double estimate_ = 0;
  double due_ = 0;
  Clock::time_point start_;
};

}  // namespace weir

#endif  // WEIR_RUNTIME_JOBS_BACKLOG_H_
