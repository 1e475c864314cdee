// Slices of columns and transposes that are read where they lie.

#include <cmath>
#include <random>

#include "kernels/dense/move.h"
#include "kernels/function_kernel.h"
#include "ops/application.h"
#include "tests/support/runtime_test.h"

namespace weir {
namespace {

using testing::HasSubstr;
using testing::Not;

// Copies its input by the stride that it is told, and fails if that is not what it was promised.
class ProbeOp final : public OpDef {
 public:
  constexpr ProbeOp(bool uses_library, bool reads_any_layout)
      : OpDef({.name = "Probe"}),
        uses_library_(uses_library),
        reads_any_layout_(reads_any_layout) {}

  bool ReadsColumnSlices(const Node&, size_t) const override { return true; }
  bool UsesLibrary(const Node&) const override { return uses_library_; }
  RowRule Rows(const Node&, Side side) const override {
    return {.form = side == Side::kRows ? Form::kByRows : Form::kWhole,
            .needs_slabs = uses_library_};
  }

  std::unique_ptr<Kernel> MakeKernel(const Node&, const KernelSpec& spec,
                                     const Backend&) const override {
    const auto run = [this, spec](const StreamContext& context, const KernelArgs& args) {
      const View& x = args.inputs[0];
      const int64_t stride = spec.StrideOf(0);
      const bool is_aligned = reinterpret_cast<uintptr_t>(x.data) % 16 == 0 &&
                              (stride == x.cols || stride * SizeOf(x.dtype) % 16 == 0);
      if (spec.is_aligned && !is_aligned) return absl::InternalError("it is not aligned");
      if (uses_library_ && !reads_any_layout_ && (stride != x.cols || !spec.is_aligned))
        return absl::InternalError("a library was given no copy");
      const View whole = {{x.rows, stride, x.dtype}, x.data};
      return CopyRectangle(context, {args.outputs[0]}, {whole}, x.rows, x.cols);
    };
    return KernelOf(spec, run, {.reads_any_layout = reads_any_layout_});
  }

