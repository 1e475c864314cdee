#include "runtime/executable/routine.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstring>

#include "base/status.h"

#include "device/cuda/cuda_status.h"
#include "kernels/dense/relay.h"
#include "memory/block.h"
#include "runtime/executable/running.h"

namespace weir {
namespace {

// The pinned memory has a word that says that the results have arrived, and then the two boxes as
// they lie in the scratch block.
constexpr size_t kBoxesStart = kBlockAlignment;

uint32_t* ArrivalWord(char* pinned) { return reinterpret_cast<uint32_t*>(pinned); }

}  // namespace

absl::StatusOr<size_t> Routine::ScratchBytes(const StreamContext& context, size_t budget) {
  if (scratch_bytes_ > 0) return scratch_bytes();
  size_t most = 0;
  for (Call& call : calls_) {
    WEIR_ASSIGN_OR_RETURN(const size_t required, call.kernel->WorkspaceBytes(context));
    call.workspace_bytes = BlockBytes(required) + OptionalWorkspace(*call.kernel, budget, budget);
    most = std::max(most, call.workspace_bytes);
  }
  // In few sizes, so that routines share blocks.
  const size_t bytes =
      std::max({values_bytes_ + most, std::min<size_t>(budget / 256, 1 << 20), kBlockAlignment});
  return scratch_bytes_ = RoundUp(bytes, std::max(std::bit_floor(bytes) / 4, kBlockAlignment));
}

void Routine::Stage(absl::Span<const std::shared_ptr<const void>> cells, char* pinned) const {
  std::atomic_ref(*ArrivalWord(pinned)).store(0, std::memory_order_relaxed);
  for (size_t i = 0; i < cells.size(); ++i) {
    std::copy_n(static_cast<const char*>(cells[i].get()), inbox_[i].shape.bytes(),
                pinned + kBoxesStart + inbox_[i].offset);
  }
}

bool Routine::HasArrived(char* pinned) {
  return std::atomic_ref(*ArrivalWord(pinned)).load(std::memory_order_acquire) != 0;
}

absl::Status Routine::Run(const StreamContext& context, const Places& places) const {
  char* const boxes = places.pinned + kBoxesStart;
  if (context.stream == nullptr) {
    std::memcpy(places.scratch, boxes, inbox_bytes_);
  } else if (inbox_bytes_ > 0) {
    WEIR_RETURN_IF_ERROR(
        ToStatus(CudaRelayIn(context.stream, places.scratch, boxes, inbox_bytes_), "uploading"));
  }
  for (const Call& call : calls_) {
    WEIR_RETURN_IF_ERROR(Annotate(RunCall(call, context, places), call.kernel->traits().name));
  }
  if (context.stream == nullptr) {
    std::memcpy(boxes + inbox_bytes_, places.scratch + inbox_bytes_, outbox_bytes_);
    return absl::OkStatus();
  }
  return ToStatus(CudaRelayOut(context.stream, boxes + inbox_bytes_, places.scratch + inbox_bytes_,
                               outbox_bytes_, ArrivalWord(places.pinned)),
                  "downloading");
}

absl::Status Routine::RunCall(const Call& call, const StreamContext& context,
                              const Places& places) const {
  absl::InlinedVector<View, 8> views;
  for (const Port& port : call.ports) {
    char* const base =
        port.base == Port::kScratch ? places.scratch : static_cast<char*>(places.leased[port.base]);
    views.push_back({port.shape, base + port.offset});
  }
  const absl::Span<const View> all = views;
  return RunKernel(*call.kernel, context,
                   {.inputs = all.first(call.input_count),
                    .outputs = all.subspan(call.input_count),
                    .workspace = places.scratch + values_bytes_,
                    .workspace_bytes = call.workspace_bytes,
                    .verdict = call.kernel->traits().verdicts > 0
                                   ? reinterpret_cast<Verdict*>(places.scratch + call.verdict)
                                   : nullptr});
}

Result<HostMatrix> Routine::Answer(size_t result, const char* pinned) const {
  const char* const boxes = pinned + kBoxesStart;
  for (const auto& [index, results] : checks_) {
    if ((results >> result & 1) == 0) continue;
    const Call& call = calls_[index];
    WEIR_RETURN_IF_ERROR(
        Annotate(call.kernel->Judge(*reinterpret_cast<const Verdict*>(boxes + call.verdict)),
                 call.kernel->traits().name));
  }
  return ReadSlot(results_[result].shape, boxes + results_[result].offset);
}

}  // namespace weir
