#include "memory/timelines.h"

#include <algorithm>
#include <utility>

#include "base/status.h"

namespace weir {

absl::Status WaitForAll(Stream& stream, const Events& events) {
  for (const std::shared_ptr<Event>& event : events) WEIR_RETURN_IF_ERROR(stream.Wait(event));
  return absl::OkStatus();
}

int Timelines::AddStream() {
  lines_.emplace_back();
  return static_cast<int>(lines_.size()) - 1;
}

Ticket Timelines::Append(int stream, absl::StatusOr<std::shared_ptr<Event>> event) {
  NoteHealth(event.status());
  Line& line = lines_[stream];
  line.pending.push_back({std::move(event).value_or(nullptr)});
  ++pending_;
  return {stream, line.passed + line.pending.size()};
}

void Timelines::WhenPassed(Ticket ticket, Callback callback) {
  if (Passed(ticket)) return callback();
  Line& line = lines_[ticket.stream];
  line.pending[ticket.sequence - line.passed - 1].callbacks.push_back(std::move(callback));
}

void Timelines::Require(Ticket ticket, int stream, Events& events) const {
  if (ticket.stream == stream || Passed(ticket)) return;
  const Line& line = lines_[ticket.stream];
  const std::shared_ptr<Event>& event = line.pending[ticket.sequence - line.passed - 1].event;
  if (event != nullptr && std::ranges::find(events, event) == events.end()) events.push_back(event);
}

void Timelines::NoteHealth(const absl::Status& health) {
  if (health.ok() || !health_.ok()) return;
  health_ = health;
  if (on_loss_ != nullptr) on_loss_(health_);
}

bool Timelines::Poll() {
  bool progressed = false;
  for (Line& line : lines_) {
    while (!line.pending.empty()) {
      if (const std::shared_ptr<Event>& event = line.pending.front().event; event != nullptr) {
        const absl::StatusOr<bool> passed = event->Passed();
        if (passed.ok() && !*passed) break;
        NoteHealth(passed.status());
      }
      auto callbacks = std::move(line.pending.front().callbacks);
      line.pending.pop_front();
      ++line.passed;
      --pending_;
      progressed = true;
      for (Callback& callback : callbacks) callback();
    }
  }
  return progressed;
}

}  // namespace weir
