#include "kernels/slabs.h"

#include <algorithm>
#include "base/shape.h"
#include "base/status.h"
#include "kernels/dense/move.h"
#include "kernels/dense/states.h"
#include "kernels/workspace.h"

namespace weir {
namespace {

bool IsCutInput(const SlabbedSpec& spec, size_t input) {
  return input % (spec.inputs.size() / spec.members) < spec.slabs.cut_inputs;
}

int64_t SlabHeight(const SlabbedSpec& spec, int64_t top) {
  return std::min(spec.slabs.rows, spec.inputs[0].rows - top);
}

Shape WithRows(Shape shape, int64_t rows) {
  shape.rows = rows;
  return shape;
}

View RowsFrom(const View& view, int64_t stride, int64_t top, int64_t rows) {
  return {WithRows(view, rows), static_cast<char*>(view.data) + top * stride * SizeOf(view.dtype)};
}

// The last slab may be lower, and so have another kind of kernel.
KernelTraits TraitsOfAll(const std::vector<std::unique_ptr<Kernel>>& kernels) {
  KernelTraits traits = kernels[0]->traits();
  traits.optional_workspace = 0;
  traits.recording = std::max(traits.recording, kernels.back()->traits().recording);
  return traits;
}

class Slabbed final : public Kernel {
 public:
  Slabbed(SlabbedSpec spec, std::vector<std::unique_ptr<Kernel>> kernels)
      : Kernel(TraitsOfAll(kernels)), spec_(std::move(spec)), kernels_(std::move(kernels)) {}

  std::optional<Future<void>> Prepare() override { return PrepareAll(kernels_); }

  absl::StatusOr<size_t> WorkspaceBytes(const StreamContext& context) const override {
    size_t most = 0;
    for (const std::unique_ptr<Kernel>& kernel : kernels_) {
      WEIR_ASSIGN_OR_RETURN(const size_t bytes, WorkspaceOf(*kernel, context));
      most = std::max(most, bytes);
    }
    WorkspaceCursor cursor;
    Lay(cursor);
    return cursor.used() + most;
  }

  absl::Status Run(const StreamContext& context, const KernelArgs& args) const override {
    WorkspaceCursor cursor(args.workspace);
    const Spares spares = Lay(cursor);
    for (size_t slab = 0; slab < kernels_.size(); ++slab) {
      const int64_t top = static_cast<int64_t>(slab) * spec_.slabs.rows;
      const bool adds = spec_.slabs.is_summed && slab > 0;
      Views inputs(args.inputs.begin(), args.inputs.end());
      Views outputs(args.outputs.begin(), args.outputs.end());
      for (size_t i = 0; i < inputs.size(); ++i) {
        const bool is_cut = IsCutInput(spec_, i);
        if (is_cut) inputs[i] = RowsFrom(inputs[i], spec_.strides[i], top, SlabHeight(spec_, top));
        if (!spec_.irregular[i].has_value()) continue;
        const View copy = {inputs[i], spares.copies[*spec_.irregular[i]]};
        const View whole = {{copy.rows, spec_.strides[i], copy.dtype}, inputs[i].data};
        if (spec_.irregular[i] == i && (is_cut || slab == 0))
          WEIR_RETURN_IF_ERROR(CopyRectangle(context, {copy}, {whole}, copy.rows, copy.cols));
        inputs[i] = copy;
      }
      for (size_t i = 0; i < outputs.size() && spec_.slabs.rows > 0; ++i) {
        if (!spec_.slabs.is_summed)
          outputs[i] = RowsFrom(outputs[i], outputs[i].cols, top, SlabHeight(spec_, top));
        if (adds) outputs[i].data = spares.parts[i];
      }
      const Kernel& kernel = *kernels_[slab];
      size_t workspace_bytes = args.workspace_bytes - cursor.used();
      if (kernels_.size() > 1) {
        WEIR_ASSIGN_OR_RETURN(workspace_bytes, WorkspaceOf(kernel, context));
      }
      WEIR_RETURN_IF_ERROR(
          kernel.Run(context, {inputs, outputs, static_cast<char*>(args.workspace) + cursor.used(),
                               workspace_bytes, args.verdict, args.scalars}));
      for (size_t i = 0; adds && i < outputs.size(); ++i)
        WEIR_RETURN_IF_ERROR(AddCells(context, args.outputs[i], outputs[i]));
    }
    return absl::OkStatus();
  }

