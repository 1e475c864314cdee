// A small executable's packed form: one unit of work, with a fixed layout in memory.

#ifndef WEIR_RUNTIME_EXECUTABLE_ROUTINE_H_
#define WEIR_RUNTIME_EXECUTABLE_ROUTINE_H_

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/types/span.h"
#include "kernels/kernel.h"
#include "lineage/task_call.h"
#include "planner/plan.h"
#include "planner/signature.h"
#include "runtime/executable/time_shares.h"
#include "weir/host_matrix.h"

namespace weir {

struct RoutineCall;

// Its values never become Values. They lie in one scratch block: an inbox of fresh inputs and
// scalars, an outbox of results and verdicts, intermediates, and a workspace. The two boxes travel
// through pinned memory. So what it launches depends only on its Places, and can be recorded and
// replayed.
//
// It serves any graph with its executable's signature and the same fresh inputs. Immutable once it
// is sized, and thread-safe.
class Routine {
 public:
  static constexpr size_t kMostSteps = 1 << 16;
  static constexpr size_t kMostResults = 64;
  // Of the staged inputs, of the scalars, and of the outbox.
  static constexpr size_t kBoxBytes = size_t{256} << 10;
  // The pinned memory has a flag, the boxes, and a timed run's readings.
  static constexpr size_t kMostTimedSteps = 512;
  static constexpr size_t kReadingsStart = kBlockAlignment + 3 * kBoxBytes;
  static constexpr size_t kPinnedBytes =
      kReadingsStart + (TimeShares::kFirstReadings + kMostTimedSteps) * sizeof(int64_t);

  struct Places {
    char* scratch;
    char* pinned;
    absl::InlinedVector<void*, 6> leased;
    size_t scratch_bytes;  // No launch depends on it.

    bool operator==(const Places& other) const {
      return scratch == other.scratch && pinned == other.pinned && leased == other.leased;
    }
    template <typename Hash>
    friend Hash AbslHashValue(Hash hash, const Places& places) {
      return Hash::combine(std::move(hash), places.scratch, places.pinned, places.leased);
    }
  };

  // Takes a prepared kernel for each step. Null if the results or the scalars do not fit their box.
  static std::shared_ptr<Routine> Build(const Graph& graph, const Plan& plan,
                                        const PlanOptions& options,
                                        absl::Span<const std::shared_ptr<const Kernel>> kernels);

  // The claimed vertices: those that go through the inbox, and those that are read where they are.
  const std::vector<int>& staged() const { return staged_; }
  const std::vector<int>& leased() const { return leased_; }
  // The vertices whose scalars follow those inputs.
  const std::vector<int>& scalar_sources() const { return scalar_sources_; }
  // It does not keep its tasks alive. Whoever runs it must.
  const std::vector<std::weak_ptr<const TaskDefinition>>& tasks() const { return tasks_; }
  const TimeShares& shares() const { return shares_; }
  const std::string& name() const { return name_; }
  // The most that any of its kernels asks.
  Recording recording() const { return recording_; }
  double effort() const { return effort_; }
  // If not, it must take no lane or stream that short requests count on.
  bool is_short() const { return is_short_; }
  size_t size() const { return calls_.size(); }
  size_t staged_bytes() const { return staged_bytes_; }
  size_t sent_bytes() const { return sent_bytes_; }  // The cells of those, and of its results.
  size_t results() const { return results_.size(); }
  // Of its leased inputs and its values, which must all fit at once.
  size_t least_bytes() const { return least_bytes_; }

  // For the actor, before any of the rest. The first call sizes the workspace.
  absl::StatusOr<size_t> ScratchBytes(const StreamContext& context, size_t budget);

  // 0 until then.
  size_t scratch_bytes() const { return scratch_bytes_; }

  // Fills the pinned inbox.
  void Stage(const RoutineCall& call, char* pinned) const;
  struct RunOptions {
    bool is_timed = false;
    std::function<absl::Status()> check_wanted;  // Asked between steps. May be null.
  };
  absl::Status Run(const StreamContext& context, const Places& places,
                   const RunOptions& options) const;
  // True once, if it has several steps and not too many. NoteTimedRun() follows that run's end.
  bool TakeTimedRun() {
    return size() > 1 && size() <= kMostTimedSteps && !was_timed_ && !was_timed_.exchange(true);
  }
  void NoteTimedRun(char* pinned) {
    shares_.NoteReadings({Readings(pinned), TimeShares::kFirstReadings + size()});
  }
  // Stage() lowers it, and Run() raises it once the pinned outbox is filled.
  static uint32_t& ArrivalFlag(char* pinned) { return *reinterpret_cast<uint32_t*>(pinned); }
  Result<HostMatrix> Answer(size_t result, const char* pinned) const;

 private:
  class Builder;

  struct Port {
    static constexpr int kScratch = -1;

    Shape shape;
    size_t offset = 0;
    int base = kScratch;  // Or a position in leased().
  };

  struct Call {
    std::shared_ptr<const Kernel> kernel;
    absl::InlinedVector<Port, 2> ports;  // Inputs, then outputs.
    size_t input_count = 0;
    size_t workspace_bytes = 0;
    size_t scalars = 0;  // An offset in the scratch block, as is the next.
    size_t verdict = 0;
  };

  struct Check {
    size_t call;
    size_t verdict;        // Which of the kernel's.
    uint64_t results = 0;  // A bit for each that its verdict can fail.
  };

  static int64_t* Readings(char* pinned) {
    return reinterpret_cast<int64_t*>(pinned + kReadingsStart);
  }
  absl::Status RunCall(const Call& call, const StreamContext& context, const Places& places) const;

  std::string name_;
  std::vector<int> staged_, leased_, scalar_sources_;
  std::vector<std::weak_ptr<const TaskDefinition>> tasks_;
  TimeShares shares_;
  std::vector<Port> inbox_, results_;
  std::vector<Call> calls_;
  std::vector<Check> checks_;
  size_t staged_bytes_ = 0;
  size_t sent_bytes_ = 0;
  size_t inbox_bytes_ = 0;  // Those, and the scalars.
  size_t outbox_bytes_ = 0;
  size_t values_bytes_ = 0;  // Both boxes, and the intermediates.
  size_t least_bytes_ = 0;

  double effort_ = 0;
  bool is_short_ = true;
  Recording recording_ = Recording::kPlain;
  std::atomic<bool> was_timed_ = false;
  std::atomic<size_t> scratch_bytes_ = 0;
};

// One request's use of a routine. Its step has the leased inputs.
struct RoutineCall {
  static RoutineCall Of(std::shared_ptr<Routine> routine, const Graph& graph);

  std::shared_ptr<Routine> routine;
  absl::InlinedVector<std::shared_ptr<const void>, 2> staged;
  ScalarWords scalars;
  std::vector<std::shared_ptr<const TaskDefinition>> tasks;
  bool hides_draws = false;  // With the same seeds, the next such request would be no routine.
};

}  // namespace weir

#endif  // WEIR_RUNTIME_EXECUTABLE_ROUTINE_H_