 private:
  bool uses_library_;
  bool reads_any_layout_;
};

constexpr ProbeOp kProbes[] = {{false, false}, {true, false}, {true, true}};

Matrix Probe(const Matrix& x, const ProbeOp& op = kProbes[0]) {
  return Application(op, x).Build(x.shape());
}

std::vector<double> Rectangle(const HostMatrix& x, Range rows, Range cols) {
  const std::vector<double> all = CellsOf(x);
  std::vector<double> cells;
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    for (int64_t col = cols.begin; col < cols.end; ++col)
      cells.push_back(all[row * x.cols() + col]);
  }
  return cells;
}

class StridesTest : public RuntimeTest {};
WEIR_ON_EVERY_DEVICE(StridesTest);

TEST_P(StridesTest, AReaderThatFollowsAStrideGetsTheCellsWithoutAStep) {
  // The second budget makes several slabs.
  for (const size_t budget : {size_t{64} << 20, size_t{256} << 10}) {
    const TestRuntime own(GetParam(), {.device_memory = budget});
    for (const int64_t width : {24, 27}) {
      const HostMatrix cells = RandomHost(300, width, width, DType::kFloat);
      const Matrix x = FromHost(cells);
      for (const ProbeOp& op : kProbes) {
        for (const Range cols : {Range{0, 8}, Range{4, 17}, Range{5, 6}, Range{7, width}}) {
          EXPECT_EQ(own.Cells(Probe(Slice(x, {4, 290}, cols), op)),
                    Rectangle(cells, {4, 290}, cols));
        }
        const Matrix nested = Slice(Slice(Slice(x, {1, 300}, {2, 20}), {3, 200}), {1, 90}, {3, 9});
        EXPECT_EQ(own.Cells(Probe(nested, op)), Rectangle(cells, {5, 94}, {5, 11}));
      }
    }
    EXPECT_EQ(own.Steps("Slice"), 0);
  }
}

TEST_P(StridesTest, ASliceIsCopiedForAnyReaderThatNeedsItContiguous) {
  const HostMatrix cells = RandomHost(6, 9, 1);
  const auto slice = [&] { return Slice(FromHost(cells), {0, 6}, {2, 6}); };
  const std::vector<double> expected = Rectangle(cells, {0, 6}, {2, 6});
  EXPECT_EQ(Cells(Probe(Reshape(slice(), 3, 8))), expected);
  EXPECT_EQ(Cells(Slice(slice(), {1, 4})), Rectangle(cells, {1, 4}, {2, 6}));
  const Matrix shared = slice();
  for (Future<HostMatrix>& result : runtime()->Submit({Probe(shared), shared})) {
    const Result<HostMatrix> got = std::move(result).Get(kPatience);
    ASSERT_TRUE(got.ok()) << got.status();
    EXPECT_EQ(CellsOf(*got), expected);
  }
  EXPECT_EQ(runtime().Steps("Slice"), 3);
}

TEST_P(StridesTest, AReplayedRequestReadsItsSliceInPlace) {
  for (uint64_t seed = 0; seed < 12; ++seed) {
    const HostMatrix fresh = RandomHost(5, 30, seed);
    const Result<HostMatrix> got =
        runtime()->Submit(Probe(Slice(FromHost(fresh), {0, 5}, {3, 12}))).Get(kPatience);
    ASSERT_TRUE(got.ok()) << got.status();
    EXPECT_EQ(CellsOf(*got), Rectangle(fresh, {0, 5}, {3, 12}));
  }
  EXPECT_GT(runtime()->stats().replays, 0);
}

TEST_P(StridesTest, ASliceOfWhatDoesNotFitIsStillRead) {
  const TestRuntime own(GetParam(), {.device_memory = size_t{1} << 20});
  for (const int64_t rows : {1500, 6000}) {
    const HostMatrix cells = RandomHost(rows, 64, 1);
    for (const ProbeOp& op : kProbes) {
      EXPECT_EQ(own.Cells(Probe(Slice(FromHost(cells), {0, rows}, {9, 30}), op)),
                Rectangle(cells, {0, rows}, {9, 30}));
    }
  }
}

// Each way in which a fused kernel loads a matrix. `operand` makes one of the size that it is
// given.
std::vector<Matrix> FusedReaders(int64_t rows, int64_t cols,
                                 const std::function<Matrix(int64_t, int64_t)>& operand) {
  const Matrix x = operand(rows, cols);
  std::vector<Matrix> results = {operand(rows, cols) * 2 + x,
                                 ArgMax(operand(rows, cols)),
                                 Sum(operand(rows, cols)),
                                 Max(x, Axis::kEachRow),
                                 Sum(operand(rows, cols), Axis::kEachCol),
                                 operand(rows, cols) - operand(rows, 1)};
  if (x.dtype() == DType::kUint8) return results;
  results.push_back(Softmax(operand(rows, cols)));
  if (x.dtype() == DType::kHalf || cols <= 3 || cols > 64) return results;
  results.push_back(MatMul(x, operand(cols, 3)) + operand(rows, 3));
  results.push_back(MatMul(x, Transpose(operand(2, cols))));
  results.push_back(MatMul(Transpose(x), operand(rows, 2) * 2));
  return results;
}

TEST_P(StridesTest, FusedKernelsReadSlicesAndTransposesWithTheBitsOfACopy) {
  std::mt19937_64 random(1);
  // All are started first, so that their kernels compile side by side.
  std::vector<std::tuple<Matrix, Future<HostMatrix>, Future<HostMatrix>>> cases;
  for (const DType dtype : {DType::kFloat, DType::kDouble, DType::kHalf, DType::kUint8}) {
    for (const auto& [rows, cols] : {std::pair(37, 1), {300, 5}, {70, 32}, {3, 2064}, {2, 4099}}) {
      // Both get the same cells, which the second has picked out on the host.
      std::vector<Matrix> copies;
      const auto in_place = [&](int64_t height, int64_t width) {
        const bool is_transposed = random() % 3 == 0;
        const int64_t left = is_transposed ? 0 : random() % 2 == 0 ? 16 : 3;
        const HostMatrix drawn = is_transposed ? RandomHost(width, height, random())
                                               : RandomHost(height, width + 32, random());
        std::vector<double> all = CellsOf(drawn);
        for (double& cell : all)
          cell = dtype == DType::kUint8 ? std::floor(100 * cell + 100) : cell;
        const HostMatrix whole = HostOf(drawn.rows(), drawn.cols(), all, dtype);
        std::vector<double> cells;
        for (int64_t i = 0; i < height; ++i) {
          for (int64_t j = 0; j < width; ++j)
            cells.push_back(is_transposed ? whole.at(j, i) : whole.at(i, left + j));
        }
        copies.push_back(FromHost(HostOf(height, width, cells, dtype)));
        // A product looks through a transpose, and would then add in another order.
        return is_transposed ? Transpose(FromHost(whole)) * 1
                             : Slice(FromHost(whole), {0, height}, {left, left + width});
      };
      const std::vector<Matrix> actual = FusedReaders(rows, cols, in_place);
      size_t next = 0;
      const std::vector<Matrix> expected =
          FusedReaders(rows, cols, [&](int64_t, int64_t) { return copies[next++]; });
      for (size_t i = 0; i < actual.size(); ++i)
        cases.emplace_back(actual[i], runtime()->Submit(actual[i]), runtime()->Submit(expected[i]));
    }
  }
  for (auto& [matrix, actual, expected] : cases) {
    const absl::StatusOr<HostMatrix> got = actual.Get(kPatience);
    const absl::StatusOr<HostMatrix> wanted = expected.Get(kPatience);
    ASSERT_OK(got);
    ASSERT_OK(wanted);
    EXPECT_TRUE(BitEqual(*got, *wanted)) << Lineage(matrix);
  }
  EXPECT_EQ(runtime().Steps("Slice"), 0);
  EXPECT_EQ(runtime().Steps("Transpose"), 0);
}

TEST(StridesPlanTest, ALargeMatrixIsCopiedWhereThatIsFaster) {
  const Matrix x = Uniformly(4096, 64, 1);
  EXPECT_THAT(Explain(Transpose(x) + 1), HasSubstr("Transpose"));
  EXPECT_THAT(Explain(Transpose(Reshape(x, 4, 65536)) + 1), Not(HasSubstr("Transpose")));
  EXPECT_THAT(Explain(Slice(x, {0, 4096}, {3, 20}) + 1), HasSubstr("Slice"));
  EXPECT_THAT(Explain(Slice(Exp(x), {0, 4096}, {3, 20}) + 1), Not(HasSubstr("Slice")));
}

TEST(StridesPlanTest, OneColumnOfALargeMatrixIsPickedOutOnce) {
  const Matrix x = Uniformly(4096, 64, 1);
  EXPECT_THAT(Explain(Probe(Slice(x, {0, 4096}, {3, 4}))), HasSubstr("Slice"));
  EXPECT_THAT(Explain(Probe(Slice(x, {0, 4096}, {4, 20}))), Not(HasSubstr("Slice")));
}

}  // namespace
}  // namespace weir
