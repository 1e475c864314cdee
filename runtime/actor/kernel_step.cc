#include "runtime/actor/kernel_step.h"

#include <algorithm>
#include <utility>

#include "base/status.h"
#include "kernels/dense/move.h"
#include "memory/stream_worker.h"
#include "runtime/actor/scheduler.h"
#include "runtime/executable/running.h"

namespace weir {

KernelStep::KernelStep(JobPtr job, Executable::Launch launch, const StepCost& cost)
    : StreamStep(std::move(job),
                 launch.kernel->traits().blocking ? Runner::kThread : Runner::kStream),
      kernel_(std::move(launch.kernel)),
      scalars_(std::move(launch.scalars)),
      compiled_(std::move(launch.compiled)),
      cost_(cost) {}

bool KernelStep::AddReply(size_t output, const StepInput& cells, size_t pinned_bytes,
                          size_t result) {
  const size_t start = replies_.empty()
                           ? kernel_->traits().verdicts * sizeof(Verdict)
                           : replies_.back().pinned_offset + replies_.back().shape.bytes();
  if (runner != Runner::kStream || cells.shape.is_sparse() || cells.shape.cells() == 0 ||
      start + cells.shape.bytes() > pinned_bytes)
    return false;
  replies_.push_back({result, output, cells.offset, start, cells.shape});
  return true;
}

double KernelStep::EstimateSeconds(const ActorParts& parts) const {
  return parts.cache.Estimate(cost_);
}

// A step that is withdrawn meanwhile does not keep the scheduler alive, but the mailbox stays.
void KernelStep::Arrive(Scheduler& scheduler, StepPtr self) {
  std::optional<Future<void>> compiled = std::exchange(compiled_, std::nullopt);
  if (!compiled.has_value()) return scheduler.Advance(std::move(self));
  std::move(*compiled).OnReady(nullptr, [&scheduler, &mailbox = scheduler.parts().mailbox,
                                         self = std::move(self)](absl::Status built) mutable {
    mailbox.Post([&scheduler, self = std::move(self), built = std::move(built)] {
      if (scheduler.MayRun(self, built)) scheduler.Advance(self);
    });
  });
}

// Garbage is not for users' code, and as indices it would lead a kernel out of its memory.
bool KernelStep::MayFollow(Value& input, const ComputeStreams&) const {
  return !input.progress().is_doubtful || !(kernel_->traits().runs_user_code || HasSparse());
}

bool KernelStep::HasSparse() const {
  const auto is_sparse = [](const StepOperand& operand) { return operand.shape.is_sparse(); };
  return std::ranges::any_of(inputs, is_sparse) || std::ranges::any_of(outputs, is_sparse);
}

void KernelStep::SizeSparseOutputs() {
  std::vector<Shape> shapes(inputs.size());
  std::ranges::transform(inputs, shapes.begin(), &StepInput::shape);
  kernel_->Learn(shapes);
  for (size_t i = 0; i < outputs.size(); ++i) {
    StepOutput& output = outputs[i];
    if (!output.shape.is_sparse()) continue;
    const std::optional<int64_t> entries = counted_.has_value() ? counted_ : kernel_->Entries(i);
    is_counting_ = !entries.has_value();
    if (is_counting_) return;
    output.shape.entries = *entries;
    output.value->SetEntries(*entries);
  }
}

size_t KernelStep::ScratchBytes() const {
  size_t stand_in = 0;
  for (const StepInput& input : inputs) {
    if (input.is_missing) stand_in = std::max(stand_in, input.span_bytes());
  }
  return VerdictBytes() + workspace_bytes_ + BlockBytes(stand_in);
}

absl::StatusOr<LeaseRequest> KernelStep::Needs(const StreamContext& context, size_t budget) {
  absl::StatusOr<LeaseRequest> needs = Step::Needs(context, budget);
  if (HasSparse()) SizeSparseOutputs();
  if (is_counting_) needs->writes.clear();
  WEIR_ASSIGN_OR_RETURN(const size_t required, kernel_->WorkspaceBytes(context));
  workspace_bytes_ = BlockBytes(required);
  needs->scratch_bytes = ScratchBytes();
  const size_t spare = budget - std::min(budget, TotalBytes(*needs));
  workspace_bytes_ += OptionalWorkspace(*kernel_, spare, budget);
  needs->scratch_bytes = ScratchBytes();
  needs->is_open_ended = kernel_->traits().blocking && kernel_->traits().runs_user_code;
  return needs;
}

void KernelStep::Bind(Lease& lease) {
  views_.clear();
  char* const scratch = static_cast<char*>(lease.scratch());
  char* const workspace = scratch + VerdictBytes();
  for (const StepInput& input : inputs)
    views_.push_back(input.is_missing ? View{input.shape, workspace + workspace_bytes_}
                                      : input.view());
  for (const StepOutput& output : outputs) {
    if (!is_counting_) views_.push_back({output.shape, Lease::DataOf(*output.value)});
  }
  const absl::Span<const View> views = views_;
  args_ = {.inputs = views.first(inputs.size()),
           .outputs = views.subspan(inputs.size()),
           .workspace = workspace,
           .workspace_bytes = workspace_bytes_,
           .verdict = VerdictBytes() > 0 ? reinterpret_cast<Verdict*>(scratch) : nullptr,
           .scalars = {scalars_.data()}};
}

void KernelStep::Start(Scheduler& scheduler, const StepPtr& self, Lease lease) {
  Bind(lease);
  if (is_counting_) return CountEntries(scheduler, self, lease);
  const ActorParts& parts = scheduler.parts();
  parts.meter.Add(job->label(), name(),
                  {.steps = 1, .bytes = OperandBytes(), .allocations = lease.allocations()});
  const bool is_timed = parts.cache.NoteLaunch(*this, cost_);
  if (runner == Runner::kThread) return RunOnThread(scheduler, self, std::move(lease), is_timed);
  Launch(scheduler, self, lease, is_timed);
}

void KernelStep::CountEntries(Scheduler& scheduler, const StepPtr& self, Lease& lease) {
  phase = Phase::kLeasing;  // It can still be withdrawn.
  Timelines& timelines = scheduler.parts().timelines;
  absl::Status enqueued = WaitForAll(*slot->stream, lease.Prerequisites(slot->line));
  if (enqueued.ok()) enqueued = Enqueue(*slot->stream, slot->pinned);
  const Ticket ticket = timelines.Append(slot->line, slot->stream->Record());
  lease.MarkUsed(ticket);
  timelines.WhenPassed(ticket, [this, &scheduler, self, outcome = std::move(enqueued)]() mutable {
    outcome.Update(scheduler.parts().timelines.health());
    if (outcome.ok()) outcome = Collect(slot->pinned);
    if (outcome.ok()) counted_ = static_cast<const Verdict*>(slot->pinned)->back();
    has_run_ = false;
    scheduler.runners().Give(*this);
    if (scheduler.MayRun(self, outcome)) scheduler.Advance(self);
  });
}

void KernelStep::RunOnThread(Scheduler& scheduler, const StepPtr& self, Lease lease,
                             bool is_timed) {
  if (kernel_->traits().runs_user_code) gate_ = &scheduler.runners().gate();
  Events after = lease.Prerequisites(kNoStream);
  scheduler.runners().threads().Run(
      /*needs_libraries=*/!kernel_->traits().runs_user_code,
      [this, after = std::move(after)](Stream& stream, void* pinned) {
        const absl::Status ran =
            RunToCompletion(stream, after, [&] { return Enqueue(stream, pinned); });
        return ran.ok() ? Collect(pinned) : ran;
      },
      [this, &scheduler, self, lease = std::move(lease), is_timed](const StepEnd& ended) {
        const double seconds = Seconds(ended.end - ended.start);
        if (is_timed) scheduler.parts().cache.NoteTime(*this, cost_, seconds);
        scheduler.parts().meter.Add(job->label(), name(), {.seconds = seconds});
        scheduler.Finish(self, ended);
      });
}

// What a caller could read although the kernel has not written it: anything that users' code is
// given, and the gaps between a sparse value's arrays.
absl::Status KernelStep::Clear(const StreamContext& context) const {
  if (runs_user_code())
    WEIR_RETURN_IF_ERROR(ZeroBytes(context, args_.workspace, args_.workspace_bytes));
  for (const View& output : args_.outputs) {
    if (runs_user_code() || output.is_sparse())
      WEIR_RETURN_IF_ERROR(ZeroBytes(context, output.data, output.bytes()));
  }
  return absl::OkStatus();
}

absl::Status KernelStep::Enqueue(Stream& stream, void* pinned) {
  absl::InlinedVector<Region, 4> reads;
  absl::InlinedVector<Region, 4> writes = {
      {static_cast<char*>(args_.workspace) - VerdictBytes(), ScratchBytes()}};
  for (size_t i = 0; i < inputs.size(); ++i)
    reads.push_back({args_.inputs[i].data, inputs[i].span_bytes()});
  for (const View& output : args_.outputs) writes.push_back({output.data, output.bytes()});
  WEIR_RETURN_IF_ERROR(stream.Launch(reads, writes, [this](const StreamContext& context) {
    std::optional<BlockingGate::CountWaits> policy;
    if (gate_ != nullptr) policy.emplace(*gate_);
    if (job->must_clear()) run_status_ = Clear(context);
    if (run_status_.ok()) run_status_ = RunKernel(*kernel_, context, args_);
    has_run_.store(true, std::memory_order_release);
  }));
  if (!replies_.empty() && !is_counting_)
    WEIR_RETURN_IF_ERROR(EnqueueReplies(stream, static_cast<char*>(pinned)));
  if (args_.verdict == nullptr) return absl::OkStatus();
  return stream.Copy(pinned, args_.verdict, kernel_->traits().verdicts * sizeof(Verdict));
}

// A GPU writes to pinned memory directly, so one launch serves any number.
absl::Status KernelStep::EnqueueReplies(Stream& stream, char* pinned) {
  std::vector<Region> reads;
  std::vector<Move> moves;
  size_t word = sizeof(int64_t);
  for (const InlineReply& reply : replies_) word = std::min(word, SizeOf(reply.shape.dtype));
  for (const InlineReply& reply : replies_) {
    const auto words = static_cast<int64_t>(reply.shape.bytes() / word);
    reads.push_back(
        {static_cast<char*>(args_.outputs[reply.output].data) + reply.offset, reply.shape.bytes()});
    moves.push_back({pinned + reply.pinned_offset, words, reads.back().data, 1, words});
  }
  if (moves.size() == 1) return stream.Copy(moves[0].to, reads[0].data, reads[0].bytes);
  const InlineReply& last = replies_.back();
  const Region written = {moves[0].to,
                          last.pinned_offset + last.shape.bytes() - replies_[0].pinned_offset};
  return stream.Launch(reads, {written},
                       [this, word, moves = std::move(moves)](const StreamContext& context) {
                         replies_status_ = MoveAll(context, moves, word);
                       });
}

absl::Status KernelStep::Collect(const void* pinned) {
  WEIR_RETURN_IF_ERROR(run_status_);
  for (InlineReply& reply : replies_)
    reply.answer = ReadSlot(reply.shape, static_cast<const char*>(pinned) + reply.pinned_offset);
  if (args_.verdict == nullptr) return absl::OkStatus();
  const auto* verdict = static_cast<const Verdict*>(pinned);
  if (kernel_->traits().verdicts == 1) return kernel_->Judge(*verdict);
  for (StepOutput& output : outputs) output.verdict = Blame(kernel_->Judge(*verdict++));
  return absl::OkStatus();
}

bool KernelStep::is_certain() const {
  return has_run() && run_status_.ok() && args_.verdict == nullptr;
}

void KernelStep::NoteEnd(const ActorParts& parts, std::optional<double> seconds) {
  if (seconds.has_value()) {
    parts.cache.NoteTime(*this, cost_, *seconds);
    kernel_->NoteSeconds(*seconds);
  }
  parts.meter.Add(job->label(), name(),
                  {.seconds = seconds.has_value() ? *seconds : parts.cache.Estimate(cost_)});
}

void KernelStep::Finish(const ActorParts& parts) {
  for (InlineReply& reply : replies_) {
    absl::Status failure = outputs[reply.output].value->progress().status;
    failure.Update(replies_status_);
    job->Answer(reply.result, failure.ok() ? Result<HostMatrix>(std::move(reply.answer)) : failure);
  }
  if (kernel_->traits().runs_user_code) parts.disposal.Execute([task = std::move(kernel_)] {});
}

}  // namespace weir
