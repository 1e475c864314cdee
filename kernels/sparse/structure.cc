#include "kernels/sparse/structure.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/shape.h"
#include "base/status.h"
#include "kernels/dense/move.h"
#include "kernels/for_each.h"
#include "kernels/sparse/counted.h"
#include "kernels/sparse/primitives_cuda.h"
#include "kernels/sparse/structure_loops.h"

namespace weir {
namespace {

constexpr int64_t kSearchCost = 32;

bool IsFloat(const View& view) { return ByFloatType(view.dtype, true, false); }

Sparse SparseOf(const View& view) { return {CsrOf(view), IsFloat(view)}; }

// `Self` has Describe(inputs), giving its units, and Pieces(output).
template <typename Self>
class UnitsKernel : public CountedKernel {
  friend Self;
  explicit UnitsKernel(const KernelSpec& spec) : CountedKernel(spec) {}

  absl::Status Count(const StreamContext& context, const KernelArgs& args,
                     int64_t* counts) const final {
    const auto units = static_cast<const Self*>(this)->Describe(args.inputs);
    return ForEach(context, 1, Units(),
                   CountUnits<std::remove_const_t<decltype(units)>>{units, counts}, kSearchCost);
  }

  absl::Status Emit(const StreamContext& context, const KernelArgs& args,
                    const int64_t* starts) const final {
    const auto units = static_cast<const Self*>(this)->Describe(args.inputs);
    const View& out = args.outputs[0];
    const int64_t pieces = static_cast<const Self*>(this)->Pieces(out);
    return ForEach(
        context, 1, pieces + out.rows + 1,
        EmitUnits<std::remove_const_t<decltype(units)>>{units, starts, SparseOf(out), pieces},
        kSearchCost);
  }
};

class SparseRows final : public UnitsKernel<SparseRows> {
 public:
  using enum SparseRowsKind;

  SparseRows(const KernelSpec& spec, SparseRowsKind kind) : UnitsKernel(spec), kind_(kind) {}

  std::optional<int64_t> Entries(size_t) const override {
    if (kind_ == kSlice || kind_ == kGather) return std::nullopt;
    return spec().inputs[0].entries + (kind_ == kCopy ? 0 : spec().inputs[1].entries);
  }

  int64_t Units() const override { return spec().outputs[0].rows; }
  static int64_t Pieces(const Shape& output) { return output.entries; }

  RowRuns Describe(absl::Span<const View> inputs) const {
    RowRuns runs = {
        .kind = RowRuns::Kind::kSlice, .a = SparseOf(inputs[0]), .right = inputs[0].cols};
    if (kind_ == kSlice) {
      runs.top = spec().attrs<Offset>().top;
      runs.left = spec().attrs<Offset>().left;
      runs.right = runs.left + spec().outputs[0].cols;
    } else if (kind_ == kGather) {
      runs.indices = inputs[1].as<int64_t>();
    } else if (kind_ != kCopy) {
      runs.kind = kind_ == kRBind ? RowRuns::Kind::kStacked : RowRuns::Kind::kBeside;
      runs.b = SparseOf(inputs[1]);
    }
    runs.has_all_cols = runs.left == 0 && runs.right == inputs[0].cols;
    return runs;
  }

 private:
  const SparseRowsKind kind_;
};

class ToSparse final : public UnitsKernel<ToSparse> {
 public:
  explicit ToSparse(const KernelSpec& spec) : UnitsKernel(spec) {}

  int64_t Units() const override { return CeilDiv(Candidates(), NonZeroCells::kChunk); }
  int64_t Pieces(const Shape&) const { return Units(); }

  NonZeroCells Describe(absl::Span<const View> inputs) const {
    const View& x = inputs[0];
    const Csr pattern = x.is_sparse() ? CsrOf(x) : Csr{};
    return {{x.is_sparse() ? pattern.values : x.data, IsFloat(x)}, Candidates(), x.cols, pattern};
  }

 private:
  int64_t Candidates() const {
    const Shape& x = spec().inputs[0];
    return x.is_sparse() ? x.entries : x.cells();
  }
};

class SparseUnion final : public UnitsKernel<SparseUnion> {
 public:
  explicit SparseUnion(const KernelSpec& spec) : UnitsKernel(spec) {}

  int64_t Units() const override { return spec().inputs[1].entries; }
  int64_t Uncounted() const override { return spec().inputs[0].entries; }
  int64_t Pieces(const Shape&) const { return Units() + Uncounted(); }
  static PatternUnion Describe(absl::Span<const View> inputs) {
    return {SparseOf(inputs[0]), SparseOf(inputs[1])};
  }
};

// While the entries are placed, each row's offset is kept one place on, and moves to the row's end.
void TransposeByCounting(const Sparse from, const Sparse to) {
  const int64_t entries = from.entries();
  std::memset(to.offsets, 0, to.columns - to.offsets);
  for (int64_t entry = 0; entry < entries; ++entry)
    to.SetOffset(from.Column(entry) + 1, to.Offset(from.Column(entry) + 1) + 1);
  for (int64_t row = 0, start = 0; row < to.rows; ++row) {
    const int64_t count = to.Offset(row + 1);
    to.SetOffset(row + 1, start);
    start += count;
  }
  ForRowParts(from, 0, entries, [&](int64_t row, int64_t entry, int64_t last) {
    for (; entry < last; ++entry) {
      const int64_t place = to.Offset(from.Column(entry) + 1);
      to.SetOffset(from.Column(entry) + 1, place + 1);
      to.Put(place, row, from.Get(entry));
    }
  });
}

// A stable sort of the entries by column.
class SparseTranspose final : public Kernel {
 public:
  explicit SparseTranspose(const KernelSpec& spec)
      : Kernel({.name = std::string(spec.name), .recording = Recording::kNever}) {}

