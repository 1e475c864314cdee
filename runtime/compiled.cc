#include "weir/compiled.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/host_memory.h"
#include "base/shape.h"
#include "base/shared_lru.h"
#include "base/status.h"
#include "lineage/hasher.h"
#include "ops/constants.h"
#include "runtime/batching/tracing.h"
#include "runtime/interop/variable_state.h"
#include "runtime/runtime_impl.h"

namespace weir {
namespace {

using Matrices = std::vector<Matrix>;

absl::Status Misuse(const auto&... words) {
  return absl::InvalidArgumentError(absl::StrCat("Compile: ", words...));
}

}  // namespace

class Compiled::Function {
 public:
  Function(std::shared_ptr<Batcher> batcher, CompileOptions options, Body body)
      : batcher_(std::move(batcher)), options_(std::move(options)), body_(std::move(body)) {}

  const Batcher& batcher() const { return *batcher_; }

  absl::StatusOr<AllAnswers> Call(absl::Span<const Argument> arguments,
                                  const SubmitOptions& options,
                                  const std::shared_ptr<Account>& account) {
    WEIR_ASSIGN_OR_RETURN(const FunctionOperands given, Take(arguments));
    WEIR_ASSIGN_OR_RETURN(const std::shared_ptr<const Tracing> tracing, TracingFor(given));
    if (tracing != nullptr) return batcher_->RunForAll(tracing->CallOn(given), options, account);
    Matrices operands;
    for (const HostMatrix* input : given.inputs) operands.push_back(FromHost(*input));
    operands.insert(operands.end(), given.others.begin(), given.others.end());
    WEIR_ASSIGN_OR_RETURN(const Matrices results, Apply(operands));
    return WhenAll(batcher_->Submit(results, options, account));
  }

  // Zeros may not suit the function, so only errors in building it count.
  absl::Status Prepare() {
    WEIR_ASSIGN_OR_RETURN(const std::vector<Argument> zeros, Zeros());
    WEIR_ASSIGN_OR_RETURN(const FunctionOperands given, Take(zeros));
    WEIR_ASSIGN_OR_RETURN(const std::shared_ptr<const Tracing> tracing, TracingFor(given));
    if (tracing == nullptr) return absl::OkStatus();
    const Batcher::Call call = tracing->CallOn(given);
    const SubmitOptions& options = options_.typical_options;
    batcher_->Prepare(call, options).Get().IgnoreError();
    if (call.known->stacking.has_value() || batcher_->AwaitsProgram(call)) return absl::OkStatus();
    for (int run = 0; run < kRunsToPack; ++run)
      batcher_->RunForAll(call, options, batcher_->submitter().own_account()).Get().IgnoreError();
    return absl::OkStatus();
  }

 private:
  absl::StatusOr<std::vector<Argument>> Zeros() const {
    if (!options_.typical_rows.empty() && options_.typical_rows.size() != options_.inputs.size())
      return Misuse("typical_rows must have a number for each input");
    std::vector<Argument> zeros;
    for (Shape shape : options_.inputs) {
      if (shape.rows == kAnyRows)
        shape.rows = options_.typical_rows.empty() ? 2 : options_.typical_rows[zeros.size()];
      if (shape.is_sparse()) return Misuse("input ", zeros.size(), " is sparse");
      WEIR_RETURN_IF_ERROR(
          Annotate(CheckShape(shape), absl::StrCat("Compile: input ", zeros.size())));
      WEIR_ASSIGN_OR_RETURN(const std::shared_ptr<void> cells, AllocateHostMemory(shape.bytes()));
      std::fill_n(static_cast<char*>(cells.get()), shape.bytes(), 0);
      zeros.emplace_back(HostMatrix::Shared(shape, cells));
    }
    zeros.insert(zeros.end(), options_.scalars.size(), 0);
    return zeros;
  }

