#include "runtime/batching/formula_runner.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "async/spin.h"
#include "runtime/tuning.h"

namespace weir {

struct FormulaRunner::Binding {
  PlanSetting setting;
  std::weak_ptr<Routine> routine;  // Its executable owns it.
  // The operands, in the routine's order.
  std::vector<int> arguments, residents, constants;
  std::vector<bool> are_leased;  // Of those residents.
  // The scalars for the constants that it was bound with, which seldom change.
  decltype(CallOperands::constants) usual_constants;
  ScalarWords usual_scalars;
};

std::shared_ptr<const FormulaRunner::Binding> FormulaRunner::Find(
    Submitter& submitter, const Submission& submission) const {
  const std::optional<PlanSetting> setting = submitter.SettingOf(submission);
  const auto lock = LockSoon(mutex_);
  for (const std::shared_ptr<const Binding>& binding : bindings_) {
    if (binding->setting == setting) return binding;
  }
  return nullptr;
}

std::optional<BoundCall> FormulaRunner::TryBinding(Submitter& submitter,
                                                   const CallOperands& operands,
                                                   const NodeRefs& residents,
                                                   const Submission& submission) const {
  const std::shared_ptr<const Binding> binding = Find(submitter, submission);
  RoutineCall call = {binding != nullptr ? binding->routine.lock() : nullptr};
  if (call.routine == nullptr) return std::nullopt;

  Destination& destination = submitter.destinations()[binding->setting.device];
  StepInputs inputs;
  inputs.reserve(binding->residents.size());
  for (size_t i = 0; i < binding->residents.size(); ++i) {
    const Node& resident = **residents[binding->residents[i]];
    Claim claim = resident.ClaimIfSound(destination.actor->store());
    if (!claim || claim->seems_leased() != binding->are_leased[i]) return std::nullopt;
    inputs.emplace_back(std::move(claim), resident.shape());
  }
  for (const int argument : binding->arguments) call.staged.push_back(operands.arguments[argument]);
  if (operands.constants == binding->usual_constants) {
    call.scalars = binding->usual_scalars;
  } else {
    for (const int i : binding->constants) {
      Node::Description constant =
          DescribeConstant(formula_.vertices[formula_.constants[i]], operands.constants[i]);
      constant.key = Key();
      AppendScalars(Node(std::move(constant)), call.scalars);
    }
  }
  return BoundCall{&destination, std::move(call), std::move(inputs)};
}

Answers FormulaRunner::Run(Submitter& submitter, const CallOperands& operands,
                           const NodeRefs& residents, const Submission& submission,
                           const OwnGraph* own) const {
  if (std::optional<BoundCall> bound = TryBinding(submitter, operands, residents, submission))
    return submitter.Replay(*std::move(bound), submission);
  const auto submit = [&](const OwnGraph& graph) {
    std::optional<PackedRequest> packed;
    Answers answers = submitter.Submit(graph.results, submission, &packed);
    if (packed.has_value()) Bind(*packed, graph.nodes);
    return answers;
  };
  if (own != nullptr) return submit(*own);

  std::vector<Matrix> matrices;
  for (const NodePtr* resident : residents) {
    if (!(*resident)->is_settled()) matrices.push_back(MatrixOf(*resident));
  }
  if (!matrices.empty()) submitter.SettleKeys(matrices, submission.options);
  const Nodes built = formula_.Build(operands, residents);
  NodeRefs nodes;
  for (const NodePtr& node : built) nodes.push_back(&node);
  matrices.clear();
  for (const int root : formula_.roots) matrices.push_back(MatrixOf(built[root]));
  return submit({matrices, nodes});
}

// The routine takes one vertex for each key, so two operands with one key would stay as one.
void FormulaRunner::Bind(const PackedRequest& packed, const NodeRefs& nodes) const {
  absl::flat_hash_map<Key, const Formula::Vertex*> by_key;
  for (size_t v = 0; v < nodes.size(); ++v) {
    if (!by_key.emplace((*nodes[v])->key(), &formula_.vertices[v]).second) return;
  }
  const auto find_all = [&](const std::vector<Key>& keys, Source source, std::vector<int>& found) {
    for (const Key& key : keys) {
      const auto vertex = by_key.find(key);
      if (vertex == by_key.end() || vertex->second->source != source) return false;
      found.push_back(vertex->second->operand);
    }
    return true;
  };
  auto binding =
      std::make_shared<Binding>(Binding{.setting = packed.setting,
                                        .routine = packed.routine,
                                        .are_leased = packed.are_leased,
                                        .usual_constants = formula_.OperandsIn(nodes).constants});
  if (!find_all(packed.staged, Source::kArgument, binding->arguments) ||
      !find_all(packed.read, Source::kResident, binding->residents) ||
      !find_all(packed.scalar_sources, Source::kConstant, binding->constants))
    return;
  // A resident that it does not read, it computes from what this one happened to come from.
  if (binding->residents.size() != formula_.residents.size()) return;
  for (const int i : binding->constants)
    AppendScalars(**nodes[formula_.constants[i]], binding->usual_scalars);

  const std::scoped_lock lock(mutex_);
  std::erase_if(bindings_, [&](const auto& old) { return old->setting == packed.setting; });
  if (bindings_.size() == kMostBindings) bindings_.pop_back();
  bindings_.insert(bindings_.begin(), std::move(binding));
}

}  // namespace weir
