#include "runtime/submit/crossing.h"

#include <utility>

#include "base/shape.h"

namespace weir {

double UploadSeconds(const Destination& to, size_t bytes) {
  constexpr double kLatency = 10e-6;
  return kLatency + static_cast<double>(bytes) / to.rates.host;
}

double CopySeconds(const Destination& from, const Destination& to, size_t bytes) {
  constexpr double kLatency = 50e-6;  // Three messages, and an event.
  return kLatency + (from.readers[to.index]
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

Receiver StartFetch(Destination& to, const Claim& planned, JobPtr job, JobPtr supplier) {
  const auto step = std::make_shared<Step>();
  step->job = job;
  step->is_fetch = true;
  step->outputs.emplace_back(planned, planned->provenance().shape);
  step->supplier = std::move(supplier);
  Receiver receiver = to.actor->ReceiverFor(step);
  if (step->supplier != nullptr)
    step->supplier->Expect(0, nullptr).OnReady(nullptr, receiver.deliver);
  to.actor->Admit({.job = std::move(job), .steps = {step}});
  return receiver;
}

void Supply(Destination& from, const Claim& value, const Destination& to, const JobPtr& job,
            Receiver receiver) {
  const Shape& shape = value->provenance().shape;
  if (value->has_source()) return receiver.deliver(HostMatrixOver(shape, value->source()));
  const auto step = std::make_shared<Step>();
  step->job = job;
  step->reply = 0;
  step->inputs.emplace_back(value, shape);
  if (from.readers[to.index]) step->offer = std::move(receiver.offer);
  Admission admission = {.job = job, .steps = {step}};
  admission.demands.emplace_back(value.value());
  from.actor->AdmitReply(std::move(admission));
}

}  // namespace weir
