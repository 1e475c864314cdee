#include <algorithm>
#include <utility>

#include "base/host_memory.h"
#include "base/shape.h"
#include "distributed/group_impl.h"
#include "ops/application.h"
#include "weir/sparse.h"

namespace weir {
namespace {

using Kind = Collective::Kind;

absl::Status CheckCall(const Collective& call, int ranks) {
  if (call.kind == Kind::kAllReduce && !kFloatTypes.Has(call.input.dtype))
    return absl::InvalidArgumentError("the cells must be floats or doubles");
  if (call.kind == Kind::kBroadcast && (call.argument < 0 || call.argument >= ranks))
    return absl::InvalidArgumentError(
        absl::StrCat("the root is ", call.argument, ", and there are ", ranks, " ranks"));
  return CheckShape(call.result());
}

}  // namespace

Matrix Group::Impl::Start(Kind kind, const Matrix& x, int64_t argument,
                          const SubmitOptions& options) {
  const Matrix dense = x.is_sparse() ? ToDense(x) : x;
  Call call = {.collective = {kind, dense.shape(), argument},
               .status = dense.status(),
               .stop = options.stop};
  call.status.Update(CheckCall(call.collective, ranks->size()));
  if (call.status.ok() && (kind != Kind::kBroadcast || argument == ranks->rank())) {
    if (nccl != nullptr) {
      call.held = runtime.Materialize(dense, options);
    } else {
      call.cells = runtime.Submit(dense, options);
    }
  }
  const Collective collective = call.collective;
  const absl::Status known =
      Annotate(call.status, absl::StrCat(collective.name(), ": rank ", ranks->rank()));
  Future<Matrix> result = Enqueue(std::move(call));
  if (!known.ok()) return ErrorMatrix(known);
  return runtime.Defer(collective.result(), std::move(result),
                       {.device = device, .priority = options.priority, .label = options.label});
}

Future<Matrix> Group::Impl::Enqueue(Call call) {
  constexpr size_t kMostUnfinished = 64;
  auto [promise, result] = Promise<Matrix>::Create(runtime.executor());
  auto [ended, end] = Promise<void>::Create();
  std::unique_lock lock(mutex);
  thread.Post([this, call = std::move(call), promise = std::move(promise),
               ended = std::move(ended)]() mutable {
    const absl::StatusOr<Matrix> matrix = nccl != nullptr && call.collective.kind < Kind::kAgree
                                              ? ThroughNccl(call)
                                              : ThroughHost(call);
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

absl::StatusOr<std::vector<Collective>> Group::Impl::Vote(Call& call) {
  WEIR_RETURN_IF_ERROR(broken);
  if (call.stop.stop_requested())
    call.status.Update(absl::CancelledError("the request was cancelled"));
  call.collective.SetStatus(call.status);
  absl::StatusOr<std::vector<Collective>> calls = ranks->Poll(call.collective);
  const absl::Status verdict = calls.ok() ? Judge(*calls) : calls.status();
  if (!calls.ok() || std::ranges::count(*calls, Kind::kClose, &Collective::kind) > 0)
    broken = verdict;
  WEIR_RETURN_IF_ERROR(verdict);
  return calls;
}

absl::StatusOr<Matrix> Group::Impl::ThroughHost(Call& call) {
  const absl::StatusOr<HostMatrix> input =
      call.cells.has_value() ? std::move(*call.cells).Get() : HostMatrix();
  call.status.Update(input.status());
  const Shape shape = call.status.ok() ? call.collective.result() : Shape();
  const absl::StatusOr<std::shared_ptr<void>> output = AllocateHostMemory(shape.bytes());
  call.status.Update(output.status());
  WEIR_ASSIGN_OR_RETURN(const std::vector<Collective> calls, Vote(call));
  broken = Exchange(*ranks, calls, input->cells().get(), {shape, output->get()});
  WEIR_RETURN_IF_ERROR(broken);
  return FromHost(HostMatrix::Shared(shape, *output));
}

// The first vote comes before the lease, so that no memory is pinned while other ranks catch up.
absl::StatusOr<Matrix> Group::Impl::ThroughNccl(Call& call) {
  if (call.held.has_value()) call.status.Update(runtime.Ready(*call.held).Get());
  WEIR_RETURN_IF_ERROR(Vote(call).status());
  const Shape shape = call.collective.result();
  const bool is_in_place = call.held.has_value() && call.collective.kind != Kind::kAllGather;
  const Variable output(is_in_place ? *std::move(call.held)
                                    : Fill(shape.rows, shape.cols, 0, shape.dtype));
  std::vector<Matrix> reads;
  if (call.collective.kind == Kind::kAllGather) reads.push_back(*call.held);
  absl::StatusOr<DeviceLease> lease =
      runtime
          .Acquire(std::move(reads), {output},
                   {.label = std::string(call.collective.name()), .device = device})
          .Get();
  call.status.Update(lease.status());
  WEIR_ASSIGN_OR_RETURN(const std::vector<Collective> calls, Vote(call));
  const View& result = lease->modifies()[0];
  broken = nccl->Run(calls, lease->reads().empty() ? result.data : lease->reads()[0].data, result,
                     lease->stream());
  WEIR_RETURN_IF_ERROR(broken);
  WEIR_RETURN_IF_ERROR(std::move(*lease).Commit().Get());
  return output.Snapshot();
}

absl::StatusOr<std::unique_ptr<Group>> Group::Create(Runtime& runtime, MPI_Comm communicator,
                                                     const GroupOptions& options) {
  WEIR_ASSIGN_OR_RETURN(std::unique_ptr<Communicator> ranks, Communicator::Duplicate(communicator));
  const std::vector<DeviceInfo> devices = runtime.devices();
  const bool exists = options.device >= 0 && options.device < std::ssize(devices);
  WEIR_RETURN_IF_ERROR(ranks->Agree(
      exists ? absl::OkStatus()
             : absl::InvalidArgumentError(absl::StrCat("there is no device ", options.device))));
  WEIR_ASSIGN_OR_RETURN(std::unique_ptr<NcclChannel> nccl,
                        NcclChannel::Open(*ranks, devices[options.device], options.transport));
  return std::unique_ptr<Group>(new Group(
      std::make_unique<Impl>(runtime, options.device, std::move(ranks), std::move(nccl))));
}

Group::Group(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}

Group::~Group() { impl_->Enqueue({.collective = {Kind::kClose}}).Get().IgnoreError(); }

int Group::rank() const { return impl_->ranks->rank(); }
int Group::size() const { return impl_->ranks->size(); }
Transport Group::transport() const {
  return impl_->nccl != nullptr ? Transport::kNccl : Transport::kMpi;
}

Matrix Group::AllReduce(const Matrix& x, const SubmitOptions& options) {
  return impl_->Start(Kind::kAllReduce, x, 0, options);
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
