#include "runtime/interop/lease_manager.h"

#include <algorithm>
#include <set>
#include <utility>

#include "base/status.h"
#include "lineage/task_call.h"
#include "ops/application.h"

namespace weir {

struct Variable::State {
  // Joins the line of writers. The future completes when those ahead have finished, and the promise
  // lets the next one go. Requires turns_mutex.
  std::pair<Future<void>, Promise<void>> Queue() {
    auto [finished, next] = Promise<void>::Create();
    return {std::exchange(last_turn, std::move(next)), std::move(finished)};
  }

  void Publish(Matrix version, bool from_lease = false) {
    NodeOf(version)->MarkVersion();
    const std::scoped_lock lock(mutex);
    is_from_lease = from_lease;
    std::swap(current, version);
  }

  // One lock for all lines, so that writers of several variables stand in the same order in each.
  static inline std::mutex turns_mutex;
  Future<void> last_turn{absl::OkStatus()};

  std::mutex mutex;  // For the next two.
  Matrix current;
  bool is_from_lease = false;  // Then no other graph can have its key.
};

Variable::Variable(Matrix initial) : state_(std::make_shared<State>()) {
  state_->Publish(std::move(initial));
}

Matrix Variable::Snapshot() const {
  const std::scoped_lock lock(state_->mutex);
  return state_->current;
}

Future<void> Variable::Assign(Matrix value) {
  if (!value.status().ok()) return Future<void>(value.status());
  std::unique_lock lock(State::turns_mutex);
  auto [turn, finished] = state_->Queue();
  lock.unlock();
  return std::move(turn).Then(
      [state = state_, value = std::move(value), finished = std::move(finished)]() mutable {
        state->Publish(std::move(value));
        finished.Set(absl::OkStatus());
      });
}

Future<void> DeviceLease::Commit() && {
  end_.Set(absl::OkStatus());
  return std::move(published_);
}

struct LeaseManager::Record {
  struct Write {
    std::shared_ptr<Variable::State> variable;
    Promise<void> finished;
    Matrix before, after;
  };

  // Whichever of the user and Close() comes first decides.
  void End(absl::Status status) {
    std::unique_lock lock(end_mutex);
    if (std::exchange(has_ended, true)) return;
    lock.unlock();
    if (options.stream.has_value()) {
      const absl::StatusOr<ForeignEventPtr> point = device->RecordOn(*options.stream);
      last_use = point.value_or(nullptr);
      status.Update(point.status());
    }
    ended.Set(std::move(status));
  }

