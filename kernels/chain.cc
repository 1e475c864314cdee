#include "kernels/chain.h"

#include <algorithm>
#include <array>
#include <utility>
#include "base/host_memory.h"
#include "base/shape.h"
#include "base/status.h"
#include "kernels/slabs.h"

namespace weir {
namespace {

class Chain final : public Kernel {
 public:
  Chain(std::string name, std::unique_ptr<Kernel> first, size_t inputs, const Shape& between,
        std::unique_ptr<Kernel> second)
      : Kernel({.name = std::move(name),
                .recording = std::max(first->traits().recording, second->traits().recording)}),
        kernels_{std::move(first), std::move(second)},
        inputs_(inputs),
        between_(between) {}

  std::optional<Future<void>> Prepare() override { return PrepareAll(kernels_); }

  absl::StatusOr<size_t> WorkspaceBytes(const StreamContext& context) const override {
    WEIR_ASSIGN_OR_RETURN(const size_t first, kernels_[0]->WorkspaceBytes(context));
    WEIR_ASSIGN_OR_RETURN(const size_t second, kernels_[1]->WorkspaceBytes(context));
    return BetweenBytes() + std::max(first, second);
  }

  // A library's bits may depend on its workspace, so it gets no more than it would alone.
  absl::Status Run(const StreamContext& context, const KernelArgs& args) const override {
    absl::InlinedVector<View, 5> inputs = {{between_, args.workspace}};
    WEIR_ASSIGN_OR_RETURN(const size_t first_bytes, kernels_[0]->WorkspaceBytes(context));
    char* const rest = static_cast<char*>(args.workspace) + BetweenBytes();
    WEIR_RETURN_IF_ERROR(kernels_[0]->Run(
        context, {args.inputs.first(inputs_), inputs, rest, first_bytes, nullptr, args.scalars}));
    inputs.insert(inputs.end(), args.inputs.begin() + inputs_, args.inputs.end());
    return kernels_[1]->Run(
        context,
        {inputs, args.outputs, rest, args.workspace_bytes - BetweenBytes(), nullptr, args.scalars});
  }

 private:
  size_t BetweenBytes() const { return RoundUp(between_.bytes(), kBlockAlignment); }

  const std::array<std::unique_ptr<Kernel>, 2> kernels_;
  const size_t inputs_;
  const Shape between_;
};

}  // namespace

std::unique_ptr<Kernel> MakeChain(std::string name, std::unique_ptr<Kernel> first, size_t inputs,
                                  const Shape& between, std::unique_ptr<Kernel> second) {
  return std::make_unique<Chain>(std::move(name), std::move(first), inputs, between,
                                 std::move(second));
}

}  // namespace weir
