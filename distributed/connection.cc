#include "distributed/connection.h"

#include <set>
#include <utility>

#include "base/status.h"
#include "base/trace.h"
#include "distributed/mpi_calls.h"

namespace weir {
namespace {

struct Connections {
  static Connections& Get() {
    static auto* const connections = new Connections;
    return *connections;
  }
  std::mutex mutex;  // Taken before any connection's.
  std::set<Connection*> all;
};

absl::Status CheckMpi(MPI_Comm users) {
  int has_begun = 0;
  int has_ended = 0;
  int threading = MPI_THREAD_SINGLE;
  MPI_Initialized(&has_begun);
  MPI_Finalized(&has_ended);
  if (has_begun != 0 && has_ended == 0) MPI_Query_thread(&threading);
  if (threading != MPI_THREAD_MULTIPLE)
    return absl::FailedPreconditionError(
        "MPI must be running, from MPI_Init_thread with MPI_THREAD_MULTIPLE");
  return users == MPI_COMM_NULL ? absl::InvalidArgumentError("the communicator is MPI_COMM_NULL")
                                : absl::OkStatus();
}

// MPI_Finalize deletes the attributes of MPI_COMM_SELF first, while MPI can still be called.
absl::Status FailAllAtFinalize() {
  static const int error = [] {
    const auto on_delete = [](MPI_Comm, int, void*, void*) -> int {
      Connection::FailAll(absl::CancelledError("MPI_Finalize was called"));
      return MPI_SUCCESS;
    };
    int key = MPI_KEYVAL_INVALID;
    const int created = MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_delete, &key, nullptr);
    return created != MPI_SUCCESS ? created : MPI_Comm_set_attr(MPI_COMM_SELF, key, nullptr);
  }();
  return MpiStatus(error, "MPI_Comm_set_attr");
}

absl::StatusOr<MPI_Comm> Duplicate(MPI_Comm users, absl::Duration limit) {
  const auto own = std::make_shared<MPI_Comm>(MPI_COMM_NULL);
  MPI_Request request = MPI_REQUEST_NULL;
  WEIR_RETURN_IF_ERROR(MpiStatus(MPI_Comm_idup(users, own.get(), &request), "MPI_Comm_idup"));
  absl::StatusOr<bool> is_done = false;
  Countdown countdown(limit);
  PollUntil([&] {
    is_done = HasCompleted(request, "MPI_Comm_idup");
    return is_done.value_or(true) || countdown.HasRunOut();
  });
  if (is_done.value_or(false)) return *own;
  KeepForEver(own);
  WEIR_RETURN_IF_ERROR(is_done.status());
  return absl::DeadlineExceededError(
      absl::StrCat("not every rank called Group::Create within ", absl::FormatDuration(limit)));
}

}  // namespace

absl::StatusOr<std::unique_ptr<Connection>> Connection::Open(MPI_Comm users,
                                                             const GroupOptions& options) {
  WEIR_RETURN_IF_ERROR(CheckMpi(users));
  WEIR_ASSIGN_OR_RETURN(MPI_Comm own, Duplicate(users, options.create_timeout));
  int rank = 0;
  int size = 1;
  MPI_Comm_set_errhandler(own, MPI_ERRORS_RETURN);
  MPI_Comm_rank(own, &rank);
  MPI_Comm_size(own, &size);
  std::unique_ptr<Connection> made(new Connection(own, rank, size, options.patience));
  const absl::Status started = CatchExceptions([&] {
    WEIR_RETURN_IF_ERROR(FailAllAtFinalize());
    WEIR_RETURN_IF_ERROR(made->signals_->Listen());
    const std::scoped_lock lock(Connections::Get().mutex);
    Connections::Get().all.insert(made.get());
    made->thread_ = std::thread(&Connection::Watch, made.get());
    return absl::OkStatus();
  });
  if (!started.ok()) return made->Fail(started);
  return made;
}

Connection::Connection(MPI_Comm own, int rank, int size, absl::Duration patience)
    : own_(own),
      rank_(rank),
      size_(size),
      patience_(patience),
      signals_(std::make_shared<Signals>(own, rank, size)),
      silence_(patience),
      failing_check_(patience) {}

Connection::~Connection() {
  Fail(absl::CancelledError("the group was destroyed")).IgnoreError();
  if (thread_.joinable()) thread_.join();
  if (own_ != MPI_COMM_NULL) KeepForEver(signals_);
  const std::scoped_lock lock(Connections::Get().mutex);
  Connections::Get().all.erase(this);
}

void Connection::FailAll(const absl::Status& cause) {
  const std::scoped_lock lock(Connections::Get().mutex);
  for (Connection* connection : Connections::Get().all) connection->Fail(cause).IgnoreError();
}

absl::Status Connection::status() const {
  const std::scoped_lock lock(mutex_);
  return status_;
}

absl::Status Connection::Fail(const absl::Status& cause) {
  const std::scoped_lock lock(mutex_);
  return FailHere(cause);
}

void Connection::Monitor(std::function<absl::Status()> check) {
  const std::scoped_lock lock(mutex_);
  check_ = std::move(check);
}

