#include <algorithm>
#include <array>
#include <utility>

#include "base/host_memory.h"
#include "base/shape.h"
#include "base/status.h"
#include "device/cuda/cuda_status.h"
#include "kernels/dnn/convolution.h"
#include "kernels/dnn/cudnn.h"

namespace weir {
namespace {

using Dimensions = std::array<int64_t, 4>;

constexpr std::array<int64_t, 3> kIds = {'x', 'w', 'y'};

struct Problem : Convolution {
  int64_t images = 0;
  DType dtype = DType::kFloat;
};

// What cuDNN calls the parts of a pass.
struct PassNames {
  cudnnBackendDescriptorType_t operation;
  cudnnBackendAttributeName_t x, filters, y, convolution, alpha, beta;
};

#define WEIR_PASS(operation, pass, x, w, y)                      \
  {CUDNN_BACKEND_OPERATION_CONVOLUTION_##operation##_DESCRIPTOR, \
   CUDNN_ATTR_OPERATION_CONVOLUTION_##pass##_##x,                \
   CUDNN_ATTR_OPERATION_CONVOLUTION_##pass##_##w,                \
   CUDNN_ATTR_OPERATION_CONVOLUTION_##pass##_##y,                \
   CUDNN_ATTR_OPERATION_CONVOLUTION_##pass##_CONV_DESC,          \
   CUDNN_ATTR_OPERATION_CONVOLUTION_##pass##_ALPHA,              \
   CUDNN_ATTR_OPERATION_CONVOLUTION_##pass##_BETA}
constexpr PassNames kPasses[] = {WEIR_PASS(FORWARD, FORWARD, X, W, Y),
                                 WEIR_PASS(BACKWARD_DATA, BWD_DATA, DX, W, DY),
                                 WEIR_PASS(BACKWARD_FILTER, BWD_FILTER, X, DW, DY)};
#undef WEIR_PASS

struct Choice {
  CudnnDescriptor engine, plan;
  size_t workspace_bytes = 0;
};

struct Plans {
  std::shared_ptr<Cudnn> cudnn;
  std::vector<CudnnDescriptor> parts;  // That the plans were made from.
  std::vector<Choice> choices;         // Best first, each with less workspace than the one before.
};

// By default cuDNN may round floats to TF32, and add gradients up in any order. Transforms round
// too, and so are kept from a 1 x 1 filter, which they could not speed up.
bool IsAllowed(cudnnBackendNumericalNote_t note, const Problem& problem) {
  switch (note) {
    case CUDNN_NUMERICAL_NOTE_TENSOR_CORE:
      return problem.allow_tf32 || problem.dtype == DType::kDouble;
    case CUDNN_NUMERICAL_NOTE_FFT:
    case CUDNN_NUMERICAL_NOTE_WINOGRAD:
      return problem.geometry.taps() > 1;
    default:
      return note != CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS &&
             note != CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION &&
             note != CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC;
  }
}

// Follows cuDNN's heuristics and times nothing, so that every run makes the same choice. An engine
// that fails for want of memory is not passed over, since it may not fail the next time.
class Planner {
 public:
  Planner(const Problem& problem, Plans& plans)
      : problem_(problem), plans_(plans), cudnn_(*plans.cudnn) {}

  absl::Status Run() {
    WEIR_ASSIGN_OR_RETURN(const CudnnDescriptor operation,
                          WithFloatType(problem_.dtype, [&]<typename T>(T) {
                            return Operation<T>(ByType<T>(CUDNN_TYPE_FLOAT, CUDNN_TYPE_DOUBLE));
                          }));
    WEIR_ASSIGN_OR_RETURN(
        const CudnnDescriptor graph,
        Keep(cudnn_.Plan(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR, CUDNN_ATTR_OPERATIONGRAPH_HANDLE,
                         {CUDNN_ATTR_OPERATIONGRAPH_OPS, operation})));
    for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
      const absl::StatusOr<std::vector<CudnnDescriptor>> engines = Engines(graph, mode);
      WEIR_RETURN_IF_ERROR(Note(engines.status()));
      for (const CudnnDescriptor& engine : engines.value_or(std::vector<CudnnDescriptor>())) {
        WEIR_RETURN_IF_ERROR(Note(Consider(engine)));
        if (!plans_.choices.empty() && plans_.choices.back().workspace_bytes <= kSmallWorkspace)
          return absl::OkStatus();
      }
    }
    if (!plans_.choices.empty()) return absl::OkStatus();
    return absl::UnimplementedError(
        absl::StrCat("cuDNN has no repeatable engine of full precision for ", ToString(problem_),
                     refusal_.ok() ? "" : "; ", refusal_.message()));
  }

 private:
  static constexpr size_t kSmallWorkspace = 16 << 10;

  // Keeps the first refusal, and fails only if memory ran out.
  absl::Status Note(const absl::Status& status) {
    refusal_.Update(status);
    return absl::IsResourceExhausted(status) ? status : absl::OkStatus();
  }

  cudnnDataType_t type() const {
    return ByFloatType(problem_.dtype, CUDNN_DATA_FLOAT, CUDNN_DATA_DOUBLE);
  }

  absl::StatusOr<CudnnDescriptor> Keep(absl::StatusOr<CudnnDescriptor> part) {
    if (part.ok()) plans_.parts.push_back(*part);
    return part;
  }

  absl::StatusOr<CudnnDescriptor> Tensor(int64_t id, const Dimensions& sizes) {
    const Dimensions strides = {sizes[1] * sizes[2] * sizes[3], sizes[2] * sizes[3], sizes[3], 1};
    return Keep(
        cudnn_.Describe(CUDNN_BACKEND_TENSOR_DESCRIPTOR,
                        {{CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, type()},
                         {CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, sizes},
                         {CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, strides},
                         {CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, id},
                         {CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, int64_t{16}}}));
  }

  template <typename T>
  absl::StatusOr<CudnnDescriptor> Operation(cudnnBackendAttributeType_t scalar) {
    const auto& [channels, filters, down, across] = problem_.geometry;
    WEIR_ASSIGN_OR_RETURN(const auto x,
                          Tensor(kIds[0], {problem_.images, channels, down.size, across.size}));
    WEIR_ASSIGN_OR_RETURN(const auto w,
                          Tensor(kIds[1], {filters, channels, down.window, across.window}));
    WEIR_ASSIGN_OR_RETURN(const auto y, Tensor(kIds[2], {problem_.images, filters, down.outputs(),
                                                         across.outputs()}));
    const std::array padding = {down.padding, across.padding};
    const std::array dilation = {down.dilation, across.dilation};
    const std::array stride = {down.stride, across.stride};
    WEIR_ASSIGN_OR_RETURN(
        const auto convolution,
        Keep(cudnn_.Describe(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR,
                             {{CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, type()},
                              {CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE,
                               CUDNN_CROSS_CORRELATION},
                              {CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64, int64_t{2}},
                              {CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, CUDNN_TYPE_INT64, padding},
                              {CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, CUDNN_TYPE_INT64, padding},
                              {CUDNN_ATTR_CONVOLUTION_DILATIONS, CUDNN_TYPE_INT64, dilation},
                              {CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, CUDNN_TYPE_INT64, stride}})));
    const PassNames& names = kPasses[static_cast<int>(problem_.pass)];
    return Keep(cudnn_.Describe(names.operation, {{names.x, x},
                                                  {names.filters, w},
                                                  {names.y, y},
                                                  {names.convolution, convolution},
                                                  {names.alpha, scalar, T{1}},
                                                  {names.beta, scalar, T{0}}}));
  }

  absl::StatusOr<std::vector<CudnnDescriptor>> Engines(const CudnnDescriptor& graph,
                                                       cudnnBackendHeurMode_t mode) {
    constexpr int64_t kMostEngines = 256;
    WEIR_ASSIGN_OR_RETURN(
        const auto heuristics,
        Keep(cudnn_.Describe(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR,
                             {{CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph},
                              {CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode}})));
    return cudnn_.ReadDescriptors(heuristics, CUDNN_ATTR_ENGINEHEUR_RESULTS,
                                  CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, kMostEngines);
  }

  absl::Status Consider(const CudnnDescriptor& configured) {
    WEIR_ASSIGN_OR_RETURN(const auto engine,
                          cudnn_.ReadDescriptors(configured, CUDNN_ATTR_ENGINECFG_ENGINE,
                                                 CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1));
    std::array<cudnnBackendNumericalNote_t, 32> notes = {};
    WEIR_ASSIGN_OR_RETURN(const int64_t count,
                          cudnn_.Read(engine.at(0), CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
                                      CUDNN_TYPE_NUMERICAL_NOTE, absl::MakeSpan(notes)));
    const auto is_allowed = [&](cudnnBackendNumericalNote_t note) {
      return IsAllowed(note, problem_);
    };
    if (!std::all_of(notes.begin(), notes.begin() + count, is_allowed)) return absl::OkStatus();
    WEIR_ASSIGN_OR_RETURN(
        CudnnDescriptor plan,
        cudnn_.Plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR, CUDNN_ATTR_EXECUTION_PLAN_HANDLE,
                    {CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configured}));
    int64_t bytes = 0;
    WEIR_RETURN_IF_ERROR(cudnn_
                             .Read(plan, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64,
                                   absl::MakeSpan(&bytes, 1))
                             .status());
    if (plans_.choices.empty() || std::cmp_less(bytes, plans_.choices.back().workspace_bytes))
      plans_.choices.push_back({configured, std::move(plan), static_cast<size_t>(bytes)});
    return absl::OkStatus();
  }

