// A table under a long stream of changes.

#include <deque>
#include <limits>
#include <numeric>
#include <random>
#include <thread>

#include "absl/flags/flag.h"
#include "tests/support/runtime_test.h"

ABSL_FLAG(int64_t, table_changes, 10000, "How many changes each test of a live table makes");

namespace weir {
namespace {

constexpr int64_t kCapacity = 4096;
constexpr int64_t kWidth = 512;
constexpr size_t kTableBytes = kCapacity * (kWidth * sizeof(float) + sizeof(int32_t));
constexpr int64_t kBest = 10;
constexpr double kNever = -std::numeric_limits<double>::infinity();

// Each row and query is one of a few kinds of vector. Their scores are whole, and often tie.
class Kinds {
 public:
  static constexpr int kCount = 97;

  Kinds() {
    std::minstd_rand random(1);
    for (std::vector<float>& cells : vectors_) {
      for (int64_t i = 0; i < kWidth; ++i) cells.push_back(static_cast<float>(random() % 7) - 3);
    }
    for (int a = 0; a < kCount; ++a) {
      for (int b = 0; b < kCount; ++b) {
        scores_[a][b] =
            std::inner_product(vectors_[a].begin(), vectors_[a].end(), vectors_[b].begin(), 0.0F);
      }
    }
  }

  // The vector, and its kind as an attribute.
  std::vector<HostMatrix> Row(int kind) const {
    return {HostMatrix::Dense(1, kWidth, vectors_[kind]), HostMatrix::Dense<int32_t>(1, 1, {kind})};
  }
  double Score(int a, int b) const { return scores_[a][b]; }

 private:
  std::array<std::vector<float>, kCount> vectors_;
  std::array<std::array<float, kCount>, kCount> scores_ = {};
};

struct Change {
  int64_t id = 0;
  int kind = 0;  // Negative if the row is erased.
};

struct Answer {
  int64_t version;
  int query;
  std::vector<double> ids, scores;
};

class LiveTableTest : public RuntimeTest {
 protected:
  // A copy of the table would fit.
  void SetUp() override {
    RuntimeTest::SetUp();
    if (IsSkipped()) return;
    runtime_.emplace(GetParam(), RuntimeOptions{.device_memory = 3 * kTableBytes});
    const absl::StatusOr<LiveTable> table =
        (*runtime_)->CreateTable({{{kWidth, DType::kFloat}, {1, DType::kInt32}}, kCapacity});
    ASSERT_OK(table);
    table_ = *table;
  }

  // Changes only the rows that it has appended, and keeps those to about `most`.
  void Write(std::vector<int64_t>& own, size_t most, int64_t changes, uint64_t seed) {
    std::minstd_rand random(seed);
    for (int64_t i = 0; i < changes; ++i) {
      int kind = static_cast<int>(random() % Kinds::kCount);
      absl::StatusOr<TableCommit> commit;
      int64_t id = 0;
      if (own.size() < most) {
        ASSERT_OK(commit = table_->Append(kinds_.Row(kind)));
        id = own.emplace_back(commit->ids[0]);
      } else {
        std::swap(own[random() % own.size()], own.back());
        id = own.back();
        if (random() % 2 == 0) {
          own.pop_back();
          kind = -1;
        }
        ASSERT_OK(commit = kind < 0 ? table_->Erase({id}) : table_->Update({id}, kinds_.Row(kind)));
      }
      log_.at(commit->version - 1) = {id, kind};
    }
  }

  // Among the rows whose kind is at least half the query's.
  Answer Search(const TableSnapshot& snapshot, int query, Priority priority) const {
    const Matrix scores = MatMul(FromHost(kinds_.Row(query)[0]), Transpose(snapshot.columns[0]));
    const Matrix allowed = And(snapshot.live, snapshot.columns[1] >= query / 2);
    const TopKResult best = TopK(Where(Transpose(allowed), scores, kNever), kBest, Axis::kEachRow);
    const auto results =
        WhenAll((*runtime_)->Submit({best.indices, best.values}, {.priority = priority}))
            .Get(kPatience);
    EXPECT_OK(results);
    if (!results.ok()) return {snapshot.version, query};
    return {snapshot.version, query, CellsOf((*results)[0]), CellsOf((*results)[1])};
  }

