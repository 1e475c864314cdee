#include "kernels/dense/grouping.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "base/status.h"
#include "kernels/dense/grouping_loops.h"
#include "kernels/dense/indexing.h"
#include "kernels/dense/move.h"
#include "kernels/for_each.h"
#include "kernels/workspace.h"

namespace weir {
namespace {

void SortByCounting(const IndexList& ids, int32_t* positions, int32_t* offsets) {
  std::fill_n(offsets, ids.limit + 1, 0);
  for (int64_t i = 0; i < ids.count; ++i) ++offsets[ids[i]];
  std::partial_sum(offsets, offsets + ids.limit + 1, offsets);
  for (int64_t i = ids.count - 1; i >= 0; --i)
    positions[--offsets[ids[i]]] = static_cast<int32_t>(i);
}

class Grouper final : public Kernel {
 public:
  explicit Grouper(const KernelSpec& spec)
      : Kernel({.name = std::string(spec.name), .verdicts = 1, .recording = Recording::kCaptured}),
        count_(static_cast<int>(spec.inputs[0].cells())),
        groups_(spec.outputs[1].rows - 1) {}

  absl::StatusOr<size_t> WorkspaceBytes(const StreamContext& context) const override {
    if (context.stream == nullptr || count_ == 0) return 0;
    WorkspaceCursor cursor;
    size_t scratch_bytes = 0;
    WEIR_RETURN_IF_ERROR(
        ToStatus(CudaSortIds(context.stream, LayOut(cursor, nullptr), nullptr, scratch_bytes),
                 "sizing a sort"));
    return cursor.used() + scratch_bytes;
  }

  absl::Status Run(const StreamContext& context, const KernelArgs& args) const override {
    const IndexList ids = {args.inputs[0].data, args.inputs[0].dtype == DType::kInt64, count_,
                           groups_};
    auto* const positions = args.outputs[0].as<int32_t>();
    auto* const offsets = args.outputs[1].as<int32_t>();
    auto* const words = reinterpret_cast<int64_t*>(args.verdict);
    const FindBadIndex check = {ids, words + kFromEnd};
    WEIR_RETURN_IF_ERROR(ZeroBytes(context, args.verdict, sizeof(Verdict)));
    if (context.stream != nullptr) {
      WEIR_RETURN_IF_ERROR(SortOnGpu(context, args, check));
    } else {
      WEIR_RETURN_IF_ERROR(ForEach(context, 1, count_, check));
      if (words[kFromEnd] == 0) SortByCounting(ids, positions, offsets);
    }
    return ForEach(context, 1, 1, ReadBadIndex{ids, words + kFromEnd, words + kValue});
  }

  absl::Status Judge(const Verdict& verdict) const override {
    if (verdict[kFromEnd] == 0) return absl::OkStatus();
    return BadIndexError(verdict[kValue], count_ - verdict[kFromEnd], groups_);
  }

 private:
  // Words of the verdict, about the first bad id.
  enum Word : uint8_t { kFromEnd, kValue };

  IdSort LayOut(WorkspaceCursor& cursor, int32_t* sorted_positions) const {
    return {.keys = cursor.Take<uint32_t>(count_),
            .positions = cursor.Take<int32_t>(count_),
            .sorted_keys = cursor.Take<uint32_t>(count_),
            .sorted_positions = sorted_positions,
            .count = count_,
            .bits = static_cast<int>(std::bit_width<uint64_t>(std::max<int64_t>(groups_ - 1, 1)))};
  }

  absl::Status SortOnGpu(const StreamContext& context, const KernelArgs& args,
                         const FindBadIndex& check) const {
    WorkspaceCursor cursor(args.workspace);
    const IdSort sort = LayOut(cursor, args.outputs[0].as<int32_t>());
    if (count_ > 0) {
      size_t scratch_bytes = args.workspace_bytes - cursor.used();
      WEIR_RETURN_IF_ERROR(ForEach(context, 1, count_, LoadIds{check, sort}));
      WEIR_RETURN_IF_ERROR(ToStatus(
          CudaSortIds(context.stream, sort, cursor.Take<char>(0), scratch_bytes), "sorting"));
    }
    return ForEach(context, 1, groups_ + 1, FindGroupOffsets{sort, args.outputs[1].as<int32_t>()});
  }

  const int count_;
  const int64_t groups_;
};

}  // namespace

size_t GroupingWorkspaceBytes(int64_t ids) {
  constexpr size_t kBytesPerId = 24;  // Three arrays, two more of CUB's, and its counts.
  return kBytesPerId * ids;
}

std::unique_ptr<Kernel> MakeGrouping(const KernelSpec& spec) {
  return std::make_unique<Grouper>(spec);
}

}  // namespace weir
