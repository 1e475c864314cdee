#include "runtime/submit/destination.h"

#include <utility>

#include "base/shape.h"
#include "runtime/tuning.h"

namespace weir {

absl::StatusOr<std::unique_lock<std::mutex>> LockIfOpen(Destination& destination) {
  std::unique_lock lock = LockSoon(destination.commit_mutex);
  if (destination.is_closed) return ShutDownError();
  return lock;
}

double UploadSeconds(const Destination& to, size_t bytes) {
  return kUploadLatency + static_cast<double>(bytes) / to.rates.host;
}

double CopySeconds(const Destination& from, const Destination& to, size_t bytes) {
  return kFetchLatency + (from.readers[to.index]
                              ? static_cast<double>(bytes) / to.rates.peer
                              : UploadSeconds(from, bytes) + UploadSeconds(to, bytes));
}

double RecomputeSeconds(const Node& node, Value& elsewhere, const Destination& to) {
  const double priced = elsewhere.priced_seconds();
  double seconds = priced > 0 ? priced : TypicalSeconds(to.rates, elsewhere.provenance().effort);
  for (const NodePtr& input : node.inputs()) {
    if (input->inputs().empty() && !IsSource(*input) &&
        input->FindAttachment(&to.actor->store()) == nullptr)
      seconds += UploadSeconds(to, input->shape().bytes());
  }
  return seconds;
}

Receiver StartFetch(Destination& to, const Claim& planned, JobPtr job, const JobPtr& supplier) {
  const auto step = std::make_shared<FetchStep>(job, planned, supplier);
  Receiver receiver = to.actor->ReceiverFor(step);
  if (supplier != nullptr) supplier->Expect(0, nullptr).OnReady(nullptr, receiver.deliver);
  to.actor->Admit({.job = std::move(job), .steps = {step}});
  return receiver;
}

void Supply(Destination& from, const Claim& value, const Destination& to, const JobPtr& job,
            Receiver receiver) {
  const Shape& shape = value->provenance().shape;
  if (value->has_source()) return receiver.deliver(HostMatrixOver(shape, value->source()));
  const auto step =
      std::make_shared<ReplyStep>(job, 0, StepInput(value, shape),
                                  from.readers[to.index] ? std::move(receiver.offer) : nullptr);
  Admission admission = {.job = job, .steps = {step}};
  admission.demands.emplace_back(value.value());
  from.actor->AdmitReply(std::move(admission));
}

}  // namespace weir
