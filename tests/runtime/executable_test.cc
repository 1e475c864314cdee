// An executable, with kernels that the runtime knows nothing about.

#include "runtime/executable/executable.h"

#include "device/cpu/cpu_device.h"
#include "lineage/node.h"
#include "lineage/value_store.h"
#include "runtime/executable/executable_cache.h"
#include "tests/support/runtime_test.h"

namespace weir {
namespace {

// Copies its input, and finds fault with it if it starts with a negative cell.
class CheckedCopy final : public Kernel {
 public:
  explicit CheckedCopy(Recording recording)
      : Kernel({.name = "CheckedCopy", .verdicts = 1, .recording = recording}) {}

  absl::Status Run(const StreamContext&, const KernelArgs& args) const override {
    const View& in = args.inputs[0];
    *args.verdict = {in.as<double>()[0] < 0 ? 1 : 0, 7, 7, 7};
    std::copy_n(in.as<double>(), in.cells(), args.outputs[0].as<double>());
    return absl::OkStatus();
  }
  absl::Status Judge(const Verdict& verdict) const override {
    return verdict[0] == 0 ? absl::OkStatus() : absl::OutOfRangeError("negative");
  }
};

// Two results, each from a step of its own on a fresh input.
class ExecutableTest : public testing::Test {
 protected:
  ExecutableTest() {
    graph_ = Gather(roots_, {}, [&](const NodePtr& node) -> absl::StatusOr<Claim> {
      if (node->kind() != Op::kInput) return Claim();
      return store_->CreateInput(node->key(), node->shape(), node->payload(), false, nullptr);
    });
    for (Vertex& vertex : graph_.vertices) vertex.is_fresh = static_cast<bool>(vertex.claim);
  }

  std::optional<RoutineCall> Pack(Recording recording) {
    const auto make = [&](PlanStep&, bool) { return std::make_unique<CheckedCopy>(recording); };
    Sightings drawn(16);
    return Executable(std::make_shared<Plan>(*MakePlan(graph_, {})), graph_, make)
        .Pack(graph_, {}, make, drawn);
  }

  const std::shared_ptr<ValueStore> store_ =
      std::make_shared<ValueStore>([](const std::shared_ptr<Value>&) {});
  const Nodes roots_ = NodesOf({Transpose(Uniformly(2, 3, 5)), Transpose(Uniformly(2, 3, -5))});
  Graph graph_;
};

TEST_F(ExecutableTest, AnyKernelsVerdictHasAPlaceInARoutineAndFailsOnlyItsOwnResult) {
  const std::optional<RoutineCall> call = Pack(Recording::kPlain);
  ASSERT_TRUE(call.has_value());
  Routine& routine = *call->routine;
  const std::unique_ptr<Device> cpu = CreateCpuDevice();
  const auto scratch = cpu->AllocateHost(routine.ScratchBytes({}, 1 << 20).value()).value();
  const auto pinned = cpu->AllocateHost(Routine::kPinnedBytes).value();
  const Routine::Places places = {static_cast<char*>(scratch.get()),
                                  static_cast<char*>(pinned.get())};
  routine.Stage(*call, places.pinned);
  ASSERT_OK(routine.Run({}, places, {}));
  EXPECT_TRUE(Near(CellsOf(routine.Answer(0, places.pinned).value()), std::vector(6, 5.0)));
  EXPECT_TRUE(Fails(routine.Answer(1, places.pinned), absl::StatusCode::kOutOfRange, "negative"));
}

TEST_F(ExecutableTest, TheKernelsSayWhetherAndHowItIsRecorded) {
  EXPECT_EQ(Pack(Recording::kPlain)->routine->recording(), Recording::kPlain);
  EXPECT_EQ(Pack(Recording::kCaptured)->routine->recording(), Recording::kCaptured);
  EXPECT_FALSE(Pack(Recording::kNever).has_value());
}

TEST_F(ExecutableTest, RequestsShareItsKernels) {
  int made = 0;
  const auto make = [&](PlanStep&, bool) {
    ++made;
    return std::make_unique<CheckedCopy>(Recording::kNever);
  };
  const Executable executable(std::make_shared<Plan>(*MakePlan(graph_, {})), graph_, make);
  EXPECT_EQ(executable.LaunchFor(graph_, 0, make).kernel,
            executable.LaunchFor(graph_, 0, make).kernel);
  EXPECT_EQ(made, 2);
}

TEST_F(ExecutableTest, AKernelThatFailedToCompileIsNotKept) {
  struct Uncompiled final : Kernel {
    Uncompiled() : Kernel({}) {}
    std::optional<Future<void>> Prepare() override {
      return Future<void>(absl::InternalError("no memory"));
    }
    absl::Status Run(const StreamContext&, const KernelArgs&) const override { return {}; }
  };
  bool compiles = false;
  const auto make = [&](PlanStep&, bool) -> std::unique_ptr<Kernel> {
    if (compiles) return std::make_unique<CheckedCopy>(Recording::kPlain);
    return std::make_unique<Uncompiled>();
  };
  ExecutableCache cache;
  const auto first = *cache.For(graph_, {}, make, /*will_recur=*/true);
  EXPECT_TRUE(first->LaunchFor(graph_, 0, make).compiled.has_value());
  EXPECT_FALSE(first->Pack(graph_, {}, make, cache.drawn()).has_value());
  compiles = true;
  const auto second = *cache.For(graph_, {}, make, /*will_recur=*/false);
  EXPECT_TRUE(second->Pack(graph_, {}, make, cache.drawn()).has_value());
  EXPECT_EQ(*cache.For(graph_, {}, make, /*will_recur=*/false), second);
  EXPECT_EQ(cache.plans(), 1);
}

}  // namespace
}  // namespace weir
