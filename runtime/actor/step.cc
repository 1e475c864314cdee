#include "runtime/actor/step.h"

#include <algorithm>
#include <cstring>

#include "base/shape.h"
#include "base/status.h"
#include "base/trace.h"
#include "kernels/dense/move.h"
#include "runtime/executable/running.h"

namespace weir {
namespace {

size_t VerdictBytes(const Step& step) {
  return step.kernel != nullptr ? BlockBytes(step.kernel->traits().verdicts * sizeof(Verdict)) : 0;
}

size_t StandInBytes(const Step& step) {
  size_t bytes = 0;
  for (const StepInput& input : step.inputs) {
    if (input.is_missing) bytes = std::max(bytes, input.shape.bytes());
  }
  return BlockBytes(bytes);
}

size_t ScratchBytes(const Step& step) {
  return VerdictBytes(step) + step.workspace_bytes + StandInBytes(step);
}

void SizeSparse(Step& step) {
  std::vector<Shape> inputs;
  for (StepInput& input : step.inputs) {
    if (input.shape.is_sparse()) input.shape = input.value->shape();
    inputs.push_back(input.shape);
  }
  if (step.kernel == nullptr) return;
  step.kernel->Learn(inputs);
  for (size_t i = 0; i < step.outputs.size(); ++i) {
    StepOutput& output = step.outputs[i];
    if (!output.shape.is_sparse()) continue;
    const std::optional<int64_t> entries =
        step.measured.has_value() ? step.measured : step.kernel->Entries(i);
    step.is_measuring = !entries.has_value();
    if (step.is_measuring) return;
    output.shape.entries = *entries;
    output.value->SetEntries(*entries);
  }
}

void ApplyTerms(Step& step, LeaseRequest& request) {
  step.terms->loaded.clear();
  for (const StepInput& input : step.inputs)
    step.terms->loaded.push_back(!input.value->on_device());
  for (const auto& [input, output] : step.terms->overwrites) {
    request.handovers.emplace_back(step.inputs[input].value, step.outputs[output].value);
    request.writes.erase(std::ranges::find(request.writes, request.handovers.back().second));
  }
}

// A GPU writes to pinned memory directly, so one launch serves any number.
absl::Status EnqueueRiders(Step& step, Stream& stream, char* slot) {
  std::vector<Region> reads;
  std::vector<Move> moves;
  size_t word = sizeof(int64_t);
  for (const Rider& rider : step.riders) word = std::min(word, SizeOf(rider.shape.dtype));
  for (const Rider& rider : step.riders) {
    const auto words = static_cast<int64_t>(rider.shape.bytes() / word);
    reads.push_back({static_cast<char*>(step.args.outputs[rider.output].data) + rider.offset,
                     rider.shape.bytes()});
    moves.push_back({slot + rider.slot_offset, words, reads.back().data, 1, words});
  }
  if (moves.size() == 1) return stream.Copy(moves[0].to, reads[0].data, reads[0].bytes);
  const Rider& last = step.riders.back();
  const Region written = {moves[0].to,
                          last.slot_offset + last.shape.bytes() - step.riders[0].slot_offset};
  return stream.Launch(reads, {written},
                       [&step, word, moves = std::move(moves)](const StreamContext& context) {
                         step.riders_status = MoveAll(context, moves, word);
                       });
}

}  // namespace

bool HasSparse(const Step& step) {
  const auto is_sparse = [](const Port& port) { return port.shape.is_sparse(); };
  return std::ranges::any_of(step.inputs, is_sparse) ||
         std::ranges::any_of(step.outputs, is_sparse);
}

bool AddRider(Step& step, size_t output, const StepInput& cells, size_t slot_bytes, size_t result) {
  const size_t start = step.riders.empty()
                           ? step.kernel->traits().verdicts * sizeof(Verdict)
                           : step.riders.back().slot_offset + step.riders.back().shape.bytes();
  if (step.kernel->traits().blocking || cells.shape.is_sparse() || cells.shape.cells() == 0 ||
      start + cells.shape.bytes() > slot_bytes)
    return false;
  step.riders.push_back({result, output, cells.offset, start, cells.shape});
  return true;
}

absl::Status InputFailure(const Step& step, const Reads& reads) {
  for (size_t i = reads.begin; i < std::min(reads.end, step.inputs.size()); ++i) {
    const Value& input = *step.inputs[i].value;
    if (input.has_failed() && reads.Has(i)) return input.failure();
  }
  return absl::OkStatus();
}

absl::StatusOr<LeaseRequest> RequestFor(Step& step, const StreamContext& context, size_t budget) {
  if (HasSparse(step)) SizeSparse(step);
  LeaseRequest request = {.request = step.request};
  for (StepInput& input : step.inputs) {
    input.is_missing = input.value->has_failed();
    if (!input.is_missing) request.reads.push_back(input.value);
  }
  std::ranges::sort(request.reads);
  request.reads.erase(std::ranges::unique(request.reads).begin(), request.reads.end());
  for (const StepOutput& output : step.outputs) {
    if (!step.is_measuring) request.writes.push_back(output.value);
  }
  if (step.routine.has_value()) {
    WEIR_ASSIGN_OR_RETURN(step.workspace_bytes,
                          step.routine->routine->ScratchBytes(context, budget));
    request.scratch_bytes = step.workspace_bytes;
  }
  if (step.terms != nullptr) ApplyTerms(step, request);
  if (step.kernel == nullptr) return request;

  WEIR_ASSIGN_OR_RETURN(const size_t required, step.kernel->WorkspaceBytes(context));
  step.workspace_bytes = BlockBytes(required);
  request.scratch_bytes = ScratchBytes(step);

  const size_t spare = budget - std::min(budget, TotalBytes(request));
  step.workspace_bytes += OptionalWorkspace(*step.kernel, spare, budget);
  request.scratch_bytes = ScratchBytes(step);
  request.is_open_ended = step.kernel->traits().blocking && step.kernel->traits().runs_user_code;
  return request;
}

void Bind(Step& step, Lease& lease) {
  step.views.clear();
  char* const scratch = static_cast<char*>(lease.scratch());
  char* const workspace = scratch + VerdictBytes(step);
  for (const StepInput& input : step.inputs) {
    step.views.push_back(
        {input.shape, input.is_missing
                          ? workspace + step.workspace_bytes
                          : static_cast<char*>(Lease::DataOf(*input.value)) + input.offset});
  }
  lease.HandOver();
  if (step.terms != nullptr) step.terms->has_overwritten = true;
  for (const StepOutput& output : step.outputs) {
    if (!step.is_measuring) step.views.push_back({output.shape, Lease::DataOf(*output.value)});
  }
  const absl::Span<const View> views = step.views;
  step.args = {.inputs = views.first(step.inputs.size()),
               .outputs = views.subspan(step.inputs.size()),
               .workspace = workspace,
               .workspace_bytes = step.workspace_bytes,
               .verdict = VerdictBytes(step) > 0 ? reinterpret_cast<Verdict*>(scratch) : nullptr,
               .scalars = {step.scalars.data()}};
}

absl::Status Enqueue(Step& step, Stream& stream, void* slot) {
  if (step.kernel == nullptr) {
    const View& answer = step.views[0];
    if (!step.reply.has_value() || answer.bytes() == 0) return absl::OkStatus();
    const TraceRange range("Download");
    return stream.Copy(slot, answer.data, answer.bytes());
  }
  absl::InlinedVector<Region, 4> reads;
  absl::InlinedVector<Region, 4> writes = {
      {static_cast<char*>(step.args.workspace) - VerdictBytes(step), ScratchBytes(step)}};
  for (const View& input : step.args.inputs) reads.push_back({input.data, input.bytes()});
  for (const View& output : step.args.outputs) writes.push_back({output.data, output.bytes()});
  WEIR_RETURN_IF_ERROR(stream.Launch(reads, writes, [&step](const StreamContext& context) {
    step.run_status = RunKernel(*step.kernel, context, step.args);
    step.has_run.store(true, std::memory_order_release);
  }));
  if (!step.riders.empty())
    WEIR_RETURN_IF_ERROR(EnqueueRiders(step, stream, static_cast<char*>(slot)));
  if (step.args.verdict == nullptr) return absl::OkStatus();
  return stream.Copy(slot, step.args.verdict, step.kernel->traits().verdicts * sizeof(Verdict));
}

absl::Status Outcome(Step& step, const void* slot) {
  WEIR_RETURN_IF_ERROR(step.run_status);
  if (step.args.verdict == nullptr) return absl::OkStatus();
  const auto* verdict = static_cast<const Verdict*>(slot);
  if (step.kernel->traits().verdicts == 1) return step.kernel->Judge(*verdict);
  for (StepOutput& output : step.outputs)
    output.verdict = Blame(step, step.kernel->Judge(*verdict++));
  return absl::OkStatus();
}

const std::string& NameOf(const Step& step) {
  static const auto* const copies = new std::array<std::string, 3>{"Upload", "Download", "Fetch"};
  if (step.kernel != nullptr) return step.kernel->traits().name;
  return step.routine.has_value() ? step.routine->routine->name()
                                  : (*copies)[step.is_fetch            ? 2
                                              : step.reply.has_value() ? 1
                                                                       : 0];
}

// A routine names the kernel that failed by itself, and a fetch passes on what it is told.
absl::Status Blame(const Step& step, const absl::Status& status) {
  const bool is_named = step.routine.has_value() || (step.is_fetch && step.inputs.empty());
  return is_named ? status : Annotate(status, NameOf(step));
}

}  // namespace weir
