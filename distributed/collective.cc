#include "distributed/collective.h"

#include <algorithm>
#include <string>

#include "absl/strings/str_cat.h"
#include "base/shape.h"
#include "base/status.h"

namespace weir {
namespace {

using enum Collective::Kind;

std::string Describe(const Collective& call) {
  if (call.kind == kAgree) return std::string(call.name());
  Shape given = call.input;
  if (call.kind == kAllReduce) given.dtype = static_cast<DType>(call.argument);
  return absl::StrCat(call.name(), " of ", ToString(given),
                      call.kind == kBroadcast   ? absl::StrCat(" from rank ", call.argument)
                      : call.kind == kAllGather ? absl::StrCat(" into ", call.argument, " rows")
                                                : "");
}

}  // namespace

std::string_view Collective::name() const {
  return std::array{"AllReduce", "Broadcast", "AllGather", "Agree",
                    "~Group"}[static_cast<int>(kind)];
}

Shape Collective::result() const {
  return {kind == kAllGather ? argument : input.rows, input.cols, input.dtype};
}

absl::Status Judge(absl::Span<const Collective> calls) {
  const auto rank_of = [&](const Collective* call) {
    return absl::StrCat("rank ", call - calls.begin());
  };
  if (const auto* const closing = std::ranges::find(calls, kClose, &Collective::kind);
      closing != calls.end())
    return absl::FailedPreconditionError(rank_of(closing) + " has left the group");
  int64_t rows = 0;
  for (const Collective& call : calls) {
    if (const absl::Status status = call.outcome.status(); !status.ok())
      return Annotate(status, rank_of(&call));
    rows += call.input.rows;
  }
  const Collective& first = calls[0];
  for (const Collective& call : calls) {
    if (call.kind == first.kind && call.argument == first.argument &&
        call.result() == first.result())
      continue;
    return absl::InvalidArgumentError(absl::StrCat("rank 0 called ", Describe(first), ", and ",
                                                   rank_of(&call), " called ", Describe(call)));
  }
  if (first.kind != kAllGather || rows == first.argument) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("the ranks have ", rows, " rows in all, and not ", first.argument));
}

}  // namespace weir
