// Dense, sparse, cancelled and bad requests from 64 threads, on four times the budget. Every answer
// is a whole number that is known.

#include <unistd.h>

#include <fstream>
#include <random>
#include <thread>

#include "absl/flags/flag.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "tests/support/runtime_test.h"

ABSL_FLAG(int, soak_seconds, 3, "How long the soak runs on each device");

namespace weir {
namespace {

using absl::StatusCode;

constexpr int kClients = 64;
constexpr int kBlocks = 128;  // Half are inputs, and half are held.
constexpr int64_t kSide = 64;
constexpr size_t kBudget = kBlocks * kSide * kSide * sizeof(double) / 4;

struct World {
  Runtime& runtime;
  std::vector<Matrix> blocks;  // Every cell of block i is i.
  Matrix band;                 // 1 on the diagonal, and 2 above it.
  Matrix weights;              // 16 x 16 ones.
  Variable version{Uniformly(4, 4, 1)};
  std::atomic<int64_t> right = 0, refused = 0, cut_short = 0;
};

struct Question {
  Matrix matrix;
  double answer = 0;  // In every cell.
  const char* error = nullptr;
};

Question Draw(World& world, std::minstd_rand& random) {
  const int i = static_cast<int>(random() % kBlocks);
  const int j = static_cast<int>(random() % 8);
  const Matrix& block = world.blocks[i];
  switch (random() % 11) {
    case 0:
      return {Sum(block * world.blocks[j] + 1), (i * j + 1.0) * kSide * kSide};
    case 1:
      return {MatMul(block, world.blocks[j]), 1.0 * i * j * kSide};
    case 2:
      return {Sum(MatMul(world.band, block)), i * (3.0 * kSide - 2) * kSide};
    case 3:
      return {Sum(MatMul(world.band * j, Transpose(world.band))), j * (9.0 * kSide - 8)};
    case 4:
      return {Sum(Solve(Fill(3, 3, 1), Uniformly(3, 1, i))) + block, 0, "singular"};
    case 5:
      return {block + Fill(2, 3, 1), 0, "64x64"};
    case 6:
      return {GatherRows(world.weights, Uniformly(2, 1, 12 + j, DType::kInt64)) * 5, 5,
              j >= 4 ? "GatherRows" : nullptr};
    case 7: {
      if (j == 0) world.version.Assign(Uniformly(4, 4, i + 1)).OnReady([](const absl::Status&) {});
      const Matrix version = world.version.Snapshot();
      return {version / Max(version), 1};
    }
    default:
      return {Relu(MatMul(Uniformly(1 + j, 16, i), world.weights) - 1) + 1,
              std::max(16.0 * i, 1.0)};
  }
}

void RunClient(World& world, int client, const std::stop_token& end) {
  std::minstd_rand random(client + 1);
  std::unique_ptr<Tenant> tenant;
  while (!end.stop_requested() && !testing::Test::HasFailure()) {
    if (client % 4 == 0 && tenant == nullptr) {
      tenant = world.runtime.CreateTenant(
          {.name = absl::StrCat(client), .held_bytes = kBudget / 8, .cached_bytes = kBudget / 16});
    }
    Question question = Draw(world, random);
    const auto fate = random() % 16;
    std::stop_source stop;
    const SubmitOptions options = {
        .reuse = random() % 8 > 0,
        .priority = static_cast<Priority>(random() % 3),
        .deadline =
            fate == 0 ? absl::Now() + absl::Microseconds(random() % 5000) : absl::InfiniteFuture(),
        .stop = stop.get_token()};
    if (random() % 8 == 0) question.matrix = world.runtime.Materialize(question.matrix, options);
    Future<HostMatrix> future = tenant != nullptr ? tenant->Submit(question.matrix, options)
                                                  : world.runtime.Submit(question.matrix, options);
    if (fate <= 2) absl::SleepFor(absl::Microseconds(random() % 2 * (random() % 2000)));
    if (fate == 1) stop.request_stop();
    if (fate == 2) tenant = nullptr;
    const absl::StatusOr<HostMatrix> result = future.Get(kPatience);
    if (fate <= 2 && (absl::IsCancelled(result.status()) ||
                      Fails(result, StatusCode::kDeadlineExceeded, "its deadline"))) {
      ++world.cut_short;
    } else if (question.error != nullptr) {
      EXPECT_TRUE(Fails(result, StatusCode::kInvalidArgument, question.error));
      ++world.refused;
    } else {
      ASSERT_OK(result);
      EXPECT_TRUE(Near(CellsOf(*result), std::vector(result->shape().cells(), question.answer)))
          << question.matrix;
      ++world.right;
    }
  }
}

Matrix Band() {
  std::vector<double> cells(kSide * kSide);
  for (int64_t i = 0; i < kSide; ++i) cells[i * kSide + i] = 1;
  for (int64_t i = 1; i < kSide; ++i) cells[(i - 1) * kSide + i] = 2;
  return ToSparse(FromHost(HostOf(kSide, kSide, cells)));
}

double ResidentMib() {
  int64_t size = 0;
  int64_t pages = 0;
  std::ifstream("/proc/self/statm") >> size >> pages;
  return static_cast<double>(pages * getpagesize()) / (1 << 20);
}

class SoakTest : public RuntimeTest {};
WEIR_ON_EVERY_DEVICE(SoakTest);

TEST_P(SoakTest, EveryAnswerIsRightAndMemoryStaysFlat) {
  const TestRuntime runtime(GetParam(), {.device_memory = kBudget});
  const absl::Duration length = absl::Seconds(absl::GetFlag(FLAGS_soak_seconds));
  {
    World world = {.runtime = *runtime,
                   .band = runtime->Materialize(Band()),
                   .weights = runtime->Materialize(Fill(16, 16, 1))};
    for (int i = 0; i < kBlocks; ++i) {
      world.blocks.push_back(i % 2 == 0 ? Uniformly(kSide, kSide, i)
                                        : runtime->Materialize(Fill(kSide, kSide, i)));
    }
    std::vector<std::jthread> clients(kClients);
    for (int i = 0; i < kClients; ++i)
      clients[i] = std::jthread([&, i](const std::stop_token& end) { RunClient(world, i, end); });
    absl::SleepFor(length / 3);
    const double settled = ResidentMib();
    absl::SleepFor(length * 2 / 3);
    const double last = ResidentMib();
    for (std::jthread& client : clients) client.request_stop();
    clients.clear();

    const RuntimeStats stats = runtime->stats();
    std::cout << world.right << " right, " << world.refused << " bad, " << world.cut_short
              << " cut short, " << stats.replays << " replayed, " << stats.evictions
              << " evictions; " << settled << " MiB after a third, " << last << " at the end\n";
    EXPECT_GT(world.right, 0);
    EXPECT_GT(stats.spilled_bytes, 0);
    EXPECT_LE(stats.peak_device_bytes, kBudget);
    // A short run is still filling its caches and starting its threads.
    if (length >= absl::Minutes(1)) {
      EXPECT_LT(last, settled * 1.05 + 16);
      EXPECT_GT(std::min({world.refused.load(), world.cut_short.load(), stats.replays}), 0);
    }
  }
  const auto in_use = [&] {
    EXPECT_OK(runtime->TrimCache().Get(kPatience));
    const RuntimeStats now = runtime->stats();
    return now.device_bytes + now.host_bytes + now.queued;
  };
  for (const absl::Time end = absl::Now() + kPatience; in_use() > 0 && absl::Now() < end;)
    std::this_thread::yield();
  EXPECT_EQ(in_use(), 0);
}

}  // namespace
}  // namespace weir