absl::Status Connection::Run(const Operation& operation,
                             absl::FunctionRef<int(MPI_Comm, MPI_Request*)> start) {
  MPI_Request request = MPI_REQUEST_NULL;
  bool has_begun = false;
  const auto advance = [&] {
    return IfOpen([&]() -> absl::StatusOr<bool> {
      if (!std::exchange(has_begun, true))
        WEIR_RETURN_IF_ERROR(MpiStatus(start(own_, &request), operation.name));
      return HasCompleted(request, operation.name);
    });
  };
  absl::StatusOr<bool> is_done = advance();
  for (const Clock::time_point end = Clock::now() + kPieceSpinTime;
       operation.moves_cells && !is_done.value_or(true) && Clock::now() < end;
       is_done = advance()) {
    std::this_thread::yield();
  }
  const absl::Status outcome =
      is_done.value_or(true) ? is_done.status() : Await(operation.name, operation.limit, advance);
  if (!outcome.ok() && has_begun) KeepForEver(operation.memory);
  return outcome;
}

absl::Status Connection::Await(std::string_view name, absl::Duration limit,
                               absl::FunctionRef<absl::StatusOr<bool>()> is_done) {
  absl::StatusOr<bool> outcome = false;
  Countdown countdown(limit);
  PollUntil([&] {
    const absl::Status open = status();
    outcome = open.ok() ? is_done() : open;
    return outcome.value_or(true) || countdown.HasRunOut();
  });
  if (!outcome.ok()) return Fail(outcome.status());
  if (*outcome) return absl::OkStatus();
  return Fail(absl::DeadlineExceededError(
      absl::StrCat("waited ", absl::FormatDuration(limit), " for the other ranks in ", name)));
}

// A rank enters the barrier having taken its last heartbeat, and sends nothing afterwards. One that
// has sent a notice never enters. So past the barrier, no message is on its way.
void Connection::Close(const absl::Status& cause) {
  const auto await = [&](absl::FunctionRef<absl::StatusOr<bool>()> step) {
    return Await("closing the group", patience_, [&] { return IfOpen(step); }).ok();
  };
  const auto end_heartbeats = [&] {
    signals_->EndHeartbeats();
    absl::StatusOr<bool> have_ended = signals_->HaveHeartbeatsEnded();
    is_past_signals_ = have_ended.value_or(false);
    return have_ended;
  };
  if (!await(end_heartbeats) || !Run({"MPI_Ibarrier", patience_}, MPI_Ibarrier).ok()) return;
  await([&]() -> absl::StatusOr<bool> {
    WEIR_ASSIGN_OR_RETURN(const bool has_stopped, signals_->StopListening());
    if (!has_stopped) return false;
    End(cause, /*tells_others=*/false);
    MPI_Comm_free(&own_);
    return true;
  });
}

// A thread that polls may keep the watching one from the lock, and so does its work.
absl::StatusOr<bool> Connection::IfOpen(absl::FunctionRef<absl::StatusOr<bool>()> use_mpi) {
  const std::scoped_lock lock(mutex_);
  TendIfDue();
  WEIR_RETURN_IF_ERROR(status_);
  const absl::StatusOr<bool> result = use_mpi();
  return result.ok() ? result : FailHere(result.status());
}

void Connection::Watch() {
  NameThread("weir-watch");
  std::unique_lock lock(mutex_);
  for (TendIfDue(); status_.ok(); TendIfDue()) ended_.wait_for(lock, kHeartbeatPeriod);
}

absl::Status Connection::FailHere(const absl::Status& cause) {
  End(Annotate(cause, absl::StrCat("rank ", rank_)), /*tells_others=*/!is_past_signals_);
  return status_;
}

void Connection::End(const absl::Status& cause, bool tells_others) {
  if (!status_.ok()) return;
  status_ = cause;
  ended_.notify_all();
  if (!tells_others) return;
  signals_->SendNotices(cause);
  Countdown countdown(kNoticeTime);
  PollUntil([&] { return signals_->HaveNoticesLeft() || countdown.HasRunOut(); });
}

void Connection::TendIfDue() {
  if (!status_.ok() || Clock::now() < next_tending_) return;
  next_tending_ = Clock::now() + kHeartbeatPeriod / 2;
  if (const absl::Status tended = Tend(); !tended.ok()) FailHere(tended).IgnoreError();
}

absl::Status Connection::Tend() {
  WEIR_RETURN_IF_ERROR(signals_->SendHeartbeat());
  WEIR_ASSIGN_OR_RETURN(const bool has_heard, signals_->TakeHeartbeats());
  absl::Status notice;
  WEIR_RETURN_IF_ERROR(signals_->TakeNotice(notice));
  if (!notice.ok()) End(notice, /*tells_others=*/false);
  if (has_heard) silence_ = Countdown(patience_);
  if (silence_.HasRunOut()) {
    return absl::UnavailableError(absl::StrCat("heard nothing from rank ", signals_->watched_rank(),
                                               " for ", absl::FormatDuration(patience_)));
  }
  const absl::Status checked = check_ != nullptr ? check_() : absl::OkStatus();
  if (checked.ok()) failing_check_ = Countdown(patience_);
  return failing_check_.HasRunOut() ? checked : absl::OkStatus();
}

}  // namespace weir
