#include "weir/runtime.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "base/shape.h"
#include "base/status.h"
#include "base/trace.h"
#include "lineage/build.h"
#include "lineage/sparse_ops.h"
#include "runtime/results.h"
#include "runtime/runtime_impl.h"
#include "runtime/stats.h"
#include "runtime/task_kernel.h"
#include "weir/sparse.h"

namespace weir {
namespace {

// A step that only uploads `input`. Its empty output is there to be waited for.
StepPtr UploadStep(ValueStore& store, StepInput input) {
  auto step = std::make_shared<Step>();
  step->inputs.push_back(std::move(input));
  step->outputs.emplace_back(store.Create(Key::Unique(), {}, /*listed=*/false), Shape{});
  return step;
}

}  // namespace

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

absl::StatusOr<Destination*> Runtime::Impl::DestinationFor(const SubmitOptions& options) {
  if (options.device >= 0 && options.device < std::ssize(destinations)) {
    return &destinations[options.device];
  }
  return absl::InvalidArgumentError(absl::StrCat("there is no device ", options.device,
                                                 ": the runtime has ", destinations.size()));
}

size_t Runtime::Impl::BudgetFor(const SubmitOptions& options) {
  const absl::StatusOr<Destination*> destination = DestinationFor(options);
  return destination.ok() ? (*destination)->actor->budget() : PlanOptions().budget;
}

PlanOptions Runtime::Impl::PlanOptionsFor(const Destination& destination) const {
  PlanOptions options = plan_options;
  options.budget = destination.actor->budget();
  return options;
}

size_t Runtime::Impl::Start(absl::Span<const Matrix> results, const SubmitOptions& options,
                            bool keeps_roots, Finish finish) {
  const TraceRange range("Plan");
  requests += std::ssize(results);
  std::vector<StepPtr> steps;
  const auto fail_all = [&](const absl::Status& status) {
    for (size_t i = 0; i < results.size(); ++i) finish(i, status, nullptr, steps);
    return 0;
  };
  const absl::StatusOr<Destination*> found = DestinationFor(options);
  if (!found.ok()) return fail_all(found.status());
  Destination& destination = **found;
  PlanOptions planning = PlanOptionsFor(destination);
  planning.keeps_roots = keeps_roots;
  planning.reuse &= options.reuse;
  const Nodes roots = NodesOf(results);
  Request request(destination, roots, planning);

  const std::scoped_lock lock(destination.commit_mutex);
  if (destination.is_closed) return fail_all(ShutDownError());
  steps = request.Commit();

  for (size_t i = 0; i < results.size(); ++i) {
    finish(i, request.Root(i), &request, steps);
  }
  request.ReleaseClaims();
  destination.actor->Admit(std::move(steps), request.TakeHits());
  return request.new_input_bytes();
}

Runtime::Runtime(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}

Runtime::~Runtime() { Shutdown(); }

void Runtime::Shutdown() {
  impl_->desk->Close();
  for (Destination& destination : impl_->destinations) {
    const std::scoped_lock lock(destination.commit_mutex);
    destination.is_closed = true;
    if (destination.modules != nullptr) destination.modules->Cancel();
  }
  // A running task may be waiting for a continuation that is queued behind the caller.
  WaitPolicy* const policy = WaitPolicy::Current();
  const bool is_announced = policy != nullptr && policy->BeforeWait().ok();
  for (Destination& destination : impl_->destinations) destination.actor->Stop();
  if (is_announced) policy->AfterWait();
  impl_->executor->Drain();
}

Future<HostMatrix> Runtime::Submit(const Matrix& result, const SubmitOptions& options) {
  return std::move(Submit(absl::MakeConstSpan(&result, 1), options)[0]);
}

std::vector<Future<HostMatrix>> Runtime::Submit(absl::Span<const Matrix> matrices,
                                                const SubmitOptions& options) {
  const Results split(matrices, impl_->BudgetFor(options), /*are_held=*/false);
  const std::vector<Matrix>& results = split.roots();
  std::vector<Future<HostMatrix>> futures(results.size());
  impl_->Start(results, options, /*keeps_roots=*/false,
               [&](size_t i, absl::StatusOr<StepInput> place, Request* request,
                   std::vector<StepPtr>& steps) {
                 auto [promise, future] = Promise<HostMatrix>::Create(impl_->executor);
                 futures[i] = std::move(future);
                 if (!place.ok()) return promise.Set(place.status());
                 if (const Node& node = *NodeOf(results[i]); node.op().op == Op::kInput) {
                   return promise.Set(HostMatrixOver(node.shape(), node.payload()));
                 }
                 if (request->SendWithStep(i, *place, promise)) return;
                 Step& reply = *steps.emplace_back(std::make_shared<Step>());
                 reply.inputs.push_back(*std::move(place));
                 reply.reply = std::move(promise);
               });
  return split.Join(std::move(futures));
}

absl::StatusOr<double> Runtime::GetScalar(const Matrix& result, const SubmitOptions& options) {
  WEIR_RETURN_IF_ERROR(Application("GetScalar", result)
                           .Require(result.shape().cells() == 1, "the matrix is not 1x1")
                           .status());
  WEIR_ASSIGN_OR_RETURN(const HostMatrix cell, Submit(result, options).Get());
  return cell.at(0, 0);
}

Future<Matrix> Runtime::Compact(const Matrix& matrix, const SubmitOptions& options) {
  return Submit(NonZeros(matrix), options).Then([matrix](const HostMatrix& count) {
    Shape sparse = matrix.shape();
    sparse.entries = count.values<int64_t>()[0];
    const Shape dense = AsDense(sparse);
    const bool is_smaller =
        CheckShape(sparse).ok() && (!CheckShape(dense).ok() || sparse.bytes() < dense.bytes());
    return is_smaller ? ToSparse(matrix) : ToDense(matrix);
  });
}

Matrix Runtime::Materialize(const Matrix& result, const SubmitOptions& options) {
  return std::move(Materialize(absl::MakeConstSpan(&result, 1), options)[0]);
}

std::vector<Matrix> Runtime::Materialize(absl::Span<const Matrix> matrices,
                                         const SubmitOptions& options) {
  const Results split(matrices, impl_->BudgetFor(options), /*are_held=*/true);
  // The unfinished calls may be waiting for this very task.
  if (!IsInsideTask()) impl_->throttle.AwaitRoom();
  size_t bytes = 0;
  LeaseDesk::Held held = impl_->Hold(split.roots(), options, &bytes);
  impl_->throttle.Add(bytes);
  std::move(held.ready).OnReady(nullptr, [this, bytes](const absl::Status&) {
    impl_->throttle.Remove(bytes);
  });
  return split.Join(std::move(held.matrices));
}

LeaseDesk::Held Runtime::Impl::Hold(absl::Span<const Matrix> results, const SubmitOptions& options,
                                    size_t* new_input_bytes) {
  std::vector<Matrix> held(results.size());
  const absl::StatusOr<Destination*> destination = DestinationFor(options);
  const size_t bytes =
      Start(results, options, /*keeps_roots=*/true,
            [&](size_t i, absl::StatusOr<StepInput> place, Request* request,
                std::vector<StepPtr>& steps) {
              if (!results[i].status().ok() || !destination.ok()) {
                held[i] = ErrorMatrix(place.status());
                return;
              }
              // A failure at run time marks the handle in one way, whether it is known by now or
              // not. The last claim is the one that Ready() waits for.
              ValueStore& store = (*destination)->actor->store();
              Attachment attachment = {
                  .claims = {place.ok() ? place->claim : store.CreateFailed(place.status())}};
              if (place.ok() && request->IsInput(i)) {
                steps.push_back(UploadStep(store, *std::move(place)));
                attachment.claims.push_back(steps.back()->outputs[0].claim);
              }
              const Node& node = *NodeOf(results[i]);
              held[i] = HeldMatrix(node.shape(), node.key(), node.anchors(), std::move(attachment),
                                   PatternOf(node));
            });
  std::vector<Future<void>> finished;
  finished.reserve(held.size());
  for (const Matrix& matrix : held) finished.push_back(Ready(matrix));
  if (new_input_bytes != nullptr) *new_input_bytes = bytes;
  return {std::move(held), WhenAll(std::move(finished))};
}

Future<void> Runtime::Ready(const Matrix& materialized) { return impl_->Ready(materialized); }

Future<void> Runtime::Impl::Ready(const Matrix& materialized) {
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

Future<void> Runtime::TrimCache(double fraction) {
  if (!(fraction >= 0 && fraction <= 1)) {
    return Future<void>(absl::InvalidArgumentError(
        absl::StrCat("TrimCache: the fraction is ", fraction, ", and must be from 0 to 1")));
  }
  std::vector<Future<void>> trimmed;
  trimmed.reserve(impl_->destinations.size());
  for (Destination& destination : impl_->destinations) {
    trimmed.push_back(destination.actor->TrimCache(fraction));
  }
  return WhenAll(std::move(trimmed));
}

Future<std::vector<CacheEntry>> Runtime::ListCache() {
  std::vector<Future<std::vector<CacheEntry>>> listed;
  listed.reserve(impl_->destinations.size());
  for (Destination& destination : impl_->destinations)
    listed.push_back(destination.actor->ListCache());
  return WhenAll(std::move(listed)).Then([](std::vector<std::vector<CacheEntry>> devices) {
    std::vector<CacheEntry> all;
    for (std::vector<CacheEntry>& entries : devices)
      std::ranges::move(entries, std::back_inserter(all));
    std::ranges::sort(all, std::greater(),
                      [](const CacheEntry& entry) { return std::tie(entry.bytes, entry.name); });
    return all;
  });
}

std::vector<DeviceInfo> Runtime::devices() const {
  std::vector<DeviceInfo> devices;
  for (const Destination& destination : impl_->destinations) {
    DeviceInfo& info = devices.emplace_back(destination.actor->device().Describe());
    info.budget_bytes = destination.actor->budget();
    info.note = impl_->note;
  }
  return devices;
}

RuntimeStats Runtime::stats() const {
  RuntimeStats total = {.requests = impl_->requests};
  for (Destination& destination : impl_->destinations) {
    Accumulate(total, destination.actor->Stats());
    if (destination.modules != nullptr) total.compilations += destination.modules->compilations();
  }
  return total;
}

std::shared_ptr<Executor> Runtime::executor() const { return impl_->executor; }

}  // namespace weir