  const Problem& problem_;
  Plans& plans_;
  Cudnn& cudnn_;
  absl::Status refusal_;
};

absl::StatusOr<std::shared_ptr<const void>> MakePlans(const Problem& problem, int ordinal) {
  const ScopedCudaThread scope(ordinal);
  auto plans = std::make_shared<Plans>();
  WEIR_ASSIGN_OR_RETURN(plans->cudnn, Cudnn::For(ordinal));
  const std::scoped_lock lock(plans->cudnn->planning_mutex());
  WEIR_RETURN_IF_ERROR(Planner(problem, *plans).Run());
  return plans;
}

class CudnnConvolution final : public Kernel {
 public:
  CudnnConvolution(const Problem& problem, ModuleCache& modules)
      : Kernel({.name = std::string(Name(problem.pass)), .recording = Recording::kCaptured}),
        problem_(problem),
        modules_(modules) {}

  std::optional<Future<void>> Prepare() override {
    module_ = modules_.GetBuilt(
        absl::StrCat(ToString(problem_), " ", problem_.images, " ", Name(problem_.dtype)),
        [problem = problem_](int ordinal) { return MakePlans(problem, ordinal); });
    return module_->Pending();
  }

  absl::StatusOr<size_t> WorkspaceBytes(const StreamContext&) const override {
    return plans().choices.back().workspace_bytes;
  }
  size_t OptionalWorkspaceBytes() const override {
    return RoundUp(plans().choices.front().workspace_bytes - plans().choices.back().workspace_bytes,
                   kBlockAlignment);
  }

  absl::Status Run(const StreamContext& context, const KernelArgs& args) const override {
    const auto fits = [&](const Choice& choice) {
      return choice.workspace_bytes <= args.workspace_bytes;
    };
    const auto [x, filters, y] = ConvOperands(problem_.pass, args);
    const std::array memory = {x, filters, y};
    Cudnn& cudnn = *plans().cudnn;
    WEIR_ASSIGN_OR_RETURN(
        const CudnnDescriptor operands,
        cudnn.Describe(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR,
                       {{CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, memory},
                        {CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, kIds},
                        {CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, args.workspace}}));
    return cudnn.Execute(context.stream, std::ranges::find_if(plans().choices, fits)->plan,
                         operands);
  }

 private:
  const Plans& plans() const { return *module_->code<Plans>(); }

  const Problem problem_;
  ModuleCache& modules_;
  std::shared_ptr<Module> module_;
};

}  // namespace

std::unique_ptr<Kernel> MakeCudnnConvolution(const Convolution& convolution, const KernelSpec& spec,
                                             ModuleCache& modules) {
  const Shape& first = spec.inputs[0];
  return std::make_unique<CudnnConvolution>(Problem{convolution, first.rows, first.dtype}, modules);
}

}  // namespace weir