  void CheckByBruteForce(std::vector<Answer> answers) const {
    std::ranges::sort(answers, {}, &Answer::version);
    std::vector<int> rows(kCapacity, -1);
    int64_t version = 0;
    for (const Answer& answer : answers) {
      for (; version < answer.version; ++version) rows[log_[version].id] = log_[version].kind;
      std::vector<std::pair<double, int64_t>> ranked;
      for (int64_t id = 0; id < kCapacity; ++id) {
        const bool passes = rows[id] >= answer.query / 2;
        ranked.emplace_back(passes ? -kinds_.Score(answer.query, rows[id]) : -kNever, id);
      }
      std::ranges::partial_sort(ranked, ranked.begin() + kBest);
      for (int64_t rank = 0; rank < kBest; ++rank) {
        ASSERT_EQ(answer.ids.at(rank), ranked[rank].second) << "at version " << version;
        ASSERT_EQ(answer.scores.at(rank), -ranked[rank].first) << "at version " << version;
      }
    }
  }

  const int64_t changes_ = absl::GetFlag(FLAGS_table_changes);
  const Kinds kinds_;
  std::vector<Change> log_ = std::vector<Change>(kCapacity + changes_);  // By version, from 1.
  std::optional<TestRuntime> runtime_;
  std::optional<LiveTable> table_;
};
WEIR_ON_EVERY_DEVICE(LiveTableTest);

TEST_P(LiveTableTest, SixteenReadersEachSeeOneVersionWithinTheMemoryBound) {
  constexpr int kReaders = 16;
  constexpr int kWriters = 2;
  constexpr int64_t kChangesForAnswer = 20;  // Neither side runs away from the other.
  constexpr int64_t kShare = kCapacity / kWriters;
  std::array<std::vector<int64_t>, kWriters> own;
  for (int i = 0; i < kWriters; ++i) Write(own[i], kShare, kShare, i + 1);
  const TableSnapshot first = table_->Snapshot();

  std::atomic<int64_t> answered = 0;
  std::array<std::vector<Answer>, kReaders> answers;
  const auto read = [&](const std::stop_token& stop, int reader) {
    std::minstd_rand random(reader + 1);
    std::deque<TableSnapshot> recent;
    while (!stop.stop_requested()) {
      recent.push_front(table_->Snapshot());
      if (recent.size() > 2) recent.pop_back();
      answers[reader].push_back(Search(random() % 8 == 0 ? recent.back() : recent.front(),
                                       static_cast<int>(random() % Kinds::kCount),
                                       static_cast<Priority>(reader % 3)));
      ++answered;
      answered.notify_all();
    }
  };
  const auto write = [&](int writer) {
    for (int64_t round = 0; round < changes_ / kWriters / kChangesForAnswer; ++round) {
      for (int64_t seen = 0; (seen = answered) < round * kWriters;) answered.wait(seen);
      Write(own[writer], kShare, kChangesForAnswer, 10 + round * kWriters + writer);
    }
  };
  {
    std::array<std::jthread, kReaders> readers;
    std::array<std::jthread, kWriters> writers;  // These end first.
    for (int i = 0; i < kReaders; ++i) readers[i] = std::jthread(read, i);
    for (int i = 0; i < kWriters; ++i) writers[i] = std::jthread(write, i);
  }

  std::vector<Answer> all = {Search(first, 0, Priority::kNormal),
                             Search(table_->Snapshot(), 0, Priority::kNormal)};
  for (const std::vector<Answer>& some : answers) all.insert(all.end(), some.begin(), some.end());
  RecordProperty("answers", all.size());
  CheckByBruteForce(std::move(all));
  const RuntimeStats stats = (*runtime_)->stats();
  RecordProperty("peak_per_mille", stats.peak_device_bytes * 1000 / kTableBytes);
  EXPECT_LE(stats.peak_device_bytes + stats.host_bytes, kTableBytes / 4 * 5);
  EXPECT_EQ(table_->Snapshot().live.rows(), kCapacity);
}

TEST_P(LiveTableTest, AnOldSnapshotKeepsEachRowOnceHoweverOftenItChanges) {
  constexpr int64_t kChanging = kCapacity / 16;
  std::vector<int64_t> still;
  std::vector<int64_t> changing;
  Write(still, kCapacity, kCapacity - kChanging, 1);
  Write(changing, kChanging, kChanging, 2);
  const TableSnapshot first = table_->Snapshot();
  const auto heap_bytes = [&] {
    Search(table_->Snapshot(), 0, Priority::kNormal);
    (*runtime_)->stats();
    return HeapBytes();
  };
  for (int i = 0; i < 3; ++i) heap_bytes();  // Its plan and its lane stay.
  const size_t before = heap_bytes();
  Write(changing, kChanging, changes_, 3);
  EXPECT_LE(heap_bytes(), before + kTableBytes / 4);
  CheckByBruteForce(
      {Search(first, 5, Priority::kNormal), Search(table_->Snapshot(), 5, Priority::kNormal)});
}

}  // namespace
}  // namespace weir
