#include "kernels/dense/sort.h"

#include <algorithm>
#include <limits>

#include "base/dtype.h"
#include "base/shape.h"
#include "base/status.h"
#include "device/cuda/cuda_status.h"
#include "kernels/dense/axis.h"
#include "kernels/dense/select_cuda.h"
#include "kernels/dense/sort_cpu.h"
#include "kernels/dense/sort_cuda.h"
#include "kernels/words.h"
#include "kernels/workspace.h"

namespace weir {
namespace {

// A GPU sorts a line of this many cells as fast as it chooses from it.
constexpr int64_t kLongestUnselectedLine = 128;

template <typename Bits>
Ranking<Bits> RankingOf(DType dtype, bool is_descending) {
  Ranking<Bits> ranking = {.flip = is_descending ? std::numeric_limits<Bits>::max() : Bits{0}};
  WithCellType(dtype, [&]<typename T>(T) {
    if constexpr (sizeof(T) == sizeof(Bits) && std::numeric_limits<T>::is_signed) {
      ranking.sign = Bits{1} << (8 * sizeof(T) - 1);
      ranking.infinity = BitCast<Bits>(std::numeric_limits<T>::infinity());
    }
  });
  return ranking;
}

Recording RecordingOfSort(int64_t entrants) {
  return entrants <= kLongestMergedLine ? Recording::kPlain : Recording::kCaptured;
}

absl::StatusOr<size_t> GpuSortBytes(const Lines& entrants) {
  size_t bytes = 0;
  WEIR_RETURN_IF_ERROR(ToStatus(CudaSortBytes(entrants, bytes), "sizing a sort"));
  return bytes;
}

size_t ChosenBytes(const Largest& largest) {
  return RoundUp(largest.lines.count * largest.kept * sizeof(uint32_t), kBlockAlignment);
}

// With no outputs, it only chooses.
template <typename Bits>
SortJob<Bits> JobOf(const Lines& lines, int64_t kept, DType dtype, bool is_descending,
                    const KernelArgs& args) {
  return {.input = {lines, static_cast<const Bits*>(args.inputs[0].data),
                    RankingOf<Bits>(dtype, is_descending)},
          .kept = kept,
          .values = args.outputs.empty() ? nullptr : static_cast<Bits*>(args.outputs[0].data),
          .positions = args.outputs.size() > 1 ? args.outputs[1].as<int64_t>() : nullptr};
}

// Sort is TopK that keeps every cell and no position.
class Sorter final : public Kernel {
 public:
  Sorter(const KernelSpec& spec, const Lines& lines, int64_t kept)
      : Kernel({.name = std::string(spec.name),
                .recording = RecordingOfSort(Selects(lines, kept) ? kept : lines.length)}),
        lines_(lines),
        kept_(kept),
        dtype_(spec.inputs[0].dtype),
        is_descending_(spec.attrs<SortAttrs>().is_descending) {}

  absl::StatusOr<size_t> WorkspaceBytes(const StreamContext& context) const override {
    if (keeps_nothing()) return 0;
    if (context.stream == nullptr)
      return lines_.count * RankedCells(lines_.length, kept_) * kCpuSortBytesPerCell;
    return Selects(lines_, kept_) ? largest().WorkspaceBytes() : GpuSortBytes(lines_);
  }

  absl::Status Run(const StreamContext& context, const KernelArgs& args) const override {
    if (keeps_nothing()) return absl::OkStatus();
    if (context.stream != nullptr && Selects(lines_, kept_)) return largest().Find(context, args);
    return WithWord<8>(SizeOf(dtype_), [&]<typename Bits>(Bits) {
      const SortJob<Bits> job = JobOf<Bits>(lines_, kept_, dtype_, is_descending_, args);
      if (context.stream != nullptr) {
        return ToStatus(CudaSort(context.stream, job, args.workspace, args.workspace_bytes),
                        "sorting");
      }
      SortOnCpu(job, RankedCells(lines_.length, kept_), args.workspace);
      return absl::OkStatus();
    });
  }

 private:
  // On a GPU, before it sorts.
  static bool Selects(const Lines& lines, int64_t kept) {
    return lines.length > kLongestUnselectedLine && kept <= lines.length / 2;
  }

  bool keeps_nothing() const { return lines_.count == 0 || kept_ == 0; }
  Largest largest() const { return {lines_, kept_, dtype_}; }

  const Lines lines_;
  const int64_t kept_;
  const DType dtype_;
  const bool is_descending_;
};

}  // namespace

int64_t RankedCells(int64_t length, int64_t kept) {
  return std::min(length, 2 * kept + kLongestUnselectedLine);
}

size_t SortWorkspaceBytes(Axis axis, const Shape& input, const Shape& output) {
  const Largest largest = {LinesAlong(axis, input), LinesAlong(axis, output).length, input.dtype};
  return largest.lines.count == 0 || largest.kept == 0 ? 0 : largest.MostWorkspaceBytes();
}

Recording Largest::recording() const { return RecordingOfSort(kept); }

size_t Largest::MostWorkspaceBytes() const {
  constexpr size_t kBytesPerRankedCell = 32;  // Two copies of its key and its place, and CUB's.
  return kBytesPerRankedCell * lines.count * RankedCells(lines.length, kept) +
         CudaSelectBytes(lines, kept, SizeOf(dtype));
}

size_t Largest::ChoosingBytes() const {
  return ChosenBytes(*this) + CudaSelectBytes(lines, kept, SizeOf(dtype));
}

absl::StatusOr<size_t> Largest::WorkspaceBytes() const {
  WEIR_ASSIGN_OR_RETURN(const size_t sorting, GpuSortBytes({lines.count, kept}));
  return std::max(ChoosingBytes(), ChosenBytes(*this) + sorting);
}

absl::Status Largest::Find(const StreamContext& context, const KernelArgs& args, UsedLength usage,
                           const Origins& origins) const {
  return WithWord<8>(SizeOf(dtype), [&]<typename Bits>(Bits) {
    WorkspaceCursor cursor(args.workspace);
    SortJob<Bits> job = JobOf<Bits>(lines, kept, dtype, /*is_descending=*/true, args);
    job.chosen = cursor.Take<uint32_t>(lines.count * kept);
    job.origins = origins;
    return ToStatus(CudaSelect(context.stream, job, usage, cursor.Take<char>(0),
                               args.workspace_bytes - cursor.used()),
                    "selecting");
  });
}

std::unique_ptr<Kernel> MakeSort(const KernelSpec& spec) {
  const Axis axis = spec.attrs<SortAttrs>().axis;
  return std::make_unique<Sorter>(spec, LinesAlong(axis, spec.inputs[0]),
                                  LinesAlong(axis, spec.outputs[0]).length);
}

}  // namespace weir
