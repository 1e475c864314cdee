#include "kernels/fused/cuda_kernel.h"

#include <algorithm>
#include <utility>

#include "base/shape.h"
#include "base/status.h"
#include "kernels/addresses.h"
#include "kernels/compiler/cuda_module.h"
#include "kernels/fused/cuda_source.h"
#include "kernels/fused/tiling.h"

namespace weir {
namespace {

int64_t Word(const void* address) { return reinterpret_cast<intptr_t>(address); }

class CudaFused final : public Kernel {
 public:
  CudaFused(Program program, bool is_aligned, ModuleCache& modules)
      : Kernel({.name = program.name,
                .recording = program.scalar_count == 0 || TakesDeviceScalars(program)
                                 ? Recording::kPlain
                                 : Recording::kNever}),
        program_(std::move(program)),
        modules_(modules),
        tiling_(is_empty() ? Tiling{} : ChooseTiling(program_, is_aligned)),
        shared_bytes_(SharedBytesPerThread(program_) * tiling_.block) {}

  std::optional<Future<void>> Prepare() override {
    if (is_empty()) return std::nullopt;
    module_ = modules_.Get(SourceSignature(program_, tiling_), [&] {
      return ModuleSource{CudaSource(program_, tiling_), tiling_.block, shared_bytes_};
    });
    return module_->Pending();
  }

  absl::StatusOr<size_t> WorkspaceBytes(const StreamContext& context) const override {
    return is_empty() ? 0 : Partials(program_, PartsOf(WalkOn(context))).bytes;
  }

  absl::Status Run(const StreamContext& context, const KernelArgs& args) const override {
    if (is_empty()) return absl::OkStatus();
    const Walk walk = WalkOn(context);
    const Partials::Counts parts = PartsOf(walk);
    const auto [blocks, tiles, chunks] = parts;
    WEIR_RETURN_IF_ERROR(ToInt(blocks, "the number of thread blocks").status());
    absl::InlinedVector<int64_t, 32> arguments = {
        tiling_.rows,
        tiling_.cols,
        program_.rows * program_.cols,
        tiling_.group,
        walk.groups,
        tiles,
        chunks,
        walk.streams.length,
        walk.streams.across,
        args.scalars.are_on_device ? Word(args.scalars.words) : 0};
    const size_t first_word = arguments.size();
    arguments.resize(first_word + ArgumentLayout(program_).size());
    FillWords(args, Partials(program_, parts), &arguments[first_word]);

    const CudaModule& code = *module_->code();
    WEIR_RETURN_IF_ERROR(code.Launch(CudaModule::kMain, context.stream, blocks, 1, arguments.data(),
                                     RoundUp(walk.groups * tiling_.group, 32)));
    int64_t most_to_join = 0;
    for (const Store& store : program_.stores) {
      if (!store.reducer.has_value() || parts[static_cast<int>(store.axis)] == 1) continue;
      most_to_join = std::max(most_to_join, program_.VectorLength(store) * store.vector.count);
    }
    if (most_to_join == 0) return absl::OkStatus();
    return code.Launch(
        CudaModule::kJoin, context.stream,
        std::min<int64_t>(CeilDiv<int64_t>(most_to_join, 4), 8L * context.multiprocessors),
        program_.output_count, arguments.data());
  }

 private:
  bool is_empty() const { return program_.rows == 0 || program_.cols == 0; }

  Walk WalkOn(const StreamContext& context) const {
    return ChooseWalk(
        program_, tiling_,
        int64_t{module_->code()->blocks_per_multiprocessor()} * context.multiprocessors);
  }

  Partials::Counts PartsOf(const Walk& walk) const {
    return {tiling_.tiles * walk.chunks, tiling_.tiles, walk.chunks};
  }

  void FillWords(const KernelArgs& args, const Partials& partials, int64_t* words) const {
    const ArgumentLayout layout(program_);
    for (int i = 0; i < program_.input_count; ++i) words[i] = TaggedAddress(args.inputs[i]);
    for (int i = 0; i < std::ssize(program_.layouts); ++i)
      words[layout.Stride(i)] = program_.layouts[i].stride;
    for (const Store& store : program_.stores) {
      const int output = store.vector.matrix;
      words[layout.Output(output)] = Word(args.outputs[output].data);
      words[layout.States(output)] =
          Word(args.workspace) + static_cast<int64_t>(partials.offsets[output]);
      words[layout.ReducedCount(output)] = program_.ReducedCount(store);
    }
    if (!args.scalars.are_on_device)
      std::copy_n(args.scalars.words, program_.scalar_count, words + layout.FirstScalar());
  }

  const Program program_;
  ModuleCache& modules_;
  const Tiling tiling_;
  const size_t shared_bytes_;
  std::shared_ptr<Module> module_;
};

}  // namespace

std::unique_ptr<Kernel> MakeCudaFused(Program program, bool is_aligned, ModuleCache& modules) {
  return std::make_unique<CudaFused>(std::move(program), is_aligned, modules);
}

}  // namespace weir
