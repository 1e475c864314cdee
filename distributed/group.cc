#include <algorithm>
#include <future>
#include <utility>

#include "base/at_exit.h"
#include "base/host_memory.h"
#include "base/shape.h"
#include "distributed/group_impl.h"
#include "distributed/tuning.h"
#include "ops/application.h"
#include "weir/cellwise.h"
#include "weir/sparse.h"

namespace weir {
namespace {

using Kind = Collective::Kind;

absl::Status CheckCall(const Collective& call, int ranks) {
  if (call.kind == Kind::kBroadcast && (call.argument < 0 || call.argument >= ranks))
    return absl::InvalidArgumentError(
        absl::StrCat("the root is ", call.argument, ", and there are ", ranks, " ranks"));
  return CheckShape(call.result());
}

absl::Status CheckOptions(const GroupOptions& options, int64_t devices) {
  if (options.device < 0 || options.device >= devices)
    return absl::InvalidArgumentError(absl::StrCat("there is no device ", options.device));
  if (std::min({options.patience, options.create_timeout, options.call_timeout}) < kLeastPatience) {
    return absl::InvalidArgumentError(
        absl::StrCat("patience, create_timeout and call_timeout must each be at least ",
                     absl::FormatDuration(kLeastPatience)));
  }
  return absl::OkStatus();
}

// The future's result, or the connection's failure if that comes first.
template <typename T>
Result<T> GetWhileOpen(Future<T> future, const Connection& connection) {
  if (SpinUntil([&] { return future.IsReady(); })) return std::move(future).Get();
  std::promise<Result<T>> promise;
  std::future<Result<T>> arrival = promise.get_future();
  std::move(future).OnReady(nullptr, [promise = std::move(promise)](Result<T> result) mutable {
    promise.set_value(std::move(result));
  });
  while (arrival.wait_for(kHeartbeatPeriod) != std::future_status::ready)
    WEIR_RETURN_IF_ERROR(connection.status());
  return arrival.get();
}

// Tells the other ranks, and leaves no thread inside MPI or NCCL while they are taken apart.
void FailGroupsAtExit() {
  static const char owner = 0;
  RunAtExit(&owner, [] {
    Connection::FailAll(absl::CancelledError("the process is exiting"));
    NcclChannel::AwaitAllIdle();
  });
}

}  // namespace

// An error that leaves the connection open is one that all ranks have agreed on.
absl::Status Group::Impl::Connect(const absl::Status& own) {
  WEIR_RETURN_IF_ERROR(ranks.Agree(own, settings.create_timeout));
  WEIR_ASSIGN_OR_RETURN(nccl,
                        NcclChannel::Open(ranks, runtime.devices()[settings.device], settings));
  // A rank whose runtime is shut down says so in its next vote. This is in case it takes none.
  ranks.connection().Monitor([this] {
    const absl::Status health = runtime.health();
    return unfinished == 0 && absl::IsCancelled(health) ? health : absl::OkStatus();
  });
  return ranks.Agree(absl::OkStatus(), settings.create_timeout);
}

Matrix Group::Impl::Start(Kind kind, const Matrix& x, int64_t argument,
                          const SubmitOptions& options) {
  const Matrix dense = x.is_sparse() ? ToDense(x) : x;
  Call call = {.collective = {kind, dense.shape(), argument},
               .status = dense.status(),
               .stop = options.stop};
  call.status.Update(CheckCall(call.collective, ranks.size()));
  if (call.status.ok() && (kind != Kind::kBroadcast || argument == ranks.rank())) {
    if (nccl != nullptr) {
      call.held = runtime.Materialize(dense, options);
    } else {
      call.cells = runtime.Submit(dense, options);
    }
  }
  const Collective collective = call.collective;
  const absl::Status known =
      Annotate(call.status, absl::StrCat(collective.name(), ": rank ", ranks.rank()));
  Future<Matrix> result = Enqueue(std::move(call));
  if (!known.ok()) return ErrorMatrix(known);
  return runtime.Defer(
      collective.result(), std::move(result),
      {.device = settings.device, .priority = options.priority, .label = options.label});
}

Future<Matrix> Group::Impl::Enqueue(Call call) {
  constexpr size_t kMostUnfinished = 64;
  auto [promise, result] = Promise<Matrix>::Create(runtime.executor());
  auto [ended, end] = Promise<void>::Create();
  std::unique_lock lock(mutex);
  ++unfinished;
  thread.Post([this, call = std::move(call), promise = std::move(promise),
               ended = std::move(ended)]() mutable {
    const absl::StatusOr<Matrix> matrix = Run(call);
    --unfinished;
    promise.Set(matrix.ok() ? matrix : Annotate(matrix.status(), call.collective.name()));
    ended.Set(absl::OkStatus());
  });
  latest.push_back(std::move(end));
  if (latest.size() <= kMostUnfinished) return std::move(result);
  Future<void> oldest = std::move(latest.front());
  latest.pop_front();
  lock.unlock();
  std::move(oldest).Get().IgnoreError();
  return std::move(result);
}

// An exception may leave this rank out of step with the others.
absl::StatusOr<Matrix> Group::Impl::Run(Call& call) {
  WEIR_RETURN_IF_ERROR(ranks.connection().status());
  absl::StatusOr<Matrix> result;
  const absl::Status thrown = CatchExceptions([&] {
    const bool uses_nccl = nccl != nullptr && call.collective.kind < Kind::kAgree;
    result = uses_nccl ? ThroughNccl(call) : ThroughHost(call);
    return absl::OkStatus();
  });
  return thrown.ok() ? result : ranks.connection().Fail(thrown);
}

absl::StatusOr<std::vector<Collective>> Group::Impl::Vote(Call& call) {
  if (call.stop.stop_requested())
    call.status.Update(absl::CancelledError("the request was cancelled"));
  call.collective.outcome = SentStatus(call.status);
  WEIR_ASSIGN_OR_RETURN(std::vector<Collective> calls,
                        ranks.Poll(call.collective, settings.call_timeout));
  const absl::Status verdict = Judge(calls);
  if (std::ranges::count(calls, Kind::kClose, &Collective::kind) > 0)
    ranks.connection().Close(verdict);
  WEIR_RETURN_IF_ERROR(verdict);
  return calls;
}

absl::StatusOr<Matrix> Group::Impl::ThroughHost(Call& call) {
  const absl::StatusOr<HostMatrix> input =
      call.cells.has_value() ? GetWhileOpen(*std::move(call.cells), ranks.connection())
                             : HostMatrix();
  call.status.Update(input.status());
  const Shape shape = call.status.ok() ? call.collective.result() : Shape();
  const absl::StatusOr<std::shared_ptr<void>> output = AllocateHostMemory(shape.bytes());
  call.status.Update(output.status());
  WEIR_ASSIGN_OR_RETURN(const std::vector<Collective> calls, Vote(call));
  WEIR_RETURN_IF_ERROR(ranks.Run(calls, input->cells(), shape, *output));
  return FromHost(HostMatrix::Shared(shape, *output));
}

// The first vote comes before the lease, so that no memory is pinned while other ranks catch up.
absl::StatusOr<Matrix> Group::Impl::ThroughNccl(Call& call) {
  if (call.held.has_value())
    call.status.Update(GetWhileOpen(runtime.Ready(*call.held), ranks.connection()));
  WEIR_RETURN_IF_ERROR(Vote(call).status());
  const Shape shape = call.collective.result();
  const bool is_in_place = call.held.has_value() && call.collective.kind != Kind::kAllGather;
  const Variable output(is_in_place ? *std::move(call.held)
                                    : Fill(shape.rows, shape.cols, 0, shape.dtype));
  std::vector<Matrix> reads;
  if (call.collective.kind == Kind::kAllGather) reads.push_back(*call.held);
  absl::StatusOr<DeviceLease> granted =
      GetWhileOpen(runtime.Acquire(std::move(reads), {output},
                                   {.label = std::string(call.collective.name()),
                                    .device = settings.device,
                                    .in_place = true}),
                   ranks.connection());
  call.status.Update(granted.status());
  WEIR_ASSIGN_OR_RETURN(const std::vector<Collective> calls, Vote(call));
  const auto lease = std::make_shared<DeviceLease>(*std::move(granted));
  const View result = lease->modifies()[0];
  const void* const input = lease->reads().empty() ? result.data : lease->reads()[0].data;
  WEIR_RETURN_IF_ERROR(nccl->Run(calls, input, result, lease->stream(), lease));
  WEIR_RETURN_IF_ERROR(std::move(*lease).Commit().Get());
  return output.Snapshot();
}

// A rank whose options are wrong joins with the defaults, so that it can tell the others.
absl::StatusOr<std::unique_ptr<Group>> Group::Create(Runtime& runtime, MPI_Comm communicator,
                                                     const GroupOptions& options) {
  return CatchExceptions([&]() -> absl::StatusOr<std::unique_ptr<Group>> {
    const absl::Status checked = CheckOptions(options, std::ssize(runtime.devices()));
    const GroupOptions settings = checked.ok() ? options : GroupOptions();
    WEIR_ASSIGN_OR_RETURN(std::unique_ptr<Connection> connection,
                          Connection::Open(communicator, settings));
    FailGroupsAtExit();
    auto impl = std::make_unique<Impl>(runtime, settings, std::move(connection));
    if (absl::Status connected = impl->Connect(checked); !connected.ok()) {
      impl->ranks.connection().Close(connected);
      return connected;
    }
    return std::unique_ptr<Group>(new Group(std::move(impl)));
  });
}

Group::Group(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}

Group::~Group() { impl_->Enqueue({.collective = {Kind::kClose}}).Get().IgnoreError(); }

int Group::rank() const { return impl_->ranks.rank(); }
int Group::size() const { return impl_->ranks.size(); }
Transport Group::transport() const {
  return impl_->nccl != nullptr ? Transport::kNccl : Transport::kMpi;
}

Matrix Group::AllReduce(const Matrix& x, const SubmitOptions& options) {
  // MPI has no 16-bit types, NCCL rounds them at each rank, and some sums of bytes saturate.
  const DType dtype = x.dtype();
  const Matrix total = impl_->Start(Kind::kAllReduce, Cast(x, InfoOf(dtype).compute_type),
                                    static_cast<int64_t>(dtype), options);
  return Cast(dtype == DType::kUint8 ? BitAnd(total, 255) : total, dtype);
}

Matrix Group::Broadcast(const Matrix& x, int root, const SubmitOptions& options) {
  return impl_->Start(Kind::kBroadcast, x, root, options);
}

Matrix Group::AllGather(const Matrix& x, std::optional<int64_t> total_rows,
                        const SubmitOptions& options) {
  return impl_->Start(Kind::kAllGather, x, total_rows.value_or(x.rows() * size()), options);
}

Future<void> Group::Agree(absl::Status status) {
  return impl_->Enqueue({.status = std::move(status)}).Then([](const Matrix&) {});
}

}  // namespace weir
