#include "kernels/dense/sort.h"

#include <algorithm>

#include "async/parallel.h"
#include "base/shape.h"
#include "base/status.h"
#include "device/cuda/cuda_status.h"
#include "kernels/dense/axis.h"
#include "kernels/dense/sort_cuda.h"

namespace weir {
namespace {

// No two are equal, so any sort of them is stable.
struct Entry {
  uint64_t key;
  int64_t position;

  friend bool operator<(const Entry& a, const Entry& b) {
    return a.key != b.key ? a.key < b.key : a.position < b.position;
  }
};

template <typename T>
void SortOnCpu(const SortJob<T>& job, Entry* entries) {
  constexpr int64_t kGrainCells = 1 << 12;
  const Lines& lines = job.lines;
  ParallelFor(lines.count, CeilDiv(kGrainCells, lines.length), [&](int64_t begin, int64_t end) {
    Entry* const ranked = entries + begin * lines.length;
    for (int64_t line = begin; line < end; ++line) {
      for (int64_t i = 0; i < lines.length; ++i)
        ranked[i] = {job.KeyAt(lines.OffsetOf(line, i)), i};
      std::nth_element(ranked, ranked + job.kept, ranked + lines.length);
      std::sort(ranked, ranked + job.kept);
      for (int64_t rank = 0; rank < job.kept; ++rank) job.Emit(line, rank, ranked[rank].position);
    }
  });
}

// Sort is TopK that keeps every cell and no position.
class Sorter final : public Kernel {
 public:
  explicit Sorter(const KernelSpec& spec)
      : Kernel({.name = std::string(spec.name), .recording = Recording::kCaptured}),
        lines_(LinesAlong(spec.attrs<SortAttrs>().axis, spec.inputs[0])),
        is_top_k_(spec.outputs.size() > 1),
        descending_(spec.attrs<SortAttrs>().is_descending),
        kept_(LinesAlong(spec.attrs<SortAttrs>().axis, spec.outputs[0]).length) {}

  absl::StatusOr<size_t> WorkspaceBytes(const StreamContext& context) const override {
    if (keeps_nothing()) return 0;
    if (context.stream == nullptr) return lines_.cells() * sizeof(Entry);
    size_t bytes = 0;
    WEIR_RETURN_IF_ERROR(ToStatus(CudaSortBytes(lines_, bytes), "sizing a sort"));
    return bytes;
  }

  absl::Status Run(const StreamContext& context, const KernelArgs& args) const override {
    if (keeps_nothing()) return absl::OkStatus();
    return WithCellType(args.inputs[0].dtype, [&]<typename T>(T) {
      const SortJob<T> job = {.lines = lines_,
                              .kept = kept_,
                              .descending = descending_,
                              .cells = args.inputs[0].as<T>(),
                              .values = args.outputs[0].as<T>(),
                              .positions = is_top_k_ ? args.outputs[1].as<int64_t>() : nullptr};
      if (context.stream != nullptr) {
        return ToStatus(CudaSort(context.stream, job, args.workspace, args.workspace_bytes),
                        "sorting");
      }
      SortOnCpu(job, static_cast<Entry*>(args.workspace));
      return absl::OkStatus();
    });
  }

 private:
  bool keeps_nothing() const { return lines_.count == 0 || kept_ == 0; }

  const Lines lines_;
  const bool is_top_k_;
  const bool descending_;
  const int64_t kept_;
};

}  // namespace

std::unique_ptr<Kernel> MakeSort(const KernelSpec& spec) { return std::make_unique<Sorter>(spec); }

}  // namespace weir
