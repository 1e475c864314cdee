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
namespace {

// No limit, if there is no such device.
size_t BudgetOf(const absl::StatusOr<Placement>& placement) {
  return placement.ok() ? placement->destination->actor->budget() : PlanOptions().budget;
}

Booking TakeBooking(absl::StatusOr<Placement>& placement) {
  return placement.ok() ? std::move(placement->booking) : Booking();
}

// A caller's stream belongs to one card.
bool IsTiedToDevice(const SubmitOptions& options) {
  return options.device.has_value() || options.after_stream.has_value() ||
         options.after_event != nullptr;
}

}  // namespace

absl::StatusOr<std::vector<Destination*>> Runtime::Impl::CandidatesFor(
    const SubmitOptions& options) {
  WEIR_ASSIGN_OR_RETURN(Destination* const named, DestinationFor(options));
  std::vector<Destination*> candidates;
  for (Destination& destination : destinations) {
    if (!IsTiedToDevice(options) && !destination.actor->is_lost())
      candidates.push_back(&destination);
  }
  if (candidates.empty()) candidates.push_back(named);
  return candidates;
}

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

absl::StatusOr<Placement> Runtime::Impl::Place(absl::Span<const Matrix> results,
                                               const SubmitOptions& options,
                                               const Account& account) {
  WEIR_ASSIGN_OR_RETURN(Destination* const named, DestinationFor(options));
  if (is_shut_down) return ShutDownError();
  if (destinations.size() == 1) return Placement{named};
  return weir::Place(SurveyOf(results, destinations, account, plan_options.reuse && options.reuse,
                              plan_options.most_nodes),
                     destinations,
                     IsTiedToDevice(options) ? std::optional(named->index) : std::nullopt);
}

absl::Status Runtime::Impl::Open(Job& job, const SubmitOptions& options,
                                 const absl::StatusOr<Placement>& placement, bool materializes) {
  if (!placement.ok()) {
    job.Fail(placement.status());
    return placement.status();
  }
  const Destination& destination = *placement->destination;
  job.work().share = job.account().share(destination.index);
  return job.Open(options, materializes,
                  job.may_be_cancelled(options) ? destination.actor->Withdrawer() : nullptr);
}

StartedBranches Runtime::Impl::StartBranches(const SubmitOptions& options, Job& job,
                                             Placement& placement) {
  StartedBranches started;
  for (auto& [head, destination, booking] : placement.branches) {
    const JobPtr helper =
        job.MakeHelper(destination->index, destination->actor->Withdrawer(), std::move(booking));
    job.Lead(helper);
    Placement there = {destination};
    const std::vector<Matrix> held = StartHeld({head}, options, helper, there);
    AnswerWhenReady(held, helper);
    // If it was refused, the request computes it after all.
    const auto kept = NodeOf(held[0])->FindAttachment(nullptr);
    if (kept != nullptr && !kept->claims[0]->has_failed())
      started.emplace(NodeOf(head)->key(), held[0]);
  }
  return started;
}

void Runtime::Impl::Start(absl::Span<const Matrix> results, const SubmitOptions& options,
                          const JobPtr& job, Placement& placement, bool keeps_roots,
                          Finish finish) {
  const TraceRange range("Plan");
  const auto fail_all = [&](const absl::Status& status) {
    for (size_t i = 0; i < results.size(); ++i) finish(i, status, nullptr);
  };
  Destination& destination = *placement.destination;
  absl::StatusOr<CallerPoint> gate = RecordAfter(destination.info, options);
  if (!gate.ok()) return fail_all(gate.status());
  job->work().gate = *std::move(gate);
  PlanOptions planning = PlanOptionsFor(destination);
  planning.keeps_roots = keeps_roots;
  planning.reuse &= options.reuse;
  const Nodes roots = NodesOf(results);
  const StartedBranches branches = StartBranches(options, *job, placement);
  Request request(destination, roots, planning, job, branches, replays && !keeps_roots);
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
  absl::StatusOr<Placement> placement = Place(matrices, options, *account);
  const Results split(matrices, BudgetOf(placement), /*are_held=*/false);
  const std::vector<Matrix>& results = split.roots();
  const auto job = std::make_shared<Job>(account, options, results.size(), TakeBooking(placement));
  std::vector<Future<HostMatrix>> futures(results.size());
  for (size_t i = 0; i < results.size(); ++i) futures[i] = job->Expect(i, executor);
  if (Open(*job, options, placement, /*materializes=*/false).ok()) {
    Start(results, options, job, *placement, /*keeps_roots=*/false,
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
  absl::StatusOr<Placement> placement = Place(matrices, options, *account);
  const auto job = std::make_shared<Job>(account, options, 1, TakeBooking(placement));
  if (const absl::Status opened = Open(*job, options, placement, /*materializes=*/true);
      !opened.ok()) {
    return std::vector(matrices.size(), ErrorMatrix(opened));
  }
  const Results split(matrices, BudgetOf(placement), /*are_held=*/true);
  std::vector<Matrix> held = StartHeld(split.roots(), options, job, *placement);
  AnswerWhenReady(held, job);
  return split.Join(std::move(held));
}

LeaseDesk::Held Runtime::Impl::Hold(absl::Span<const Matrix> results,
                                    const SubmitOptions& options) {
  const absl::StatusOr<Destination*> destination = DestinationFor(options);
  Placement placement = {destination.value_or(nullptr)};
  std::vector<Matrix> held =
      destination.ok()
          ? StartHeld(results, options, std::make_shared<Job>(own_account, options, 0), placement)
          : std::vector(results.size(), ErrorMatrix(destination.status()));
  Future<void> ready = AllReady(held);
  return {std::move(held), std::move(ready)};
}

std::vector<Matrix> Runtime::Impl::StartHeld(absl::Span<const Matrix> results,
                                             const SubmitOptions& options, const JobPtr& job,
                                             Placement& placement) {
  std::vector<Matrix> held(results.size());
  Start(results, options, job, placement, /*keeps_roots=*/true,
        [&](size_t i, absl::StatusOr<StepInput> place, Request* request) {
          if (!results[i].status().ok()) {
            held[i] = ErrorMatrix(place.status());
            return;
          }
          // A failure at run time marks the handle in one way, whether it is known by now or not.
          ValueStore& store = placement.destination->actor->store();
          const Node& node = *NodeOf(results[i]);
          held[i] = HeldMatrix(node.shape(), node.key(), node.anchors(),
                               place.ok() ? request->Hold(i, *std::move(place))
                                          : Attachment{{store.CreateFailed(place.status())}},
                               PatternOf(node));
        });
  return held;
}

void Runtime::Impl::AnswerWhenReady(absl::Span<const Matrix> materialized, JobPtr job) {
  AllReady(materialized).OnReady(nullptr, [job = std::move(job)](const absl::Status&) {
    job->Answer(0, HostMatrix());
  });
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
