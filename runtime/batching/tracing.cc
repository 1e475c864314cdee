#include "runtime/batching/tracing.h"

#include <utility>

#include "absl/container/flat_hash_map.h"
#include "base/status.h"
#include "planner/algebra/algebra.h"

namespace weir {
namespace {

const NodePtr& OtherAt(const FunctionOperands& operands, int position) {
  return NodeOf(operands.others[position - operands.inputs.size()]);
}

// A request that reads one fails.
std::vector<Matrix> PlaceholdersFor(const FunctionOperands& operands, ValueStore& store) {
  const Claim valueless = store.CreateFailed(
      absl::FailedPreconditionError("Compile: a function's operands have no values"));
  std::vector<Matrix> placeholders;
  const auto add = [&](const Shape& shape) {
    placeholders.push_back(HeldMatrix(shape, Key::Unique(), nullptr, {{valueless}}));
  };
  for (const HostMatrix* input : operands.inputs) add(input->shape());
  for (const Matrix& other : operands.others) add(other.shape());
  return placeholders;
}

}  // namespace

absl::StatusOr<std::shared_ptr<const Tracing>> Tracing::Of(Function function,
                                                           const FunctionOperands& operands,
                                                           Submitter& submitter) {
  const std::vector<Matrix> placeholders =
      PlaceholdersFor(operands, submitter.destinations()[0].actor->store());
  WEIR_ASSIGN_OR_RETURN(const std::vector<Matrix> results, function(placeholders));
  ApplyAlgebra(results, submitter.options().plan);

  absl::flat_hash_map<const Node*, int> positions;
  for (const Matrix& placeholder : placeholders)
    positions.emplace(NodeOf(placeholder).get(), positions.size());
  const auto position_of = [&](const Node& node) {
    const auto found = positions.find(&node);
    return found != positions.end() ? found->second : kOwn;
  };
  const auto classify = [&](const Node& node) -> std::optional<Source> {
    const int position = position_of(node);
    if (position == kOwn) {
      const std::optional<Source> source = SourceInRequest(node);
      return source == Source::kArgument ? Source::kResident : source;
    }
    if (position < std::ssize(operands.inputs)) return Source::kArgument;
    return position - operands.inputs.size() < operands.scalars ? Source::kConstant
                                                                : Source::kResident;
  };
  const std::optional<Listing> listing = Listing::Of(results, classify);
  if (!listing.has_value()) return nullptr;
  submitter.SettleKeys(results, {});

  auto tracing = std::make_shared<Tracing>();
  Formula formula = Formula::Of(*listing);
  for (const int v : formula.arguments)
    tracing->arguments_.push_back(position_of(**listing->nodes[v]));
  for (const int v : formula.constants) {
    const int position = tracing->constants_.emplace_back(position_of(**listing->nodes[v]));
    Formula::Vertex& constant = formula.vertices[v];
    if (position != kOwn) {
      constant.op = OtherAt(operands, position)->op();
      constant.signed_words.clear();
    }
    tracing->own_constants_.push_back(constant.op.attributes);
  }
  for (const int v : formula.residents) {
    const NodePtr& node = *listing->nodes[v];
    const int position = tracing->residents_.emplace_back(position_of(*node));
    tracing->own_residents_.push_back(position == kOwn ? node : nullptr);
  }
  tracing->known_ =
      std::make_shared<const KnownFormula>(std::move(formula), listing->nodes, submitter);
  return tracing;
}

Batcher::Call Tracing::CallOn(const FunctionOperands& operands) const {
  Batcher::Call call = {known_, {.constants = own_constants_}, NodeRefs(residents_.size())};
  for (const int position : arguments_)
    call.operands.arguments.push_back(operands.inputs[position]->cells());
  for (size_t i = 0; i < constants_.size(); ++i) {
    if (constants_[i] != kOwn)
      call.operands.constants[i] = OtherAt(operands, constants_[i])->op().attributes;
  }
  for (size_t i = 0; i < residents_.size(); ++i)
    call.residents[i] =
        residents_[i] == kOwn ? &own_residents_[i] : &OtherAt(operands, residents_[i]);
  return call;
}

}  // namespace weir
