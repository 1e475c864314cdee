// Searches from four threads, while another changes the table.

#include <chrono>
#include <condition_variable>
#include <future>
#include <limits>
#include <random>
#include <thread>

#include "bench/harness.h"

namespace bench {
namespace {

using weir::DType;
using weir::HostMatrix;
using weir::Matrix;

constexpr int kReaders = 4;
constexpr int kSearchesEach = 100;
constexpr int64_t kQueries = 16;
constexpr int64_t kSpareRows = 1024;

struct LiveWorkload {
  int64_t rows, width;
  int changes_per_second;
};

HostMatrix NormalOnHost(weir::Runtime& runtime, int64_t rows, int64_t cols, uint64_t seed,
                        double scale = 1) {
  return Must(runtime.Submit(weir::RandomNormal(rows, cols, {seed, DType::kHalf}) * scale).Get());
}

// The queries are a new input each time, so nothing comes from the cache.
HostMatrix BestIds(weir::Runtime& runtime, const HostMatrix& queries, const Matrix& corpus,
                   const Matrix* live) {
  Matrix scores = MatMul(weir::FromHost(queries), Transpose(corpus));
  if (live != nullptr)
    scores = Where(Transpose(*live), scores, -std::numeric_limits<double>::infinity());
  const weir::TopKResult best = TopK(scores, 10, weir::Axis::kEachRow);
  return Must(WhenAll(runtime.Submit({best.indices, best.values})).Get())[0];
}

// Appends, updates and erases in turn, a row at a time. Its rows are long, and so among the best.
class Writer {
 public:
  Writer(weir::Runtime& runtime, const weir::LiveTable& table, const LiveWorkload& work)
      : table_(table),
        work_(work),
        spares_(NormalOnHost(runtime, kSpareRows, work.width, 3, /*scale=*/2)),
        live_(work.rows + kSpareRows) {
    std::fill_n(live_.begin(), work.rows, 1);
  }

  void RunUntil(const std::stop_token& stop) {
    const auto start = std::chrono::steady_clock::now();
    const std::chrono::duration<double> interval(1.0 / work_.changes_per_second);
    std::mutex mutex;
    std::unique_lock lock(mutex);
    for (int turn = 1; !stop.stop_requested(); ++turn) {
      Change();
      std::condition_variable_any().wait_until(lock, stop, start + turn * interval,
                                               [] { return false; });
    }
    seconds_ += std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }

  double rate() const { return static_cast<double>(changes_) / seconds_; }

  // What the table should be now, without a table.
  Matrix Applied(const Matrix& corpus) const {
    const auto column = [](const std::vector<int64_t>& cells) {
      return weir::FromHost(HostMatrix::Dense(std::ssize(cells), 1, cells));
    };
    return ScatterRows(weir::RBind({corpus, weir::Fill(kSpareRows, work_.width, 0, DType::kHalf)}),
                       column(ids_), GatherRows(weir::FromHost(spares_), column(sources_)));
  }
  Matrix Live() const { return weir::FromHost(HostMatrix::Dense(std::ssize(live_), 1, live_)); }

 private:
  void Change() {
    int64_t id = 0;
    do id = static_cast<int64_t>(random_() % live_.size());
    while (live_[id] == 0);
    const int64_t kind = changes_++ % 3;
    live_[id] = kind != 2 ? 1 : 0;
    if (kind == 2) return Must(table_.Erase({id}).status());
    const int64_t source = sources_.emplace_back(random_() % kSpareRows);
    const HostMatrix row =
        HostMatrix::Shared({1, work_.width, DType::kHalf},
                           {spares_.cells(), &spares_.values<weir::Half>()[source * work_.width]});
    if (kind == 0) id = Must(table_.Append({row})).ids[0];
    if (kind == 1) Must(table_.Update({id}, {row}));
    live_[ids_.emplace_back(id)] = 1;
  }

  weir::LiveTable table_;
  const LiveWorkload work_;
  const HostMatrix spares_;
  std::mt19937_64 random_{1};
  std::vector<uint8_t> live_;
  std::vector<int64_t> ids_, sources_;  // Of each row that it has written.
  int64_t changes_ = 0;
  double seconds_ = 0;
};

void SearchLive(benchmark::State& state, const LiveWorkload& work) {
  const auto runtime = CudaRuntime();
  const HostMatrix rows = NormalOnHost(*runtime, work.rows, work.width, 1);
  const HostMatrix queries = NormalOnHost(*runtime, kQueries, work.width, 2);
  const Matrix plain = Resident(*runtime, weir::FromHost(rows));
  weir::LiveTable table =
      Must(runtime->CreateTable({{{work.width, DType::kHalf}}, work.rows + kSpareRows}));
  const auto search_table = [&] {
    const weir::TableSnapshot now = table.Snapshot();
    return BestIds(*runtime, queries, now.columns[0], &now.live);
  };
  const auto start = std::chrono::steady_clock::now();
  Must(table.Append({rows}));
  Must(runtime->Pin(table.Snapshot().columns).Get());
  state.counters["load_ms"] =
      std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();

  const auto read = [](const auto& search) {
    OnThreads(kReaders, [&](int) {
      for (int i = 0; i < kSearchesEach; ++i) search();
    });
  };
  Writer writer(*runtime, table, work);
  const auto read_beside_writer = [&] {
    std::packaged_task<void(std::stop_token)> write(std::bind_front(&Writer::RunUntil, &writer));
    std::future<void> written = write.get_future();
    {
      const std::jthread thread(std::move(write));
      read(search_table);
    }
    written.get();
  };
  const auto search_plain = [&] { return BestIds(*runtime, queries, plain, nullptr); };
  Measure(state, {{"weir_ms", read_beside_writer},
                  {"reference_ms", [&] { read(search_table); }},
                  {"plain_matrix_ms", [&] { read(search_plain); }}});
  state.counters["changes_per_s"] = writer.rate();
  if (writer.rate() < 0.98 * work.changes_per_second)
    throw std::runtime_error("the writer fell behind");

  const Matrix live = writer.Live();
  const HostMatrix expected =
      BestIds(*runtime, queries, Resident(*runtime, writer.Applied(plain)), &live);
  const HostMatrix found = search_table();
  for (int64_t i = 0; i < found.shape().cells(); ++i)
    CheckNear(found.at(i / found.cols(), i % found.cols()),
              expected.at(i / found.cols(), i % found.cols()), 0);
}

const bool kRegistered = [] {
  const std::pair<std::string, LiveWorkload> workloads[] = {
      {"search_live", {1000000, 384, 1000}},
      // Its neighbours, by rows x width and changes a second.
      {"search_live_neighbours/1000000x384_20000", {1000000, 384, 20000}},
      {"search_live_neighbours/50001x96_1000", {50001, 96, 1000}},
      {"search_live_neighbours/1500000x768_1000", {1500000, 768, 1000}}};
  for (const auto& [name, work] : workloads)
    Register(name, 7, [work](benchmark::State& state) { SearchLive(state, work); });
  return true;
}();

}  // namespace
}  // namespace bench
