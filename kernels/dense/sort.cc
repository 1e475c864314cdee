#include "kernels/dense/sort.h"

#include <algorithm>
#include <limits>

#include "async/parallel.h"
#include "base/dtype.h"
#include "base/shape.h"
#include "base/status.h"
#include "device/cuda/cuda_status.h"
#include "kernels/dense/axis.h"
#include "kernels/dense/select_cuda.h"
#include "kernels/dense/sort_cuda.h"
#include "kernels/words.h"
#include "kernels/workspace.h"

namespace weir {
namespace {

// A GPU sorts a line of this many cells as fast as it chooses from it.
constexpr int64_t kLongestUnselectedLine = 128;

// No two are equal, so any sort of them is stable.
struct Entry {
  uint64_t key;
  int64_t position;

  friend bool operator<(const Entry& a, const Entry& b) {
    return a.key != b.key ? a.key < b.key : a.position < b.position;
  }
};

// Entries gather until their room is full, and then all but the best are dropped.
template <typename Bits>
void SortOnCpu(const SortJob<Bits>& job, Entry* entries) {
  constexpr int64_t kGrainCells = 1 << 12;
  const Lines& lines = job.input.lines;
  const int64_t room = RankedCells(lines.length, job.kept);
  ParallelFor(lines.count, CeilDiv(kGrainCells, lines.length), [&](int64_t begin, int64_t end) {
    Entry* const ranked = entries + begin * room;
    for (int64_t line = begin; line < end; ++line) {
      int64_t size = 0;
      uint64_t bar = std::numeric_limits<uint64_t>::max();
      for (int64_t i = 0; i < lines.length; ++i) {
        const uint64_t key = job.input.KeyAt(line, i);
        if (key > bar) continue;
        if (size == room) {
          size = job.kept;
          std::nth_element(ranked, ranked + size - 1, ranked + room);
          bar = ranked[size - 1].key;
        }
        ranked[size++] = {key, i};
      }
      std::nth_element(ranked, ranked + job.kept, ranked + size);
      std::sort(ranked, ranked + job.kept);
      for (int64_t rank = 0; rank < job.kept; ++rank) job.Emit(line, rank, ranked[rank].position);
    }
  });
}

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

// Sort is TopK that keeps every cell and no position.
class Sorter final : public Kernel {
 public:
  Sorter(const KernelSpec& spec, const Lines& lines, int64_t kept)
      : Kernel({.name = std::string(spec.name),
                .recording = SortedOnGpu(lines, kept).length <= kLongestShortLine
                                 ? Recording::kPlain
                                 : Recording::kCaptured}),
        lines_(lines),
        kept_(kept),
        dtype_(spec.inputs[0].dtype),
        is_descending_(spec.attrs<SortAttrs>().is_descending) {}

  absl::StatusOr<size_t> WorkspaceBytes(const StreamContext& context) const override {
    if (keeps_nothing()) return 0;
    if (context.stream == nullptr)
      return lines_.count * RankedCells(lines_.length, kept_) * sizeof(Entry);
    size_t bytes = 0;
    WEIR_RETURN_IF_ERROR(
        ToStatus(CudaSortBytes(SortedOnGpu(lines_, kept_), bytes), "sizing a sort"));
    if (!selects()) return bytes;
    WorkspaceCursor cursor;
    cursor.Take<uint32_t>(lines_.count * kept_);
    return cursor.used() + std::max(bytes, CudaSelectBytes(lines_, kept_, SizeOf(dtype_)));
  }

  absl::Status Run(const StreamContext& context, const KernelArgs& args) const override {
    if (keeps_nothing()) return absl::OkStatus();
    return WithWord<8>(SizeOf(dtype_), [&]<typename Bits>(Bits) {
      const SortJob<Bits> job = {
          .input = {lines_, static_cast<const Bits*>(args.inputs[0].data),
                    RankingOf<Bits>(dtype_, is_descending_)},
          .kept = kept_,
          .values = static_cast<Bits*>(args.outputs[0].data),
          .positions = args.outputs.size() > 1 ? args.outputs[1].as<int64_t>() : nullptr};
      if (context.stream != nullptr) return RunOnGpu(context.stream, job, args);
      SortOnCpu(job, static_cast<Entry*>(args.workspace));
      return absl::OkStatus();
    });
  }

 private:
  static Lines SortedOnGpu(Lines lines, int64_t kept) {
    if (lines.length > kLongestUnselectedLine && kept <= lines.length / 2) lines.length = kept;
    return lines;
  }

  bool keeps_nothing() const { return lines_.count == 0 || kept_ == 0; }
  bool selects() const { return SortedOnGpu(lines_, kept_).length < lines_.length; }

  template <typename Bits>
  absl::Status RunOnGpu(cudaStream_t stream, SortJob<Bits> job, const KernelArgs& args) const {
    WorkspaceCursor cursor(args.workspace);
    auto* const chosen = cursor.Take<uint32_t>(selects() ? lines_.count * kept_ : 0);
    void* const rest = cursor.Take<char>(0);
    if (selects()) {
      WEIR_RETURN_IF_ERROR(
          ToStatus(CudaSelect(stream, job.input, kept_, chosen, rest), "selecting"));
      job.chosen = chosen;
    }
    return ToStatus(CudaSort(stream, job, rest, args.workspace_bytes - cursor.used()), "sorting");
  }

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
  constexpr size_t kBytesPerRankedCell = 32;  // Two copies of its key and its place, and CUB's.
  const Lines lines = LinesAlong(axis, input);
  const int64_t kept = LinesAlong(axis, output).length;
  if (lines.count == 0 || kept == 0) return 0;
  return kBytesPerRankedCell * lines.count * RankedCells(lines.length, kept) +
         CudaSelectBytes(lines, kept, SizeOf(input.dtype));
}

absl::Status ChooseLargest(const StreamContext& context, const View& cells, const Lines& lines,
                           int64_t kept, uint32_t* chosen, void* workspace) {
  return WithWord<8>(SizeOf(cells.dtype), [&]<typename Bits>(Bits) {
    const RankedLines<Bits> input = {lines, static_cast<const Bits*>(cells.data),
                                     RankingOf<Bits>(cells.dtype, /*is_descending=*/true)};
    return ToStatus(CudaSelect(context.stream, input, kept, chosen, workspace), "selecting");
  });
}

std::unique_ptr<Kernel> MakeSort(const KernelSpec& spec) {
  const Axis axis = spec.attrs<SortAttrs>().axis;
  return std::make_unique<Sorter>(spec, LinesAlong(axis, spec.inputs[0]),
                                  LinesAlong(axis, spec.outputs[0]).length);
}

}  // namespace weir
