#include "runtime/submit/feasibility.h"

#include <algorithm>
#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "base/host_memory.h"
#include "base/status.h"
#include "lineage/task_call.h"
#include "ops/binds.h"
#include "planner/footprint.h"

namespace weir {
namespace {

// Whether its cells are there already, and so need no more room.
bool IsStored(const Node& node) {
  const auto is_stored = [](const Node& part) {
    const Op op = BaseOf(part).kind();
    return op == Op::kInput || op == Op::kHeld;
  };
  return is_stored(node) ||
         (IsBind(node) &&
          std::ranges::all_of(node.inputs(), [&](const auto& part) { return is_stored(*part); }));
}

absl::Status OversizedError(const Node& node, std::string_view room) {
  return absl::ResourceExhaustedError(absl::StrCat(node.name(), ": the result, ",
                                                   ToString(node.shape()), ", needs ",
                                                   node.shape().bytes(), " bytes, and ", room));
}

size_t DenseBytes(const Shape& shape) { return shape.is_sparse() ? 0 : BlockBytes(shape.bytes()); }

// Calls `visit` once for each vertex that the step reads.
template <typename Visit>
void ForEachOperand(const PlanStep& step, const Visit& visit) {
  absl::InlinedVector<int, 8> vertices;
  for (const PlanInput& input : step.inputs) vertices.push_back(input.vertex);
  std::ranges::sort(vertices);
  std::for_each(vertices.begin(), std::ranges::unique(vertices).begin(), visit);
}

size_t OperandBytes(const Graph& graph, const PlanStep& step) {
  size_t bytes = 0;
  const auto add = [&](size_t more) { bytes += std::min(more, SIZE_MAX - bytes); };
  ForEachOperand(step, [&](int v) {
    const Claim& claim = graph.vertices[v].claim;
    if (!claim || (!claim->is_adopted() && !claim->has_failed()))
      add(DenseBytes(graph.vertices[v].shape()));
  });
  for (const PlanOutput& output : step.outputs) add(DenseBytes(output.shape));
  return bytes;
}

absl::Status CheckEachValue(const Graph& graph, const PlanStep& step, const Account& account) {
  const Node& first = *graph.vertices[step.members[0]].node;
  size_t largest = first.kind() == Op::kTask ? TaskCallOf(first).task->options.scratch_bytes : 0;
  for (const PlanOutput& output : step.outputs) {
    if (!output.shape.is_sparse()) largest = std::max(largest, output.shape.bytes());
  }
  if (largest <= account.options().held_bytes) return absl::OkStatus();
  return account.QuotaError(largest, "for one value");
}

}  // namespace

size_t MostJoinedReplyBytes() {
  static const size_t bytes = UsableHostBytes() / 2;
  return bytes;
}

std::optional<std::vector<Matrix>> RefuseOversized(absl::Span<const Matrix> results, bool are_held,
                                                   const Room& room, const Account& account) {
  const size_t most =
      are_held ? std::min(room.all_tiers, account.options().held_bytes)
               : std::clamp(room.budget, MostJoinedReplyBytes(), 2 * MostJoinedReplyBytes());
  size_t total = 0;
  for (const Matrix& result : results) total += std::min(result.shape().bytes(), SIZE_MAX - total);
  if (total <= most) return std::nullopt;

  std::vector<Matrix> allowed(results.begin(), results.end());
  absl::flat_hash_set<Key> counted;
  total = 0;
  for (Matrix& result : allowed) {
    const Node& node = *NodeOf(result);
    const size_t bytes = node.shape().bytes();
    if (!node.status().ok() || node.shape().is_sparse() || IsStored(node)) continue;
    if (counted.contains(node.built_key())) continue;
    if (!are_held) {
      if (bytes > most) result = ErrorMatrix(OversizedError(node, "the host has no room for it"));
    } else if (bytes > account.options().held_bytes) {
      result = ErrorMatrix(account.QuotaError(bytes, "for one value"));
    } else if (bytes > room.all_tiers - total) {
      result = ErrorMatrix(
          OversizedError(node, absl::StrCat("a device and the tiers below it hold ", room.all_tiers,
                                            total > 0 ? ", with this call's other results" : "")));
    } else {
      total += bytes;
      counted.insert(node.built_key());
    }
  }
  return allowed;
}

void FailUnfitRoots(Graph& graph, const Plan& plan, size_t budget,
                    absl::FunctionRef<const std::string&(size_t step)> name_of) {
  std::vector<absl::Status> failures;  // By vertex, once there is one.
  for (size_t i = 0; i < plan.steps.size(); ++i) {
    const PlanStep& step = plan.steps[i];
    absl::Status own;
    if (const size_t bytes = OperandBytes(graph, step); bytes > budget) {
      own = absl::ResourceExhaustedError(absl::StrCat(
          name_of(i), ": needs ", bytes, " bytes at once, and the device budget is ", budget));
      failures.resize(graph.vertices.size());
    }
    if (failures.empty()) continue;
    for (const PlanOutput& output : step.outputs) {
      if (output.vertex == PlanOutput::kUnasked) continue;
      absl::Status& failure = failures[output.vertex];
      const Reads& reads = output.reads;
      for (size_t k = reads.begin; k < std::min(reads.end, step.inputs.size()); ++k) {
        if (reads.Has(k)) failure.Update(failures[step.inputs[k].vertex]);
      }
      failure.Update(own);
    }
  }
  for (size_t i = 0; i < graph.roots.size() && !failures.empty(); ++i) {
    if (graph.roots[i].ok() && !failures[plan.roots[i].vertex].ok())
      graph.roots[i] = failures[plan.roots[i].vertex];
  }
}

absl::Status CheckWorkingBytes(const Graph& graph, const Plan& plan, const Account& account) {
  const size_t quota = account.options().held_bytes;
  if (quota >= TenantOptions::kNoLimit) return absl::OkStatus();
  size_t total = 0;
  for (const PlanStep& step : plan.steps) {
    WEIR_RETURN_IF_ERROR(CheckEachValue(graph, step, account));
    for (const PlanOutput& output : step.outputs)
      total += std::min(DenseBytes(output.shape), SIZE_MAX - total);
  }
  if (total <= quota) return absl::OkStatus();

  std::vector<size_t> last_reader(graph.vertices.size());
  for (size_t i = 0; i < plan.steps.size(); ++i) {
    for (const PlanInput& input : plan.steps[i].inputs) last_reader[input.vertex] = i;
  }
  std::vector<size_t> bytes_of(graph.vertices.size());
  size_t waiting = 0;
  for (size_t i = 0; i < plan.steps.size(); ++i) {
    size_t read = 0;
    size_t freed = 0;
    ForEachOperand(plan.steps[i], [&](int v) {
      read += bytes_of[v];
      if (last_reader[v] == i) freed += bytes_of[v];
    });
    if (waiting - read > quota) return account.QuotaError(waiting, "for intermediates");
    waiting -= freed;
    for (const PlanOutput& output : plan.steps[i].outputs) {
      if (output.vertex != PlanOutput::kUnasked && last_reader[output.vertex] > i)
        waiting += bytes_of[output.vertex] = DenseBytes(output.shape);
    }
  }
  return absl::OkStatus();
}

}  // namespace weir
