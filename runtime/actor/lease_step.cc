#include "runtime/actor/lease_step.h"

#include <algorithm>
#include <utility>
#include "base/fork.h"
#include "base/status.h"
#include "kernels/dense/move.h"
#include "kernels/sparse/structure.h"
#include "memory/stream_worker.h"
#include "runtime/actor/scheduler.h"

namespace weir {

absl::StatusOr<std::shared_ptr<LeaseLink>> LeaseLink::Create(std::shared_ptr<Device> device,
                                                             std::optional<CUstream_st*> own) {
  std::shared_ptr<LeaseLink> link(new LeaseLink);
  if (!own.has_value()) {
    WEIR_ASSIGN_OR_RETURN(link->lent_, device->LendStream());
  }
  link->stream_ = own.value_or(link->lent_.get());
  link->device_ = std::move(device);
  return link;
}

LeaseLink::~LeaseLink() {
  if (memory_.empty() || last_use_ == nullptr) return;
  PollUntil([this] { return last_use_->Passed().value_or(true); });
}

void LeaseLink::End(absl::Status outcome) {
  if (report_end_ == nullptr || WasInherited(Unforkable::kRuntime)) return;
  const absl::StatusOr<ForeignEventPtr> recorded = device_->RecordOn(stream_);
  outcome.Update(recorded.status());
  last_use_ = recorded.value_or(nullptr);
  std::exchange(report_end_, nullptr)(std::move(outcome), last_use_);
}

LeaseStep::LeaseStep(JobPtr job, Terms terms, std::shared_ptr<LeaseLink> link, Granted granted,
                     Ended ended)
    : Step(std::move(job), Runner::kStream),
      terms_(std::move(terms)),
      link_(std::move(link)),
      granted_(std::move(granted)),
      ended_(std::move(ended)) {}

void LeaseStep::AddRead(StepInput cells) {
  inputs.push_back(std::move(cells));
  ++read_count_;
}

void LeaseStep::AddWrite(const Claim& version, std::optional<StepInput> old, bool is_in_place) {
  // It runs only once its inputs can no longer fail.
  outputs.emplace_back(version, version->provenance().shape).reads = {.end = 0};
  writes_.push_back({old.has_value() ? std::optional(inputs.size()) : std::nullopt, is_in_place});
  if (old.has_value()) inputs.push_back(*std::move(old));
}

bool LeaseStep::MayFollow(Value& input, const ComputeStreams&) const {
  return !input.progress().is_doubtful;
}

bool LeaseStep::NeedsRunner(const ComputeStreams&) const {
  return (must_clear_ && terms_.scratch_bytes > 0) ||
         std::ranges::any_of(writes_, [this](const Write& write) {
           return write.old.has_value() ? !write.is_in_place : must_clear_;
         });
}

absl::StatusOr<LeaseRequest> LeaseStep::Needs(const StreamContext& context, size_t budget) {
  WEIR_RETURN_IF_ERROR(InputFailure());
  absl::StatusOr<LeaseRequest> needs = Step::Needs(context, budget);
  needs->writes.clear();
  for (size_t i = 0; i < writes_.size(); ++i) {
    StepOutput& output = outputs[i];
    const std::optional<size_t> old = writes_[i].old;
    if (output.shape.is_sparse()) {
      if (old.has_value()) output.shape = inputs[*old].shape;
      output.value->SetEntries(output.shape.entries);
      verdict_bytes_ = BlockBytes(sizeof(Verdict));
    }
    if (writes_[i].is_in_place) {
      needs->handovers.emplace_back(inputs[*old].value, output.value);
    } else {
      needs->writes.push_back(output.value);
    }
  }
  was_loaded_.clear();
  for (const StepInput& input : inputs) was_loaded_.push_back(!input.value->on_device());
  must_clear_ = job->must_clear();
  needs->scratch_bytes = verdict_bytes_ + terms_.scratch_bytes;
  needs->is_open_ended = true;
  return needs;
}

void LeaseStep::Bind() {
  for (size_t i = 0; i < read_count_; ++i)
    grant_.reads.push_back({inputs[i].view(), was_loaded_[i], was_loaded_[i]});
  lease_->HandOver();
  for (size_t i = 0; i < writes_.size(); ++i) {
    const auto [old, is_in_place] = writes_[i];
    const View version = {outputs[i].shape, Lease::DataOf(*outputs[i].value)};
    const bool is_copy = old.has_value() && !is_in_place;
    const bool was_loaded = old.has_value() && was_loaded_[*old];
    versions_.push_back(version);
    grant_.modifies.push_back({version, is_copy || was_loaded, !is_in_place || was_loaded});
  }
  grant_.scratch = static_cast<char*>(lease_->scratch()) + verdict_bytes_;
}

absl::Status LeaseStep::Prepare(Stream& stream) {
  WEIR_RETURN_IF_ERROR(WaitForAll(stream, lease_->Prerequisites(slot->line)));
  std::vector<Region> unwritten;
  if (terms_.scratch_bytes > 0) unwritten.push_back({grant_.scratch, terms_.scratch_bytes});
  for (size_t i = 0; i < writes_.size(); ++i) {
    const View& version = versions_[i];
    if (writes_[i].is_in_place || version.bytes() == 0) continue;
    if (const std::optional<size_t> old = writes_[i].old) {
      WEIR_RETURN_IF_ERROR(stream.Copy(version.data, inputs[*old].view().data, version.bytes()));
    } else {
      unwritten.push_back({version.data, version.bytes()});
    }
  }
  if (!must_clear_ || unwritten.empty()) return absl::OkStatus();
  return stream.Launch({}, unwritten, [this, unwritten](const StreamContext& context) {
    for (const Region& region : unwritten)
      cleared_.Update(ZeroBytes(context, const_cast<void*>(region.data), region.bytes));
  });
}

void LeaseStep::Start(Scheduler& scheduler, const StepPtr& self, Lease lease) {
  const ActorParts& parts = scheduler.parts();
  start_ = Clock::now();
  lease_ = std::move(lease);
  Bind();
  parts.meter.Add(job->label(), name(),
                  {.steps = 1, .bytes = OperandBytes(), .allocations = lease_->allocations()});
  if (slot.has_value()) {
    const absl::Status enqueued = Prepare(*slot->stream);
    prepared_ = parts.timelines.Append(slot->line, slot->stream->Record());
    lease_->MarkUsed(prepared_);
    parts.timelines.WhenPassed(prepared_, [&scheduler, self] { scheduler.runners().Give(*self); });
    if (!enqueued.ok()) return Conclude(scheduler, self, enqueued);
  }
  WhenPrepared(scheduler, self);
}

void LeaseStep::WhenPrepared(Scheduler& scheduler, const StepPtr& self) {
  const bool can_order = scheduler.runners().streams().any_context().kind == DeviceKind::kCuda &&
                         !IsPerThreadStream(link_->stream());
  if (can_order && !terms_.awaits_operands) {
    for (const std::shared_ptr<Event>& event : lease_->Prerequisites(kNoStream)) {
      if (absl::Status ordered = event->Precede(link_->stream()); !ordered.ok())
        return Conclude(scheduler, self, std::move(ordered));
    }
    return GrantLease(scheduler, self);
  }
  Timelines& timelines = scheduler.parts().timelines;
  for (Ticket use : lease_->EarlierUses()) {
    if (!timelines.Passed(use))
      return timelines.WhenPassed(use, [this, &scheduler, self] { WhenPrepared(scheduler, self); });
  }
  GrantLease(scheduler, self);
}

void LeaseStep::GrantLease(Scheduler& scheduler, const StepPtr& self) {
  const ActorParts& parts = scheduler.parts();
  absl::Status obstacle = scheduler.aborted();
  obstacle.Update(parts.timelines.health());
  obstacle.Update(cleared_);
  if (!obstacle.ok()) return Conclude(scheduler, self, std::move(obstacle));
  const auto step = std::static_pointer_cast<LeaseStep>(self);
  scheduler.leases().Add(step);
  link_->report_end_ = [&scheduler, mailbox = parts.mailbox.shared_from_this(),
                        weak = std::weak_ptr(step)](absl::Status outcome,
                                                    ForeignEventPtr last_use) {
    mailbox->Post([&scheduler, weak, outcome = std::move(outcome), last_use = std::move(last_use)] {
      const std::shared_ptr<LeaseStep> ended = weak.lock();
      if (ended != nullptr && scheduler.leases().Remove(ended))
        ended->HearEnd(scheduler, ended, outcome, last_use);
    });
  };
  job->Answer(0, HostMatrix());
  std::exchange(granted_, nullptr)(std::move(grant_));
}

void LeaseStep::HearEnd(Scheduler& scheduler, const StepPtr& self, absl::Status outcome,
                        ForeignEventPtr last_use) {
  lease_->NoteEnding();
  auto go_on = [this, &scheduler, self,
                outcome = std::move(outcome)](const absl::Status& waited) mutable {
    outcome.Update(waited);
    if (outcome.ok() && verdict_bytes_ > 0) return CheckSparseOutputs(scheduler, self);
    Conclude(scheduler, self, outcome);
  };
  if (last_use == nullptr) return go_on(absl::OkStatus());
  scheduler.AwaitCaller({.event = std::move(last_use), .then = std::move(go_on)});
}

void LeaseStep::CheckSparseOutputs(Scheduler& scheduler, const StepPtr& self) {
  auto* const verdict = static_cast<Verdict*>(lease_->scratch());
  const auto check = [this, verdict](Stream& stream, void* pinned) {
    std::vector<Region> reads;
    reads.reserve(versions_.size());
    for (const View& version : versions_) reads.push_back({version.data, version.bytes()});
    absl::Status checked;
    WEIR_RETURN_IF_ERROR(RunToCompletion(stream, {}, [&] {
      WEIR_RETURN_IF_ERROR(
          stream.Launch(reads, {{verdict, sizeof(Verdict)}}, [&](const StreamContext& context) {
            checked = CheckSparse(context, versions_, verdict);
          }));
      return stream.Copy(pinned, verdict, sizeof(Verdict));
    }));
    return checked.ok() ? JudgeSparse(*static_cast<const Verdict*>(pinned)) : checked;
  };
  scheduler.runners().threads().Run(/*needs_libraries=*/false, check,
                                    [this, &scheduler, self](const StepEnd& end) {
                                      scheduler.parts().timelines.NoteHealth(end.health);
                                      Conclude(scheduler, self, end.outcome);
                                    });
}

void LeaseStep::Conclude(Scheduler& scheduler, const StepPtr& self, absl::Status outcome) {
  outcome_ = Blame(outcome);
  for (size_t i = 0; i < writes_.size(); ++i) {
    if (!writes_[i].is_in_place || link_->is_touched_) outputs[i].verdict = outcome_;
  }
  scheduler.parts().timelines.WhenPassed(prepared_, [this, &scheduler, self] {
    if (!is_cut_off_) lease_.reset();
    scheduler.Finish(self, {{}, {}, "leases", start_, Clock::now()});
  });
}

void LeaseStep::Finish(const ActorParts&) {
  absl::Status outcome = Failure();
  outcome.Update(outcome_);
  job->Answer(0, HostMatrix());
  granted_ = nullptr;
  std::exchange(ended_, nullptr)(std::move(outcome), /*has_taken_over=*/!versions_.empty());
}

void LeaseStep::Surrender() {
  link_->memory_ = lease_->Surrender();
  lease_.reset();
}

void LiveLeases::Add(std::shared_ptr<LeaseStep> step) {
  readers_ += step->outputs.empty() ? 1 : 0;
  live_.insert(std::move(step));
}

bool LiveLeases::Remove(const std::shared_ptr<LeaseStep>& step) {
  if (live_.erase(step) == 0) return false;
  readers_ -= step->outputs.empty() ? 1 : 0;
  return true;
}

void LiveLeases::CutOff(Scheduler& scheduler, const absl::Status& reason) {
  readers_ = 0;
  for (const std::shared_ptr<LeaseStep>& step : std::exchange(live_, {})) {
    step->is_cut_off_ = true;
    cut_off_.push_back(step);
    step->Conclude(scheduler, step, step->outputs.empty() ? absl::OkStatus() : reason);
  }
}

void LiveLeases::Surrender() {
  for (const std::shared_ptr<LeaseStep>& step : std::exchange(cut_off_, {})) step->Surrender();
}

}  // namespace weir
