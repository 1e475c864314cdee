#include "kernels/dnn/pooling.h"

#include <array>

#include "base/dtype.h"
#include "base/status.h"
#include "kernels/dnn/pooling_loops.h"
#include "kernels/for_each.h"

namespace weir {
namespace {

template <typename T>
class Pooling final : public Kernel {
 public:
  Pooling(PoolPass pass, const Geometry& geometry, int64_t images)
      : Kernel({.name = std::string(Name(pass))}),
        pass_(pass),
        geometry_(geometry),
        planes_(images * geometry.channels) {}

  absl::StatusOr<size_t> WorkspaceBytes(const StreamContext&) const override {
    return pass_ == PoolPass::kMaxGradient ? planes_ * geometry_.output_plane() * sizeof(int32_t)
                                           : 0;
  }

  absl::Status Run(const StreamContext& context, const KernelArgs& args) const override {
    const int64_t across = geometry_.across.outputs();
    const int64_t plane = geometry_.output_plane();
    const auto for_outputs = [&](const auto& body) {
      return ForEach(context, planes_, plane, body, geometry_.taps());
    };
    const T* const in = args.inputs[0].as<T>();
    T* const out = args.outputs[0].as<T>();
    if (pass_ == PoolPass::kMax)
      return for_outputs(FindLargest<T>{geometry_, across, plane, in, out, nullptr});
    if (pass_ == PoolPass::kAverage)
      return for_outputs(AverageWindows<T>{geometry_, across, plane, in, out});
    int32_t* winners = nullptr;
    if (pass_ == PoolPass::kMaxGradient) {
      winners = static_cast<int32_t*>(args.workspace);
      WEIR_RETURN_IF_ERROR(for_outputs(
          FindLargest<T>{geometry_, across, plane, args.inputs[1].as<T>(), nullptr, winners}));
    }
    return ForEach(context, planes_, geometry_.input_plane(),
                   GatherGradients<T>{geometry_, across, plane, in, winners, out});
  }

 private:
  const PoolPass pass_;
  const Geometry geometry_;
  const int64_t planes_;
};

}  // namespace

std::string_view Name(PoolPass pass) {
  constexpr std::array kNames = {"MaxPool", "MaxPoolGradient", "AveragePool",
                                 "AveragePoolGradient"};
  return kNames[static_cast<int>(pass)];
}

std::unique_ptr<Kernel> MakePooling(PoolPass pass, const Geometry& geometry,
                                    const KernelSpec& spec) {
  const Shape& first = spec.inputs[0];
  return WithFloatType(first.dtype, [&]<typename T>(T) -> std::unique_ptr<Kernel> {
    return std::make_unique<Pooling<T>>(pass, geometry, first.rows);
  });
}

}  // namespace weir
