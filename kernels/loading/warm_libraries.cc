#include "kernels/loading/warm_libraries.h"

#include <memory>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "base/dtype.h"
#include "base/status.h"
#include "kernels/dense/matmul.h"
#include "kernels/kernel.h"
#include "kernels/solvers/least_squares.h"
#include "kernels/solvers/lu.h"
#include "kernels/solvers/solve_limits.h"
#include "kernels/solvers/spectral.h"
#include "kernels/solvers/triangular.h"

namespace weir {
namespace {

// Products and solves of this side are too large for Weir's own kernels, as is a QR of this many
// rows and kSmallSide columns. The other routines always go to a library.
constexpr int64_t kLargeSide = 512;
constexpr int64_t kQrRows = 1024;
constexpr int64_t kSmallSide = 64;
static_assert(kLargeSide > kMostBlockSolveRows);

struct Sample {
  std::unique_ptr<Kernel> (*make)(const KernelSpec&, DeviceKind);
  KernelSpec spec;
};

std::vector<Sample> SamplesOf(DType dtype) {
  const Shape large = {kLargeSide, kLargeSide, dtype};
  const Shape large_column = {kLargeSide, 1, dtype};
  const Shape small = {kSmallSide, kSmallSide, dtype};
  const Shape column = {kSmallSide, 1, dtype};
  const auto product = [&](bool flips_a, bool flips_b) {
    return Sample{MakeMatMul,
                  {.name = "MatMul",
                   .attributes = Attributes(MatMulAttrs{.is_flipped = {flips_a, flips_b}}),
                   .inputs = {large, large},
                   .outputs = {large}}};
  };
  return {
      product(false, false),
      product(true, false),
      product(false, true),
      {MakeSolve, {.name = "Solve", .inputs = {large, large_column}, .outputs = {large_column}}},
      {MakeSolveTriangular,
       {.name = "SolveTriangular",
        .attributes = Attributes(TriangularAttrs{}),
        .inputs = {small, small},
        .outputs = {small}}},
      {MakeCholesky, {.name = "Cholesky", .inputs = {small}, .outputs = {small}}},
      {MakeLeastSquares,
       {.name = "LeastSquares",
        .inputs = {{kQrRows, kSmallSide, dtype}, {kQrRows, 1, dtype}},
        .outputs = {column}}},
      {MakeSymmetricEigen,
       {.name = "SymmetricEigen", .inputs = {small}, .outputs = {column, small}}},
      {MakeSvd, {.name = "Svd", .inputs = {small}, .outputs = {small, column, small}}},
  };
}

// Of full rank and, if square, positive definite. No cell is 0, so no routine takes a short cut.
void FillSample(const View& matrix) {
  WithFloatType(matrix.dtype, [&]<typename T>(T) {
    for (int64_t row = 0; row < matrix.rows; ++row) {
      for (int64_t col = 0; col < matrix.cols; ++col) {
        matrix.as<T>()[row * matrix.cols + col] =
            row == col ? static_cast<T>(row + 2) : T{1} / static_cast<T>(row + col + 1);
      }
    }
  });
}

absl::Status RunSample(const Sample& sample, Stream& stream) {
  const std::unique_ptr<Kernel> kernel = sample.make(sample.spec, stream.context().kind);
  std::vector<void*> blocks;
  // Not pinned, since nothing else waits for these copies and unpinning waits for the card.
  std::vector<std::vector<double>> staged;
  std::vector<View> inputs;
  std::vector<View> outputs;
  KernelArgs args;
  Verdict verdict = {};
  absl::Status launched;
  const absl::Cleanup release = [&] {
    Synchronize(stream).IgnoreError();
    for (void* block : blocks) stream.Free(block);
  };
  const auto allocate = [&](size_t bytes) {
    absl::StatusOr<void*> block = stream.Allocate(bytes);
    if (block.ok()) blocks.push_back(*block);
    return block;
  };

  for (const Shape& shape : sample.spec.inputs) {
    void* const cells = staged.emplace_back(shape.cells()).data();
    FillSample({shape, cells});
    WEIR_ASSIGN_OR_RETURN(void* const block, allocate(shape.bytes()));
    WEIR_RETURN_IF_ERROR(stream.Copy(block, cells, shape.bytes()));
    inputs.push_back({shape, block});
  }
  for (const Shape& shape : sample.spec.outputs) {
    WEIR_ASSIGN_OR_RETURN(void* const block, allocate(shape.bytes()));
    outputs.push_back({shape, block});
  }
  args.inputs = inputs;
  args.outputs = outputs;
  WEIR_ASSIGN_OR_RETURN(args.workspace_bytes, kernel->WorkspaceBytes(stream.context()));
  args.workspace_bytes += kernel->OptionalWorkspaceBytes();
  if (args.workspace_bytes > 0) {
    WEIR_ASSIGN_OR_RETURN(args.workspace, allocate(args.workspace_bytes));
  }
  WEIR_ASSIGN_OR_RETURN(void* const words, allocate(sizeof(Verdict)));
  args.verdict = static_cast<Verdict*>(words);

  WEIR_RETURN_IF_ERROR(stream.Launch(
      {}, {}, [&](const StreamContext& context) { launched = kernel->Run(context, args); }));
  if (kernel->traits().verdicts > 0)
    WEIR_RETURN_IF_ERROR(stream.Copy(&verdict, words, sizeof verdict));
  WEIR_RETURN_IF_ERROR(Synchronize(stream));
  WEIR_RETURN_IF_ERROR(launched);
  return kernel->Judge(verdict);
}

}  // namespace

absl::Status WarmLibraries(Device& device) {
  WEIR_ASSIGN_OR_RETURN(const std::unique_ptr<Stream> stream,
                        device.CreateStream({"warming", StreamOptions::Libraries::kAll}));
  absl::Status status;
  for (DType dtype : kFloatTypes) {
    for (const Sample& sample : SamplesOf(dtype))
      status.Update(Annotate(RunSample(sample, *stream), sample.spec.name));
  }
  status.Update(Synchronize(*stream));
  device.Trim();
  return status;
}

}  // namespace weir