  std::vector<Matrix> reads;
  std::vector<Write> writes;
  LeaseOptions options;
  Device* device = nullptr;  // It lasts until the lease's task has ended.
  const ValueStore* store = nullptr;
  bool awaits_uploads = false;
  std::shared_ptr<TaskTerms> terms = std::make_shared<TaskTerms>();
  Promise<DeviceLease> granted;
  Promise<void> published;
  std::mutex end_mutex;
  bool has_ended = false;  // Under that mutex. Whoever sets it writes the next two.
  Promise<void> ended;
  ForeignEventPtr last_use;  // In the user's own stream.
};

namespace {

// Whether nothing but its variable can ever read `version`, and it is in `store`. Its copy on
// another device is shared by whoever has read it there.
bool IsUnseen(const Matrix& version, const ValueStore* store) {
  const NodePtr& node = NodeOf(version);
  if (node.use_count() > 1 || node->kind() != Op::kHeld) return false;
  const auto held = node->FindAttachment(store);
  return held != nullptr && held->claims.size() == 1 && held->claims[0]->is_private();
}

bool IsAtHand(const NodePtr& node) {
  if (node->kind() != Op::kHeld) return node->kind() == Op::kInput;
  return !node->FindAttachment(nullptr)->claims[0]->awaits_user();
}

}  // namespace

Future<DeviceLease> LeaseManager::Acquire(std::vector<Matrix> reads, std::vector<Variable> modifies,
                                          const LeaseOptions& options,
                                          const Destination& destination, bool awaits_uploads) {
  auto [granted, lease] = Promise<DeviceLease>::Create(executor_);
  for (const Variable& variable : modifies) {
    if (std::ranges::count(modifies, variable.state_, &Variable::state_) == 1) continue;
    granted.Set(absl::InvalidArgumentError(options.label + ": a variable is named twice"));
    return std::move(lease);
  }
  if (options.entries.value_or(0) < 0) {
    granted.Set(absl::InvalidArgumentError(options.label + ": the number of entries is negative"));
    return std::move(lease);
  }
  const auto record = std::make_shared<Record>();
  record->reads = std::move(reads);
  record->options = options;
  record->device = &destination.actor->device();
  record->store = &destination.actor->store();
  record->awaits_uploads = awaits_uploads;
  record->granted = std::move(granted);
  std::vector<Future<void>> turns;
  {
    const std::scoped_lock lock(Variable::State::turns_mutex);
    for (Variable& variable : modifies) {
      auto [turn, finished] = variable.state_->Queue();
      turns.push_back(std::move(turn));
      record->writes.push_back({std::move(variable.state_), std::move(finished)});
    }
  }
  WhenAll(std::move(turns))
      .OnReady(nullptr, [manager = shared_from_this(), record](const absl::Status&) {
        manager->Start(record);
      });
  return std::move(lease);
}

void LeaseManager::Start(const std::shared_ptr<Record>& record) {
  std::unique_lock manager_lock(mutex_);
  if (is_closed_) {
    manager_lock.unlock();
    return Finish(*record, ShutDownError());
  }
  // No snapshot may be taken between finding that there is none and publishing the next version.
  std::set<std::mutex*> mutexes;  // In one order for every lease.
  for (const Record::Write& write : record->writes) mutexes.insert(&write.variable->mutex);
  std::vector<std::unique_lock<std::mutex>> locks;
  locks.reserve(mutexes.size());
  for (std::mutex* mutex : mutexes) locks.emplace_back(*mutex);
  Nodes inputs = NodesOf(std::exchange(record->reads, {}));
  // Snapshots wait for a write in place and fail with it, so it must not hang on unfinished work.
  const bool has_reads_at_hand = std::ranges::all_of(inputs, IsAtHand);
  std::vector<Shape> outputs;
  for (Record::Write& write : record->writes) {
    // The planner takes another operand with the same key for the same block.
    const bool is_unique =
        write.variable->is_from_lease || (inputs.empty() && record->writes.size() == 1);
    const std::optional<int64_t>& entries = record->options.entries;
    if (!entries.has_value())
      record->terms->sized_alike.emplace_back(inputs.size(), outputs.size());
    if (!entries.has_value() && has_reads_at_hand && is_unique &&
        IsUnseen(write.variable->current, record->store)) {
      record->terms->overwrites.emplace_back(inputs.size(), outputs.size());
    }
    write.before = write.variable->current;
    inputs.push_back(NodeOf(write.before));
    outputs.push_back(write.before.shape());
    outputs.back().entries = entries.value_or(outputs.back().entries);
  }
  outputs.emplace_back();  // So that a lease which only reads has something to be asked for.
  const TaskOptions options = {.name = record->options.label,
                               .blocking = true,
                               .sparse = true,
                               .scratch_bytes = record->options.scratch_bytes};
  // The continuation below owns the record until the task has ended.
  const auto lend = [this, weak = std::weak_ptr(record)](const TaskContext& context) {
    return Grant(weak.lock(), context);
  };
  Submitter::Held held = submitter_.Hold(
      ApplyOnTerms(options, lend, record->terms, std::move(inputs), std::move(outputs)),
      {.device = record->options.device});
  for (size_t i = 0; i < record->writes.size(); ++i)
    record->writes[i].after = std::move(held.matrices[i]);
  for (const auto& [input, output] : record->terms->overwrites) {
    record->writes[output].variable->current = record->writes[output].after;
  }
  locks.clear();
  manager_lock.unlock();
  std::move(held.ready).OnReady(executor_, [record](const absl::Status& status) {
    Finish(*record, status);
  });
}

absl::Status LeaseManager::Grant(const std::shared_ptr<Record>& record,
                                 const TaskContext& context) {
  DeviceLease lease;
  lease.scratch_ = context.scratch;
  lease.stream_ = context.stream;
  const size_t read_count = context.inputs.size() - record->writes.size();
  for (size_t i = 0; i < context.inputs.size(); ++i) {
    const View& input = context.inputs[i];
    const bool was_loaded = record->terms->loaded[i];
    if (i < read_count) {
      lease.reads_.push_back({input, was_loaded, was_loaded});
      continue;
    }
    const View& output = context.outputs[i - read_count];
    const bool is_apart = output.data != input.data;
    const bool is_copied = is_apart && !record->options.entries.has_value();
    if (is_copied)
      WEIR_RETURN_IF_ERROR(
          record->device->CopyOn(context.stream, output.data, input.data, input.bytes()));
    lease.modifies_.push_back({output, is_copied || was_loaded, is_apart || was_loaded});
  }
  if (record->awaits_uploads) {
    WEIR_RETURN_IF_ERROR(Annotate(record->device->SynchronizeOn(context.stream), "uploading"));
  }

  if (record->options.stream.has_value() && context.device == DeviceKind::kCuda) {
    lease.stream_ = *record->options.stream;
    WEIR_ASSIGN_OR_RETURN(const ForeignEventPtr operands, record->device->RecordOn(context.stream));
    WEIR_RETURN_IF_ERROR(WaitOn(lease.stream_, operands));
  }

  Future<void> ended;
  Future<void> released;
  std::tie(record->ended, ended) = Promise<void>::Create();
  std::tie(record->published, lease.published_) = Promise<void>::Create(executor_);
  std::tie(lease.end_, released) = Promise<void>::Create();
  std::move(released).OnReady([weak = std::weak_ptr(record)](const absl::Status& status) {
    if (const auto alive = weak.lock()) {
      alive->End(status.ok() ? status
                             : absl::AbortedError("the lease was dropped without Commit()"));
    }
  });
  {
    const std::scoped_lock lock(mutex_);
    if (is_closed_) return ShutDownError();
    granted_.insert(record);
  }
  record->granted.Set(std::move(lease));
  absl::Status status = std::move(ended).Get();
  status.Update(WaitOn(context.stream, record->last_use));
  const std::scoped_lock lock(mutex_);
  granted_.erase(record);
  return status;
}

void LeaseManager::Finish(Record& record, const absl::Status& status) {
  for (Record::Write& write : record.writes) {
    if (status.ok()) write.variable->Publish(write.after, /*from_lease=*/true);
  }
  // A write in place that failed before it got the block has left the old version whole.
  for (const auto& [input, output] : record.terms->overwrites) {
    Record::Write& write = record.writes[output];
    if (!status.ok() && !record.terms->has_overwritten) write.variable->Publish(write.before);
  }
  // The next writer must find no handle on the version but its variable's.
  for (Record::Write& write : record.writes) write.before = write.after = {};
  for (Record::Write& write : record.writes) write.finished.Set(absl::OkStatus());
  if (!status.ok()) record.granted.Set(status);
  record.published.Set(status);
}

void LeaseManager::Close() {
  std::unique_lock lock(mutex_);
  is_closed_ = true;
  const absl::flat_hash_set<std::shared_ptr<Record>> granted = granted_;
  lock.unlock();
  for (const std::shared_ptr<Record>& record : granted) record->End(ShutDownError());
}

}  // namespace weir
