#include "weir/function.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "base/status.h"
#include "ops/application.h"
#include "ops/call.h"
#include "runtime/runtime_impl.h"
#include "runtime/tuning.h"

namespace weir {

struct Function::Definition {
  std::string name;
  Body body;
  Key identity = Key::Unique();
  AnchorOwner anchor_owner{};
};

namespace {

// One call of a function. Each result is cached under a key of the call's, whatever its own is.
struct Invocation {
  Key key;
  Anchors anchors;
};

Invocation InvocationOf(const Key& function, Anchors anchors, absl::Span<const Matrix> inputs,
                        absl::Span<const double> scalars) {
  std::vector<uint64_t> words = {static_cast<uint64_t>(Op::kCall), function.words[0],
                                 scalars.size()};
  for (double scalar : scalars) words.push_back(std::bit_cast<uint64_t>(scalar));
  for (const Matrix& input : inputs) {
    const Node& node = *NodeOf(input);
    words.insert(words.end(), node.key().words.begin(), node.key().words.end());
    Join(anchors, node.anchors());
  }
  return {Key::Digest(words), std::move(anchors)};
}

// Empty unless every result is there.
std::vector<Matrix> FindResults(const Invocation& call, DeviceActor& actor) {
  std::vector<Matrix> results;
  Values hits;
  std::vector<Demand> demands;
  do {
    const Key key = OutputKey(call.key, results.size());
    Claim claim = actor.store().Find(key);
    if (!claim || (!claim->has_succeeded() && !demands.emplace_back(claim.value()))) return {};
    hits.push_back(claim.value());
    results.push_back(HeldMatrix(hits.back()->provenance().shape,
                                 *hits.back()->provenance().formula, call.anchors,
                                 {.claims = {std::move(claim)}}));
  } while (std::ssize(results) < hits[0]->provenance().results);
  actor.Admit({.hits = hits, .roots = hits, .demands = std::move(demands)});
  return results;
}

}  // namespace

Function::Function(std::string name, Body body)
    : definition_(std::make_shared<const Definition>(std::move(name), std::move(body))) {}

absl::StatusOr<std::vector<Matrix>> Runtime::Call(const Function& function,
                                                  absl::Span<const Matrix> inputs,
                                                  absl::Span<const double> scalars,
                                                  const SubmitOptions& options) {
  const std::shared_ptr<const Function::Definition> definition = function.definition_;
  WEIR_RETURN_IF_ERROR(Application(definition->name, NodesOf(inputs))
                           .Require(definition->body != nullptr, "the function has no body")
                           .status());
  WEIR_ASSIGN_OR_RETURN(const std::vector<Destination*> candidates,
                        impl_->submitter->CandidatesFor(options));
  const bool reuses = options.reuse && impl_->submitter->options().plan.reuse;
  impl_->submitter->SettleKeys(inputs, options);
  const Invocation call =
      InvocationOf(definition->identity, definition->anchor_owner.anchors(), inputs, scalars);
  size_t least_budget = PlanOptions().budget;
  for (const Destination* destination : candidates) {
    least_budget = std::min(least_budget, destination->actor->budget());
    if (!reuses) continue;
    std::vector<Matrix> found = FindResults(call, *destination->actor);
    if (!found.empty()) return found;
  }

  const Clock::time_point start = Clock::now();
  absl::StatusOr<std::vector<Matrix>> results =
      CatchExceptions([&] { return definition->body(*this, inputs, scalars); });
  const std::chrono::nanoseconds elapsed = Clock::now() - start;
  WEIR_RETURN_IF_ERROR(Annotate(results.status(), definition->name));
  for (int64_t i = 0; i < std::ssize(*results); ++i) {
    Matrix& result = (*results)[i];
    WEIR_RETURN_IF_ERROR(Annotate(result.status(), definition->name));
    if (!reuses || result.shape().bytes() > MostCachedCallBytes(least_budget)) continue;
    // What is left of an earlier run would not go with this one's other results.
    for (const Destination* destination : candidates) {
      if (const std::shared_ptr<Value> left =
              destination->actor->store().Peek(OutputKey(call.key, i)))
        ValueStore::Abandon(left);
    }
    result = MatrixOf(std::make_shared<Node>(
        Node::Description{.op = {kCallOp, CallAttrs{i, std::ssize(*results), elapsed.count()}},
                          .shape = result.shape(),
                          .inputs = {NodeOf(result)},
                          .key = OutputKey(call.key, i),
                          .payload = std::make_shared<const std::string>(definition->name),
                          .anchors = call.anchors}));
  }
  return Materialize(*results, options);
}

}  // namespace weir
