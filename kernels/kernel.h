// An operator for fixed shapes on one kind of device.

#ifndef WEIR_KERNELS_KERNEL_H_
#define WEIR_KERNELS_KERNEL_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "base/attributes.h"
#include "base/op.h"
#include "device/device.h"
#include "weir/future.h"
#include "weir/types.h"

namespace weir {

// What only the device can find out, such as a solver's `info`. Each kernel gives the words their
// meaning, and must write all that it reads.
using Verdict = std::array<int64_t, 4>;

// The numbers that may differ between runs of one kernel, such as constants and seeds. Each kernel
// gives the words their meaning.
struct Scalars {
  const int64_t* words = nullptr;
  // Then only the device may read them, so that a recorded launch finds each run's. Otherwise they
  // are in host memory, for a launch to take by value.
  bool are_on_device = false;
};

// All but the scalars is in the device's memory. Outputs, workspace and verdict start out as
// garbage, and overlap nothing. So may the inputs be garbage, if a step before has failed and
// nobody knows yet: a kernel must then still end, and stay inside its memory.
struct KernelArgs {
  absl::Span<const View> inputs;
  absl::Span<const View> outputs;
  void* workspace = nullptr;  // Aligned to kBlockAlignment.
  size_t workspace_bytes = 0;
  Verdict* verdict = nullptr;
  Scalars scalars;
};

// How a kernel's work can be put into a CUDA graph, and so replayed. Each asks more than the last.
enum class Recording : uint8_t {
  kPlain,     // It enqueues only through device/cuda/launching.h, as ForEach() and Launch() do.
  kCaptured,  // A library or a user launches some of it, so the stream must be captured.
  kLive,      // It never waits, but must be called for each run.
  kNever,     // It may wait for the device, or launch otherwise from one run to the next.
};

struct KernelTraits {
  std::string name;
  // Further workspace that makes it faster. It gets as much as the budget can spare.
  size_t optional_workspace = 0;
  // 1 for a verdict on all outputs. Any more, and each output has its own.
  size_t verdicts = 0;
  // Run() may wait for the device or for other threads, so it gets a thread and a stream to itself.
  bool blocking = false;
  // Users' code must never see garbage, so such a kernel waits for its inputs' verdicts.
  bool runs_user_code = false;
  // It calls a user's cell or row body on the host. That takes garbage, but may throw or not
  // return.
  bool has_user_body = false;
  Recording recording = Recording::kPlain;
  // For an operator that UsesLibrary(): this kernel takes its inputs as its KernelSpec has them,
  // with the bits that it would give for aligned, contiguous ones. If not, and they are otherwise,
  // another is made for copies of them.
  bool reads_any_layout = false;
};

// Immutable once prepared, and then run by any number of requests at once. A kernel with a sparse
// input or output is the exception: it serves one step, and learns its sizes before it runs.
class Kernel {
 public:
  explicit Kernel(KernelTraits traits) : traits_(std::move(traits)) {}
  virtual ~Kernel() = default;

  const KernelTraits& traits() const { return traits_; }

  // Starts any compiling, once, before Run(). Returns nothing if there is none to wait for.
  virtual std::optional<Future<void>> Prepare() { return std::nullopt; }

  // Only for a step with a sparse input or output, where the planner had estimates: these are the
  // inputs as they are.
  virtual void Learn(absl::Span<const Shape> /*inputs*/) {}
  // After that, the entries of a sparse output. With nothing, Run() is first called without
  // outputs, and must leave the count in the verdict's last word.
  virtual std::optional<int64_t> Entries(size_t /*output*/) const { return std::nullopt; }

  // The workspace that Run() cannot do without. Enqueues nothing.
  virtual absl::StatusOr<size_t> WorkspaceBytes(const StreamContext&) const { return 0; }

  // For a kernel that knows only once it is prepared.
  virtual size_t OptionalWorkspaceBytes() const { return traits_.optional_workspace; }

  // On CUDA, enqueues the work on the context's stream. On the CPU, does it.
  virtual absl::Status Run(const StreamContext& context, const KernelArgs& args) const = 0;

  // How long one run has taken the device. Only some are timed.
  virtual void NoteSeconds(double /*seconds*/) const {}

  // Reads a copy of the verdict, after the work has finished.
  virtual absl::Status Judge(const Verdict&) const { return absl::OkStatus(); }

 private:
  const KernelTraits traits_;
};

// An operator, applied to shapes that suit it. Any of them may have no cells.
struct KernelSpec {
  template <typename Attrs>
  Attrs attrs() const {
    return attributes.as<Attrs>();
  }
  // The cells from the start of one of an input's rows to the start of the next.
  int64_t StrideOf(size_t input) const {
    return input < strides.size() ? strides[input] : inputs[input].cols;
  }

  std::string_view name;  // Static.
  Attributes attributes;
  Method method;
  std::vector<Shape> inputs;
  std::vector<Shape> outputs;
  size_t slab_bytes = 0;  // PlanOptions::slab_bytes, for a kernel whose order depends on it.
  // Every input starts at a multiple of 16 bytes, and so does each row of one that has a stride of
  // its own. The rows of a contiguous input are as its width makes them.
  bool is_aligned = true;
  // By input, or empty if all are contiguous. See OpDef::ReadsColumnSlices().
  std::vector<int64_t> strides;
};

// Independent operators with one output each, as one kernel. It takes all their inputs, and gives
// their outputs, in order. Garbage in one member's inputs spoils no other's output.
struct BatchSpec {
  static constexpr size_t kMostMembers = 128;

  std::vector<KernelSpec> members;
};

class ModuleCache;

// What a kernel is made for.
struct Backend {
  DeviceKind device = DeviceKind::kCpu;
  ModuleCache* modules = nullptr;  // Only on CUDA.
  // The kernel must not keep a task alive, and is run only while something else does.
  bool borrows_tasks = false;
};

}  // namespace weir

#endif  // WEIR_KERNELS_KERNEL_H_
