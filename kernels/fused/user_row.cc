#include "kernels/fused/user_row.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>
#include <vector>

#include "absl/strings/substitute.h"
#include "async/parallel.h"
#include "base/dtype.h"
#include "base/shape.h"
#include "base/status.h"
#include "kernels/fused/program.h"

namespace weir {
namespace {

constexpr std::string_view kPrelude =
#include "kernels/fused/user_row_prelude.inc"
    ;
constexpr int kBlock = 256;
constexpr int64_t kWarpsPerBlock = kBlock / 32;

// Rows are dealt to workers, warps or chunks of a thread's time. To sum columns, each has a row of
// doubles in the workspace, so there are few enough to keep that small beside the input.
class UserRow : public Kernel {
 public:
  UserRow(UserRowSpec spec, int64_t most_workers, bool is_on_host)
      : Kernel({.name = spec.name, .has_user_body = is_on_host}),
        spec_(std::move(spec)),
        workers_(sums_cols() ? std::clamp<int64_t>(spec_.x.rows / 32, 1, most_workers)
                             : std::clamp<int64_t>(spec_.x.rows, 1, most_workers * 64)) {}

  absl::StatusOr<size_t> WorkspaceBytes(const StreamContext&) const override {
    return sums_cols() ? workers_ * spec_.width * sizeof(double) : 0;
  }

 protected:
  bool sums_cols() const { return spec_.sum == Axis::kEachCol; }
  const UserRowSpec& spec() const { return spec_; }
  int64_t workers() const { return workers_; }

 private:
  const UserRowSpec spec_;
  const int64_t workers_;
};

class CudaUserRow final : public UserRow {
 public:
  CudaUserRow(UserRowSpec spec, ModuleCache& modules)
      : UserRow(std::move(spec), 8192, /*is_on_host=*/false), modules_(modules) {}

  std::optional<Future<void>> Prepare() override {
    const std::string signature = absl::StrCat("row ", Name(spec().x.dtype), " ", spec().sides, " ",
                                               spec().scalars, " ", spec().body->source);
    module_ = modules_.Get(signature, [&] { return ModuleSource{UserRowSource(spec()), kBlock}; });
    return module_->Pending();
  }

  absl::Status Run(const StreamContext& context, const KernelArgs& args) const override {
    const auto word = [](const void* address) { return reinterpret_cast<intptr_t>(address); };
    // As Arguments in user_row.cuh, where each array has a spare element.
    std::vector<int64_t> words = {sums_cols()              ? 2
                                  : spec().sum.has_value() ? 1
                                                           : 0,
                                  spec().row_offset,
                                  spec().width,
                                  workers(),
                                  word(args.outputs[0].data),
                                  word(args.workspace),
                                  args.scalars.are_on_device ? word(args.scalars.words) : 0};
    for (const View& input : args.inputs) {
      words.insert(words.end(), {word(input.data), input.rows, input.cols});
    }
    words.insert(words.end(), {0, 0, 0});
    for (int i = 0; i < spec().scalars; ++i)
      words.push_back(args.scalars.are_on_device ? 0 : args.scalars.words[i]);
    words.push_back(0);
    const CudaModule& code = *module_->code();
    WEIR_RETURN_IF_ERROR(code.Launch(CudaModule::kMain, context.stream,
                                     CeilDiv(workers(), kWarpsPerBlock), 1, words.data()));
    if (!sums_cols()) return absl::OkStatus();
    return code.Launch(CudaModule::kJoin, context.stream,
                       std::min<int64_t>(spec().width / kWarpsPerBlock + 1, 1 << 16), 1,
                       words.data());
  }

 private:
  ModuleCache& modules_;
  std::shared_ptr<Module> module_;
};

template <typename T>
class CpuUserRow final : public UserRow {
 public:
  explicit CpuUserRow(UserRowSpec spec) : UserRow(std::move(spec), 64, /*is_on_host=*/true) {}

  absl::Status Run(const StreamContext&, const KernelArgs& args) const override {
    if (std::get<RowBody::Function<T>>(spec().body->on_cpu) == nullptr) return NoCpuBodyError();
    ParallelFor(workers(), 1, [&](int64_t begin, int64_t end) {
      for (int64_t worker = begin; worker < end; ++worker) RunWorker(worker, args);
    });
    const auto* partials = static_cast<const double*>(args.workspace);
    for (int64_t j = 0; sums_cols() && j < spec().width; ++j) {
      double sum = 0;
      for (int64_t worker = 0; worker < workers(); ++worker)
        sum += partials[worker * spec().width + j];
      args.outputs[0].as<T>()[j] = static_cast<T>(sum);
    }
    return absl::OkStatus();
  }

 private:
  void RunWorker(int64_t worker, const KernelArgs& args) const {
    const auto body = std::get<RowBody::Function<T>>(spec().body->on_cpu);
    const View& x = args.inputs[0];
    const int64_t width = spec().width;
    std::vector<T> scalars(spec().scalars);
    for (int i = 0; i < spec().scalars; ++i)
      scalars[i] = static_cast<T>(std::bit_cast<double>(args.scalars.words[i]));
    std::vector<SideInput<T>> sides;
    for (const View& side : args.inputs.subspan(1))
      sides.push_back({side.as<T>(), side.rows, side.cols});
    std::vector<T> summed(spec().sum.has_value() ? width : 0);
    double* const sums =
        sums_cols() ? static_cast<double*>(args.workspace) + worker * width : nullptr;
    if (sums_cols()) std::fill_n(sums, width, 0);
    T* const result = args.outputs[0].as<T>();
    const int64_t share = CeilDiv(x.rows, workers());
    for (int64_t row = worker * share; row < std::min((worker + 1) * share, x.rows); ++row) {
      body(x.as<T>() + row * x.cols, x.cols, sides.data(), scalars.data(), spec().row_offset + row,
           spec().sum.has_value() ? summed.data() : result + row * width, width);
      if (sums_cols()) {
        std::transform(summed.begin(), summed.end(), sums, sums, std::plus<double>());
      } else if (spec().sum.has_value()) {
        result[row] = static_cast<T>(std::accumulate(summed.begin(), summed.end(), 0.0));
      }
    }
  }
};

}  // namespace

std::string UserRowSource(const UserRowSpec& spec) {
  return absl::Substitute(R"(using T = $0;
constexpr int kSides = $1, kScalars = $2;
$3
extern "C" __global__ void __launch_bounds__($4) weir_main(const __grid_constant__ weir::Arguments a) {
  weir::AwaitEarlierKernels();
  weir::RunRows(a, [](const T* x, int64_t cols, const weir::SideInput* side, const T* scalar,
                      int64_t row, weir::EachColumn each) {
#line 1 "body"
$5
  });
}
)",
                          InfoOf(spec.x.dtype).source_name, spec.sides, spec.scalars, kPrelude,
                          kBlock, spec.body->source);
}

std::unique_ptr<Kernel> MakeUserRow(UserRowSpec spec, ModuleCache* modules) {
  if (modules != nullptr) return std::make_unique<CudaUserRow>(std::move(spec), *modules);
  return WithFloatType(spec.x.dtype, [&]<typename T>(T) -> std::unique_ptr<Kernel> {
    return std::make_unique<CpuUserRow<T>>(std::move(spec));
  });
}

}  // namespace weir