  absl::StatusOr<FunctionOperands> Take(absl::Span<const Argument> arguments) const {
    WEIR_RETURN_IF_ERROR(CheckNotInherited());
    const size_t inputs = options_.inputs.size();
    if (arguments.size() != inputs + options_.scalars.size()) {
      return Misuse("the function takes ", inputs, " inputs and ", options_.scalars.size(),
                    " scalars, and was given ", arguments.size(), " arguments");
    }
    FunctionOperands given = {.scalars = options_.scalars.size()};
    for (size_t i = 0; i < inputs; ++i) {
      const auto* const input = std::get_if<HostMatrix>(&arguments[i].value());
      if (input == nullptr) return Misuse("argument ", i, " must be a matrix");
      WEIR_RETURN_IF_ERROR(input->status());
      Shape expected = options_.inputs[i];
      if (expected.rows == kAnyRows) expected.rows = input->rows();
      if (input->shape() != expected) {
        return Misuse("argument ", i, " is ", ToString(input->shape()), ", and must be ",
                      ToString(expected));
      }
      given.inputs.push_back(input);
    }
    for (size_t i = inputs; i < arguments.size(); ++i) {
      const auto* const scalar = std::get_if<Number>(&arguments[i].value());
      if (scalar == nullptr) return Misuse("argument ", i, " must be a number");
      given.others.push_back(Constant("Compile", {1, 1, options_.scalars[i - inputs]}, *scalar));
    }
    Variable::State::SnapshotTogether(
        options_.variables, [&](Matrix version) { given.others.push_back(std::move(version)); });
    for (const LiveTable& table : options_.tables) {
      TableSnapshot snapshot = table.Snapshot();
      std::ranges::move(snapshot.columns, std::back_inserter(given.others));
      given.others.push_back(std::move(snapshot.live));
    }
    for (const Matrix& other : given.others) WEIR_RETURN_IF_ERROR(other.status());
    return given;
  }

  absl::StatusOr<Matrices> Apply(absl::Span<const Matrix> operands) const {
    WEIR_ASSIGN_OR_RETURN(Matrices results, CatchExceptions([&]() -> absl::StatusOr<Matrices> {
                            return body_(operands);
                          }));
    if (results.empty()) return Misuse("the function gave no results");
    for (const Matrix& result : results) WEIR_RETURN_IF_ERROR(result.status());
    return results;
  }

  // Null if the function is to be run for each call. Operators look into a matrix that is sparse or
  // has parts, so nothing can stand for one.
  absl::StatusOr<std::shared_ptr<const Tracing>> TracingFor(const FunctionOperands& given) {
    Hasher hasher;
    for (const HostMatrix* input : given.inputs) hasher.Add(input->rows());
    for (const Matrix& other : given.others) {
      if (other.is_sparse() || NodeOf(other)->parts()) return nullptr;
      hasher.AddShape(other.shape());
    }
    const Key name = std::move(hasher).Finish();
    if (auto found = tracings_.Find(name)) return *std::move(found);
    WEIR_ASSIGN_OR_RETURN(const std::shared_ptr<const Tracing> tracing,
                          Tracing::Of([this](auto operands) { return Apply(operands); }, given,
                                      batcher_->submitter()));
    return tracings_.Add(name, tracing, tracing != nullptr ? tracing->size() : 1);
  }

  const std::shared_ptr<Batcher> batcher_;
  const CompileOptions options_;
  const Body body_;
  // By the operands' shapes.
  SharedLru<Key, std::shared_ptr<const Tracing>> tracings_{kMostTracings, kMostExecutableVertices};
};

Future<std::vector<HostMatrix>> Compiled::operator()(absl::Span<const Argument> arguments,
                                                     const SubmitOptions& options) const {
  absl::StatusOr<AllAnswers> answers = caller_->batcher.get() == &function_->batcher()
                                           ? function_->Call(arguments, options, caller_->account)
                                           : Misuse("the tenant is another runtime's");
  if (answers.ok()) return *std::move(answers);
  auto [promise, future] =
      Promise<std::vector<HostMatrix>>::Create(caller_->batcher->submitter().options().executor);
  promise.Set(answers.status());
  return std::move(future);
}

Compiled Compiled::For(const Tenant& tenant) const {
  return {function_, std::make_shared<const Tenant::Impl>(*tenant.impl_)};
}

absl::StatusOr<Compiled> Runtime::Compile(CompileOptions options, Compiled::Body body) {
  WEIR_RETURN_IF_ERROR(impl_->submitter->DestinationFor(options.typical_options).status());
  if (impl_->submitter->is_shut_down()) return ShutDownError();
  if (body == nullptr) return Misuse("there is no function");
  auto function =
      std::make_shared<Compiled::Function>(impl_->batcher, std::move(options), std::move(body));
  WEIR_RETURN_IF_ERROR(function->Prepare());
  return Compiled(std::move(function), std::make_shared<const Tenant::Impl>(
                                           impl_->batcher, impl_->submitter->own_account()));
}

}  // namespace weir