  absl::Status Judge(const Verdict& verdict) const override { return kernels_[0]->Judge(verdict); }

 private:
  using Views = absl::InlinedVector<View, 4>;

  struct Spares {
    absl::InlinedVector<void*, 4> copies, parts;  // By input, and by output.
  };

  Spares Lay(WorkspaceCursor& cursor) const {
    Spares spares;
    for (size_t i = 0; i < spec_.inputs.size(); ++i) {
      const Shape shape =
          IsCutInput(spec_, i) ? WithRows(spec_.inputs[i], spec_.slabs.rows) : spec_.inputs[i];
      spares.copies.push_back(cursor.Take<char>(spec_.irregular[i] == i ? shape.bytes() : 0));
    }
    for (const Shape& shape : spec_.outputs)
      spares.parts.push_back(cursor.Take<char>(spec_.slabs.is_summed ? shape.bytes() : 0));
    return spares;
  }

  absl::StatusOr<size_t> WorkspaceOf(const Kernel& kernel, const StreamContext& context) const {
    WEIR_ASSIGN_OR_RETURN(const size_t required, kernel.WorkspaceBytes(context));
    const size_t optional = std::min(kernel.OptionalWorkspaceBytes(), spec_.slabs.most_workspace);
    return RoundUp(required, kBlockAlignment) + optional / kBlockAlignment * kBlockAlignment;
  }

  const SlabbedSpec spec_;
  const std::vector<std::unique_ptr<Kernel>> kernels_;  // One for each slab.
};

std::vector<std::unique_ptr<Kernel>> MakeEach(const SlabbedSpec& spec, MakeSlabKernel make,
                                              bool reads_copies) {
  std::vector<std::unique_ptr<Kernel>> kernels;
  if (spec.slabs.rows == 0) kernels.push_back(make(spec.inputs, spec.outputs, 0, reads_copies));
  for (int64_t top = 0; spec.slabs.rows > 0 && top < spec.inputs[0].rows; top += spec.slabs.rows) {
    std::vector<Shape> inputs = spec.inputs;
    std::vector<Shape> outputs = spec.outputs;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (IsCutInput(spec, i)) inputs[i].rows = SlabHeight(spec, top);
    }
    for (Shape& output : outputs) {
      if (!spec.slabs.is_summed) output.rows = SlabHeight(spec, top);
    }
    kernels.push_back(make(inputs, outputs, top, reads_copies));
  }
  return kernels;
}

}  // namespace

std::optional<Future<void>> PrepareAll(absl::Span<const std::unique_ptr<Kernel>> kernels) {
  std::vector<Future<void>> pending;
  for (const std::unique_ptr<Kernel>& kernel : kernels) {
    if (std::optional<Future<void>> compiled = kernel->Prepare())
      pending.push_back(*std::move(compiled));
  }
  if (pending.empty()) return std::nullopt;
  return pending.size() == 1 ? std::move(pending[0]) : WhenAll(std::move(pending));
}

std::unique_ptr<Kernel> MakeSlabbed(SlabbedSpec spec, MakeSlabKernel make) {
  std::vector<std::unique_ptr<Kernel>> kernels = MakeEach(spec, make, /*reads_copies=*/false);
  const auto minds_layout = [](const auto& kernel) { return !kernel->traits().reads_any_layout; };
  if (spec.slabs.uses_library && std::ranges::any_of(kernels, minds_layout) &&
      std::ranges::any_of(spec.irregular, &std::optional<size_t>::has_value)) {
    kernels = MakeEach(spec, make, /*reads_copies=*/true);
  } else {
    spec.irregular.assign(spec.inputs.size(), std::nullopt);
  }
  return std::make_unique<Slabbed>(std::move(spec), std::move(kernels));
}

}  // namespace weir
