// How a call becomes a job, a request and an admission.

#include <utility>

#include "base/status.h"
#include "base/trace.h"
#include "lineage/build.h"
#include "lineage/sparse_ops.h"
#include "runtime/caller_streams.h"
#include "runtime/results.h"
#include "runtime/runtime_impl.h"

namespace weir {

Matrix HeldMatrix(const Shape& shape, const Key& key, Anchors anchors, Attachment attachment,
                  std::shared_ptr<const Key> pattern) {
  auto node = std::make_shared<Node>(Node::Description{.op = {Op::kHeld},
                                                       .shape = shape,
                                                       .key = key,
                                                       .payload = std::move(pattern),
                                                       .anchors = std::move(anchors)});
  node->Attach(std::move(attachment));
  return MatrixOf(std::move(node));
}

absl::Status Runtime::Impl::Open(Job& job, const SubmitOptions& options, bool materializes) {
  absl::StatusOr<Destination*> destination = DestinationFor(options);
  if (is_shut_down) destination = ShutDownError();
  if (!destination.ok()) {
    job.Fail(destination.status());
    return destination.status();
  }
  job.work().share = job.account().share(options.device);
  return job.Open(options, materializes,
                  job.may_be_cancelled(options) ? (*destination)->actor->Withdrawer() : nullptr);
}

void Runtime::Impl::Start(absl::Span<const Matrix> results, const SubmitOptions& options,
                          const JobPtr& job, bool keeps_roots, Finish finish) {
  const TraceRange range("Plan");
  const auto fail_all = [&](const absl::Status& status) {
    for (size_t i = 0; i < results.size(); ++i) finish(i, status, nullptr);
  };
  const absl::StatusOr<Destination*> found = DestinationFor(options);
  if (!found.ok()) return fail_all(found.status());
  Destination& destination = **found;
  absl::StatusOr<CallerPoint> gate = RecordAfter(destination.info, options);
  if (!gate.ok()) return fail_all(gate.status());
  job->work().gate = *std::move(gate);
  PlanOptions planning = PlanOptionsFor(destination);
  planning.keeps_roots = keeps_roots;
  planning.reuse &= options.reuse;
  const Nodes roots = NodesOf(results);
  Request request(destination, roots, planning, job, replays && !keeps_roots);
  size_t bytes = request.new_input_bytes();
  for (const Matrix& result : results) bytes += keeps_roots ? 0 : result.shape().bytes();
  job->AddBytes(bytes);

  auto lock = LockSoon(destination.commit_mutex);
  if (const absl::Status open = destination.is_closed ? ShutDownError() : request.CheckQuota();
      !open.ok()) {
    lock.unlock();
    return fail_all(open);
  }
  request.Commit();
  for (size_t i = 0; i < results.size() && !request.is_routine(); ++i)
    finish(i, request.Root(i), &request);
  request.Admit();
}

std::vector<Future<HostMatrix>> Runtime::Impl::Submit(absl::Span<const Matrix> matrices,
                                                      const SubmitOptions& options,
                                                      const std::shared_ptr<Account>& account) {
  if (matrices.empty()) return {};
  intake->requests.fetch_add(std::ssize(matrices), std::memory_order_relaxed);
  const Results split(matrices, BudgetFor(options), /*are_held=*/false);
  const std::vector<Matrix>& results = split.roots();
  const auto job = std::make_shared<Job>(account, options, results.size());
  std::vector<Future<HostMatrix>> futures(results.size());
  for (size_t i = 0; i < results.size(); ++i) futures[i] = job->Expect(i, executor);
  if (Open(*job, options, /*materializes=*/false).ok()) {
    Start(results, options, job, /*keeps_roots=*/false,
          [&](size_t i, absl::StatusOr<StepInput> place, Request* request) {
            if (!place.ok()) return job->Answer(i, place.status());
            if (const Node& node = *NodeOf(results[i]);
                node.op().op == Op::kInput && !job->work().gate) {
              return job->Answer(i, HostMatrixOver(node.shape(), node.payload()));
            }
            request->Send(i, *std::move(place));
          });
  }
  return split.Join(std::move(futures));
}

std::vector<Matrix> Runtime::Impl::Materialize(absl::Span<const Matrix> matrices,
                                               const SubmitOptions& options,
                                               const std::shared_ptr<Account>& account) {
  intake->requests.fetch_add(std::ssize(matrices), std::memory_order_relaxed);
  const auto job = std::make_shared<Job>(account, options, 1);
  if (const absl::Status opened = Open(*job, options, /*materializes=*/true); !opened.ok()) {
    return std::vector(matrices.size(), ErrorMatrix(opened));
  }
  const Results split(matrices, BudgetFor(options), /*are_held=*/true);
  std::vector<Matrix> held = StartHeld(split.roots(), options, job);
  AllReady(held).OnReady(nullptr, [job](const absl::Status&) { job->Answer(0, HostMatrix()); });
  return split.Join(std::move(held));
}

LeaseDesk::Held Runtime::Impl::Hold(absl::Span<const Matrix> results,
                                    const SubmitOptions& options) {
  std::vector<Matrix> held =
      StartHeld(results, options, std::make_shared<Job>(own_account, options, 0));
  Future<void> ready = AllReady(held);
  return {std::move(held), std::move(ready)};
}

std::vector<Matrix> Runtime::Impl::StartHeld(absl::Span<const Matrix> results,
                                             const SubmitOptions& options, const JobPtr& job) {
  std::vector<Matrix> held(results.size());
  Start(results, options, job, /*keeps_roots=*/true,
        [&](size_t i, absl::StatusOr<StepInput> place, Request* request) {
          if (!results[i].status().ok() || !DestinationFor(options).ok()) {
            held[i] = ErrorMatrix(place.status());
            return;
          }
          // A failure at run time marks the handle in one way, whether it is known by now or not.
          ValueStore& store = destinations[options.device].actor->store();
          const Node& node = *NodeOf(results[i]);
          held[i] = HeldMatrix(node.shape(), node.key(), node.anchors(),
                               place.ok() ? request->Hold(i, *std::move(place))
                                          : Attachment{{store.CreateFailed(place.status())}},
                               PatternOf(node));
        });
  return held;
}

Future<void> Runtime::Impl::AllReady(absl::Span<const Matrix> materialized) {
  if (materialized.size() == 1) return Ready(materialized[0]);
  std::vector<Future<void>> ready;
  ready.reserve(materialized.size());
  for (const Matrix& matrix : materialized) ready.push_back(Ready(matrix));
  return WhenAll(std::move(ready));
}

Future<void> Runtime::Impl::Ready(const Matrix& materialized) {
  if (absl::Status usable = CheckNotInherited(); !usable.ok())
    return Future<void>(std::move(usable));
  if (Results::IsHeldInPanels(*NodeOf(materialized))) {
    std::vector<Future<void>> ready;
    for (const NodePtr& part : NodeOf(materialized)->inputs()) {
      ready.push_back(Ready(MatrixOf(part)));
    }
    return WhenAll(std::move(ready));
  }
  auto [promise, future] = Promise<void>::Create(executor);
  const Node& node = *NodeOf(materialized);
  for (Destination& destination : destinations) {
    const auto held = node.FindAttachment(&destination.actor->store());
    if (held == nullptr || node.op().op != Op::kHeld) continue;
    destination.actor->WhenSettled(held->claims.back(), std::move(promise));
    return std::move(future);
  }
  promise.Set(node.status().ok()
                  ? absl::FailedPreconditionError(
                        "Ready() takes a Matrix that this runtime's Materialize() returned")
                  : node.status());
  return std::move(future);
}

}  // namespace weir
