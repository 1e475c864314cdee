#include <algorithm>
#include <bit>
#include <numeric>

#include "absl/strings/str_format.h"
#include "base/dtype.h"
#include "base/shape.h"
#include "base/status.h"
#include "kernels/sequences/segments.h"
#include "kernels/sequences/segments_arguments.h"
#include "kernels/workspace.h"

namespace weir {
namespace {

constexpr std::string_view kSegmentsText =
#include "kernels/sequences/segments_text.inc"
    ;

// A lane's cells of a row: 16 bytes of halves.
constexpr int64_t kMostCellsOfLane = 8;
// The lanes that share a row. The rest of the warp reads other rows, which makes a lone long
// segment quicker and many middling ones slower.
constexpr int64_t kMostAcross = 16;
// That hold a lane's loads in flight.
constexpr int64_t kLoadRegisters = 32;
constexpr int64_t kMostLoadedRows = 8;
constexpr int64_t kWordsPerChecker = 2048;
constexpr int64_t kMostCheckers = 1024;

// See segments.cuh. It decides the order of a segment's rows, and depends on the width alone, so a
// bag adds as its stored rows would, whatever is cast on the way.
struct SegmentTiling {
  explicit SegmentTiling(int64_t cols)
      : cells(std::min<int64_t>(std::bit_ceil<uint64_t>(cols), kMostCellsOfLane)),
        across(std::min<int64_t>(std::bit_ceil<uint64_t>(CeilDiv(cols, cells)), kMostAcross)),
        piece_rows(std::max<int64_t>(64 * down(), 256)) {}

  int64_t down() const { return 32 / across; }
  int64_t Windows(int64_t rows) const { return rows > piece_rows ? CeilDiv(rows, piece_rows) : 0; }

  int64_t cells, across, piece_rows;
};

class CudaSegments final : public SpecializedKernel {
 public:
  CudaSegments(const KernelSpec& spec, ModuleCache& modules)
      : SpecializedKernel({.name = std::string(spec.name), .verdicts = 1}, SpecializeSegments(spec),
                          modules),
        job_(spec) {
    const Shape& x = job_.x;
    const Offsets& offsets = job_.offsets;
    const SegmentTiling tiling(job_.attrs.width);
    const int64_t checked = offsets.segments + (job_.attrs.gathers ? x.rows : 0);
    // A warp takes its long segments one after another, so it gets several only if most are short.
    const int64_t each = x.rows <= kLongestByOneLane * offsets.segments ? tiling.down() : 1;
    plan_ = {.offsets = offsets,
             .stored_rows = job_.stored.rows,
             .cols = x.cols,
             .stride = job_.stride,
             .tiles = CeilDiv(x.cols, tiling.across * tiling.cells),
             .checkers = std::min(checked / kWordsPerChecker + 1, kMostCheckers),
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
    a.cells = args.inputs[job_.attrs.stored_input()].data;
    a.offsets.words = args.inputs[SegmentInput::kOffsets].data;
    if (job_.attrs.gathers) a.ids = args.inputs[SegmentInput::kIds].data;
    if (job_.has_weights) a.weights = args.inputs[SegmentInput::kWeights].data;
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

  absl::Status Judge(const Verdict& verdict) const override { return job_.Judge(verdict); }

 private:
  size_t LayOut(void* workspace, SegmentArguments& a) const {
    WorkspaceCursor cursor(workspace);
    a.states = cursor.Take<char>(SegmentStateBytes(job_.attrs, job_.x));
    a.pieces = cursor.Take<SegmentPiece>(plan_.windows);
    a.first_bad = cursor.Take<int64_t>(plan_.checkers);
    return cursor.used();
  }

  const SegmentJob job_;
  SegmentArguments plan_;  // Without addresses.
};

}  // namespace

size_t SegmentStateBytes(const SegmentAttrs& attrs, const Shape& x) {
  return 2 * SegmentTiling(attrs.width).Windows(x.rows) * x.cols *
         StateBytes(attrs.reducer, ReducedType(SegmentResultType(attrs.reducer, x.dtype)));
}

Specialization SpecializeSegments(const KernelSpec& spec) {
  const SegmentJob job(spec);
  const SegmentTiling tiling(job.attrs.width);
  const auto cell_bytes = static_cast<int64_t>(SizeOf(job.stored.dtype));
  const int64_t widest_pack = spec.is_aligned ? std::min(16 / cell_bytes, tiling.cells) : 1;
  const int64_t pack = std::gcd(std::gcd(job.x.cols, job.stride), widest_pack);
  const int64_t tile_cols = tiling.across * tiling.cells;
  const int64_t packs =
      CeilDiv(std::clamp<int64_t>(job.x.cols, 1, tile_cols), tiling.across * pack);
  const int64_t row_registers = packs * CeilDiv<int64_t>(pack * cell_bytes, 4);
  const auto name = [](DType dtype) { return InfoOf(dtype).source_name; };
  const DType id = job.attrs.gathers ? spec.inputs[SegmentInput::kIds].dtype : DType::kInt64;
  return {.name = "segments",
          .text = kSegmentsText,
          .constants = absl::StrFormat(
              "%susing Id = %s;\nusing Weighted = %s;\nusing Reduced = %s;\nusing Result = %s;\n"
              "using R = reducer::%s<scalar::ComputeType<Result>>;\n"
              "constexpr int kTileCols = %d, kAcross = %d, kPack = %d, kPacks = %d;\n"
              "constexpr int kPieceRows = %d, kLoadedRows = %d;\n"
              "constexpr bool kGathers = %v, kHasWeights = %v;\n",
              TypeDeclarations(job.stored.dtype), name(id), name(job.attrs.weighted),
              name(job.attrs.reduced), name(spec.outputs[0].dtype), Name(job.attrs.reducer),
              tile_cols, tiling.across, pack, packs, tiling.piece_rows,
              std::min(kLoadRegisters / row_registers, kMostLoadedRows), bool{job.attrs.gathers},
              job.has_weights),
          .block = kSegmentWarps * 32,
          .has_join = true};
}

std::unique_ptr<Kernel> MakeCudaSegments(const KernelSpec& spec, ModuleCache& modules) {
  return std::make_unique<CudaSegments>(spec, modules);
}

}  // namespace weir