  void Learn(absl::Span<const Shape> inputs) override { x_ = inputs[0]; }
  std::optional<int64_t> Entries(size_t) const override { return x_.entries; }

  absl::StatusOr<size_t> WorkspaceBytes(const StreamContext& context) const override {
    WorkspaceCursor cursor;
    if (context.stream != nullptr) WEIR_RETURN_IF_ERROR(LayOut(context, cursor).status());
    return cursor.used();
  }

  absl::Status Run(const StreamContext& context, const KernelArgs& args) const override {
    const Sparse from = SparseOf(args.inputs[0]);
    if (context.stream == nullptr) {
      TransposeByCounting(from, SparseOf(args.outputs[0]));
      return absl::OkStatus();
    }
    WorkspaceCursor cursor(args.workspace);
    WEIR_ASSIGN_OR_RETURN(Arrays arrays, LayOut(context, cursor));
    WEIR_RETURN_IF_ERROR(
        ForEach(context, 1, x_.entries, KeyByColumn{from, arrays.keys, arrays.entries}));
    WEIR_RETURN_IF_ERROR(SortOnCuda(context, arrays));
    return ForEach(
        context, 1, x_.entries + x_.cols + 1,
        PlaceTransposed{from, SparseOf(args.outputs[0]), arrays.keys, arrays.entries, x_.entries},
        kSearchCost);
  }

 private:
  struct Arrays {
    int64_t* keys = nullptr;
    int64_t* entries = nullptr;
    void* scratch = nullptr;
    size_t scratch_bytes = 0;
  };

  absl::Status SortOnCuda(const StreamContext& context, Arrays& arrays) const {
    if (x_.entries == 0) return absl::OkStatus();
    const auto bits = static_cast<int>(std::bit_width<uint64_t>(x_.cols));
    return ToStatus(CudaSortPairs(context.stream, arrays.scratch, arrays.scratch_bytes, arrays.keys,
                                  arrays.entries, x_.entries, bits),
                    "sorting by column");
  }

  absl::StatusOr<Arrays> LayOut(const StreamContext& context, WorkspaceCursor& cursor) const {
    Arrays sizing;
    WEIR_RETURN_IF_ERROR(SortOnCuda(context, sizing));
    const int64_t length = 2 * x_.entries;
    return Arrays{cursor.Take<int64_t>(length), cursor.Take<int64_t>(length),
                  cursor.Take<char>(sizing.scratch_bytes), sizing.scratch_bytes};
  }

  Shape x_;
};

}  // namespace

std::unique_ptr<Kernel> MakeSparseRows(const KernelSpec& spec, SparseRowsKind kind) {
  return std::make_unique<SparseRows>(spec, kind);
}

std::unique_ptr<Kernel> MakeToSparse(const KernelSpec& spec) {
  return std::make_unique<ToSparse>(spec);
}
std::unique_ptr<Kernel> MakeSparseUnion(const KernelSpec& spec) {
  return std::make_unique<SparseUnion>(spec);
}
std::unique_ptr<Kernel> MakeSparseTranspose(const KernelSpec& spec) {
  return std::make_unique<SparseTranspose>(spec);
}

absl::Status RunToDense(const StreamContext& context, const KernelArgs& args) {
  const View& out = args.outputs[0];
  WEIR_RETURN_IF_ERROR(ZeroBytes(context, out.data, out.bytes()));
  return ForEach(context, 1, args.inputs[0].entries,
                 ScatterEntries{SparseOf(args.inputs[0]), {out.data, IsFloat(out)}, out.cols},
                 kSearchCost);
}

absl::Status CheckSparse(const StreamContext& context, absl::Span<const View> outputs,
                         Verdict* verdict) {
  WEIR_RETURN_IF_ERROR(ZeroBytes(context, verdict, sizeof(Verdict)));
  for (const View& out : outputs) {
    if (!out.is_sparse()) continue;
    WEIR_RETURN_IF_ERROR(ForEach(
        context, 1, out.entries + out.rows + 1,
        FindFaults{CsrOf(out), out.entries, out.cols, reinterpret_cast<int64_t*>(verdict)}));
  }
  return absl::OkStatus();
}

absl::Status JudgeSparse(const Verdict& verdict) {
  if (verdict[0] != 0) {
    return absl::InvalidArgumentError(
        absl::StrCat("offset ", verdict[0] - 1,
                     " is wrong: the offsets must rise from 0 to the number of entries"));
  }
  if (verdict[1] == 0) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(
      "the column of entry ", verdict[1] - 1, " is out of range, or not after the one before it"));
}

}  // namespace weir
