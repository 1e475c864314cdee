#include "weir/explain.h"

#include <algorithm>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "base/shape.h"
#include "planner/algebra/algebra.h"
#include "planner/sparse_fusion.h"
#include "runtime/executable/kernel_choice.h"
#include "runtime/runtime_impl.h"
#include "runtime/submit/lookup.h"

namespace weir {
namespace {

using absl::StrAppend;
using absl::StrCat;

// Values are called v0, v1... by their vertices.
class Explanation {
 public:
  // `is_found` says whether a runtime has a value for a node that could be computed.
  Explanation(const Matrix& matrix, const PlanOptions& options,
              absl::FunctionRef<bool(const Node&)> is_found)
      : graph_(Gather({NodeOf(matrix)}, options,
                      [&](const NodePtr& node) -> absl::StatusOr<Claim> {
                        const Op op = node->kind();
                        if (op != Op::kInput && op != Op::kHeld && !is_found(*node)) return Claim();
                        return stand_ins_->Create(node->key(), {}, /*listed=*/false);
                      })),
        plan_(*MakePlan(graph_, options)) {}

  std::string Text(bool with_source) const {
    if (!graph_.roots[0].ok()) return StrCat(ErrorText(), "\n");
    std::string text;
    for (size_t v = 0; v < graph_.vertices.size(); ++v) {
      if (graph_.vertices[v].claim) StrAppend(&text, LeafLabel(v), "\n");
    }
    size_t total = 0;
    for (size_t i = 0; i < plan_.steps.size(); ++i) {
      const PlanStep& step = plan_.steps[i];
      StrAppend(&text, "step ", i + 1, ": ", Title(step), "\n");
      for (const PlanInput& input : step.inputs)
        StrAppend(&text, "  reads  ", Describe(input), "\n");
      for (const PlanOutput& output : step.outputs) {
        StrAppend(&text, "  writes ", Describe(output), "\n");
      }
      if (with_source) text += GeneratedSource(StepOn(graph_, step));
      total += BytesMoved(step);
    }
    return StrCat(text, "result: ", Describe(plan_.roots[0]), "\nsteps: ", plan_.steps.size(),
                  ", bytes moved: ", total, "\n");
  }

  std::string Graphviz() const {
    std::string text = "digraph plan {\n";
    if (!graph_.roots[0].ok())
      return StrCat(text, "  error [label=", Quoted(ErrorText()), "];\n}\n");
    for (size_t v = 0; v < graph_.vertices.size(); ++v) {
      if (graph_.vertices[v].claim)
        StrAppend(&text, "  v", v, " [label=", Quoted(LeafLabel(v)), "];\n");
    }
    for (size_t i = 0; i < plan_.steps.size(); ++i) {
      const PlanStep& step = plan_.steps[i];
      StrAppend(&text, "  step", i + 1, " [shape=box, label=", Quoted(Title(step)), "];\n");
      for (const PlanInput& input : step.inputs) {
        StrAppend(&text, "  v", input.vertex, " -> step", i + 1, ";\n");
      }
      for (const PlanOutput& output : step.outputs) {
        if (output.vertex == PlanOutput::kUnasked) continue;
        StrAppend(&text, "  v", output.vertex, " [label=", Quoted(Describe(output)), "];\n  step",
                  i + 1, " -> v", output.vertex, ";\n");
      }
    }
    return text + "}\n";
  }

 private:
  static std::string Quoted(std::string_view text) {
    return StrCat("\"", absl::StrReplaceAll(text, {{"\\", "\\\\"}, {"\"", "\\\""}, {"&", "&amp;"}}),
                  "\"");
  }

  static size_t BytesMoved(const PlanStep& step) {
    size_t bytes = 0;
    for (const PlanInput& input : step.inputs) bytes += input.shape.bytes();
    for (const PlanOutput& output : step.outputs) bytes += output.shape.bytes();
    return bytes;
  }

  std::string ErrorText() const {
    return StrCat("error: ", absl::Utf8SafeCEscape(graph_.roots[0].status().message()));
  }

  // A task's name is the user's text, and stays on one line.
  std::string NameOf(size_t v) const {
    const Node& node = *graph_.vertices[v].node;
    return absl::Utf8SafeCEscape(node.name());
  }

  std::string LeafLabel(size_t v) const {
    const Vertex& leaf = graph_.vertices[v];
    return StrCat("v", v, ": ", leaf.node->inputs().empty() ? "" : "cached ", NameOf(v), ", ",
                  ToString(leaf.shape()));
  }

  std::string Title(const PlanStep& step) const {
    auto members = step.members;
    std::ranges::sort(members);
    const std::string names =
        absl::StrJoin(members, ", ", [&](std::string* out, int member) { *out += NameOf(member); });
    const bool is_batch = std::holds_alternative<OpWork>(step.work) && members.size() > 1;
    return StrCat(is_batch             ? "batched "
                  : members.size() > 1 ? "fused "
                                       : "",
                  names, " (", BytesMoved(step), " bytes)");
  }

  std::string Describe(const PlanInput& input) const {
    const bool is_view = input.shape != graph_.vertices[input.vertex].shape();
    return StrCat(is_view ? "a view of v" : "v", input.vertex, ", ", ToString(input.shape));
  }

  static std::string Describe(const PlanOutput& output) {
    return StrCat(output.vertex == PlanOutput::kUnasked ? "unused" : StrCat("v", output.vertex),
                  ", ", ToString(output.shape));
  }

  const std::shared_ptr<ValueStore> stand_ins_ =
      std::make_shared<ValueStore>([](const std::shared_ptr<Value>&) {});
  const Graph graph_;
  const Plan plan_;
};

std::string Render(const AlgebraPreview& algebra, const Explanation& explanation,
                   const ExplainOptions& options) {
  std::string text;
  for (const std::string& note : algebra.notes)
    StrAppend(&text, options.graphviz ? "// " : "", "rewritten: ", note, "\n");
  return text + (options.graphviz ? explanation.Graphviz() : explanation.Text(options.source));
}

}  // namespace

std::string Explain(const Matrix& matrix, const ExplainOptions& options) {
  static auto* const hints = new MethodHints();
  const AlgebraPreview algebra(matrix, {});
  const std::vector<Matrix> copies = SettledCopies(algebra.root, {}, *hints);
  return Render(algebra, {copies.back(), {}, [](const Node&) { return false; }}, options);
}

std::string Runtime::Explain(const Matrix& matrix, const ExplainOptions& options) const {
  Submitter& submitter = *impl_->submitter;
  const AlgebraPreview algebra(matrix, submitter.options().plan);
  const std::vector<Matrix> copies = submitter.SettledCopiesOf(algebra.root);
  const Destination& destination = submitter.destinations()[0];
  const Account& account = *submitter.own_account();
  const PlanOptions planning = submitter.PlanOptionsFor(destination, account);
  const auto is_found = [&](const Node& node) {
    return FindValue(node, destination.actor->store(), account, planning.reuse).value != nullptr;
  };
  return Render(algebra, {copies.back(), planning, is_found}, options);
}

}  // namespace weir
