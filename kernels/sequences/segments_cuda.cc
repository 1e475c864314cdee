#include <algorithm>
#include <bit>
#include <numeric>

#include "absl/strings/str_format.h"
#include "base/dtype.h"
#include "base/shape.h"
#include "base/status.h"
#include "kernels/sequences/offsets_verdict.h"
#include "kernels/sequences/segments.h"
#include "kernels/sequences/segments_arguments.h"
#include "kernels/workspace.h"

namespace weir {
namespace {

constexpr std::string_view kSegmentsText =
#include "kernels/sequences/segments_text.inc"
    ;

constexpr int64_t kBytesAcross =
    64;  // That a warp reads of a row. The rest of it reads other rows.
constexpr int64_t kOffsetsPerChecker = 2048;
constexpr int64_t kMostCheckers = 1024;

// See segments.cuh. It decides the order of a segment's rows, and depends on the type and width
// alone.
struct SegmentTiling {
  explicit SegmentTiling(const Shape& x) {
    const auto cell_bytes = static_cast<int64_t>(SizeOf(x.dtype));
    pack = std::gcd(x.cols, std::min<int64_t>(16 / cell_bytes, 8));
    across = std::min({static_cast<int64_t>(std::bit_ceil<uint64_t>(x.cols / pack)),
                       kBytesAcross / (pack * cell_bytes), int64_t{32}});
    piece_rows = std::max<int64_t>(64 * down(), 256);
  }

  int64_t down() const { return 32 / across; }
  int64_t Windows(int64_t rows) const { return rows > piece_rows ? CeilDiv(rows, piece_rows) : 0; }

  int64_t pack, across, piece_rows;
};

class CudaSegments final : public SpecializedKernel {
 public:
  CudaSegments(const KernelSpec& spec, ModuleCache& modules)
      : SpecializedKernel({.name = std::string(spec.name), .verdicts = 1}, SpecializeSegments(spec),
                          modules),
        state_bytes_(SegmentStateBytes(spec.attrs<Reducer>(), spec.inputs[0])) {
    const Shape& x = spec.inputs[0];
    const SegmentTiling tiling(x);
    const Offsets offsets = OffsetsOver(x.rows, spec.inputs[1]);
    // A warp takes its long segments one after another, so it gets several only if most are short.
    const int64_t each = x.rows <= kLongestByOneLane * offsets.segments ? tiling.down() : 1;
    plan_ = {.offsets = offsets,
             .cols = x.cols,
             .stride = spec.StrideOf(0),
             .tiles = CeilDiv(x.cols, tiling.across * tiling.pack),
             .checkers = std::min(offsets.segments / kOffsetsPerChecker + 1, kMostCheckers),
             .owners = CeilDiv(offsets.segments, each),
             .segments_each = each,
             .windows = offsets.segments > 0 ? tiling.Windows(x.rows) : 0,
             .span = 1,
             .is_short = x.bytes() + spec.outputs[0].bytes() <= kShortKernelBytes ? 1 : 0};
  }

  absl::StatusOr<size_t> WorkspaceBytes(const StreamContext&) const override {
    SegmentArguments unused;
    return LayOut(nullptr, unused);
  }

  absl::Status Run(const StreamContext& context, const KernelArgs& args) const override {
    SegmentArguments a = plan_;
    a.x = args.inputs[0].data;
    a.offsets.words = args.inputs[1].data;
    a.result = args.outputs[0].data;
    a.verdict = args.verdict->data();
    LayOut(args.workspace, a);
    const auto blocks = [&](int64_t warps) {
      return CeilDiv<int64_t>(warps * a.tiles, kSegmentWarps);
    };
    WEIR_RETURN_IF_ERROR(
        Launch(context, CudaModule::kMain, a.checkers + blocks(a.owners + a.windows), &a));
    for (; a.span < a.windows || (a.span == 1 && a.checkers > 1); a.span *= kJoinedPieces)
      WEIR_RETURN_IF_ERROR(Launch(context, CudaModule::kJoin, 1 + blocks(a.windows), &a));
    return absl::OkStatus();
  }

  absl::Status Judge(const Verdict& verdict) const override {
    return JudgeOffsets(plan_.offsets, verdict);
  }

 private:
  size_t LayOut(void* workspace, SegmentArguments& a) const {
    WorkspaceCursor cursor(workspace);
    a.states = cursor.Take<char>(state_bytes_);
    a.pieces = cursor.Take<SegmentPiece>(plan_.windows);
    a.first_bad = cursor.Take<int64_t>(plan_.checkers);
    return cursor.used();
  }

  const size_t state_bytes_;
  SegmentArguments plan_;  // Without addresses.
};

}  // namespace

size_t SegmentStateBytes(Reducer reducer, const Shape& x) {
  return 2 * SegmentTiling(x).Windows(x.rows) * x.cols *
         StateBytes(reducer, ReducedType(SegmentResultType(reducer, x.dtype)));
}

Specialization SpecializeSegments(const KernelSpec& spec) {
  const Shape& x = spec.inputs[0];
  const SegmentTiling tiling(x);
  return {.name = "segments",
          .text = kSegmentsText,
          .constants = absl::StrFormat(
              "%susing Result = %s;\nusing R = reducer::%s<scalar::ComputeType<Result>>;\n"
              "constexpr int kPack = %d, kAcross = %d, kPieceRows = %d;\n"
              "constexpr bool kIsAligned = %v;\n",
              TypeDeclarations(x.dtype), InfoOf(spec.outputs[0].dtype).source_name,
              Name(spec.attrs<Reducer>()), tiling.pack, tiling.across, tiling.piece_rows,
              spec.is_aligned && spec.StrideOf(0) % tiling.pack == 0),
          .block = kSegmentWarps * 32,
          .has_join = true};
}

std::unique_ptr<Kernel> MakeCudaSegments(const KernelSpec& spec, ModuleCache& modules) {
  return std::make_unique<CudaSegments>(spec, modules);
}

}  // namespace weir
