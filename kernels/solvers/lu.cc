#include "kernels/solvers/lu.h"

#include <string>
#include <vector>

#include "base/status.h"
#include "device/cuda/cuda_status.h"
#include "kernels/solvers/block_lu_cuda.h"
#include "kernels/solvers/library_lu.h"
#include "kernels/solvers/solve_limits.h"
#include "kernels/solvers/solver.h"

namespace weir {
namespace {

static_assert(kMostBlockSolveRows <= kBlockLuThreads);
static_assert(BatchSpec::kMostMembers <= kMostBlockSolves);
static_assert(sizeof(BlockVerdict) == sizeof(Verdict));
static_assert(SolverKernel::kNonFinite == 0 && SolverKernel::kFinding == 1);

// One solve or several of one shape. The method depends on that shape, and never on the count.
template <typename T>
class Solves final : public Kernel {
 public:
  Solves(const KernelSpec& member, DeviceKind device, size_t count)
      : Kernel(
            {.name = std::string(member.name), .verdicts = count, .recording = Recording::kNever}),
        library_(MakeLibraryLu(member, LuPart::kAll)),
        b_(member.inputs[1]),
        count_(count),
        is_in_blocks_(device == DeviceKind::kCuda && IsBatchableSolve(b_)) {}

  absl::StatusOr<size_t> WorkspaceBytes(const StreamContext& context) const override {
    if (is_in_blocks_) return count_ * BlockLuBytes<T>(n(), sides());
    return library_->WorkspaceBytes(context);
  }

  absl::Status Run(const StreamContext& context, const KernelArgs& args) const override {
    if (is_in_blocks_) return RunInBlocks(context, args);
    for (size_t i = 0; i < count_; ++i) {
      WEIR_RETURN_IF_ERROR(
          library_->Run(context, {args.inputs.subspan(2 * i, 2), args.outputs.subspan(i, 1),
                                  args.workspace, args.workspace_bytes, args.verdict + i}));
    }
    return absl::OkStatus();
  }

  absl::Status Judge(const Verdict& verdict) const override { return library_->Judge(verdict); }

 private:
  int n() const { return static_cast<int>(b_.rows); }
  int sides() const { return static_cast<int>(b_.cols); }

  absl::Status RunInBlocks(const StreamContext& context, const KernelArgs& args) const {
    std::vector<BlockSolve<T>> solves(count_);
    for (size_t i = 0; i < count_; ++i) {
      solves[i] = {args.inputs[2 * i].as<T>(), args.inputs[2 * i + 1].as<T>(),
                   args.outputs[i].as<T>()};
    }
    return ToStatus(CudaBlockLu(context.stream, solves.data(), count_, n(), sides(), args.workspace,
                                reinterpret_cast<BlockVerdict*>(args.verdict)),
                    "solving");
  }

  const std::unique_ptr<Kernel> library_;
  const Shape b_;
  const size_t count_;
  const bool is_in_blocks_;
};

}  // namespace

std::unique_ptr<Kernel> MakeSolve(const KernelSpec& spec, DeviceKind device) {
  return MakeSolver<Solves>(spec, device, size_t{1});
}

std::unique_ptr<Kernel> MakeBatchedSolves(const BatchSpec& spec, DeviceKind device) {
  return MakeSolver<Solves>(spec.members[0], device, spec.members.size());
}

Shape LuRecordShape(const Shape& a) { return {LuRecordLength(a.rows), 1, DType::kInt32}; }

std::unique_ptr<Kernel> MakeLuFactors(const KernelSpec& spec) {
  return MakeLibraryLu(spec, LuPart::kFactors);
}

std::unique_ptr<Kernel> MakeLuSubstitution(const KernelSpec& spec) {
  return MakeLibraryLu(spec, LuPart::kSubstitution);
}

}  // namespace weir
