// Weir's operators by name, for the survey.

#ifndef WEIR_BENCH_SURVEY_OPERATORS_H_
#define WEIR_BENCH_SURVEY_OPERATORS_H_

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/types/span.h"
#include "weir/weir.h"

namespace bench {

// Takes matrices, and whole numbers such as sizes. An axis or a cell type is the last of those. The
// first result is one that has a single right value, so that it can be checked.
using SurveyedOperator = std::vector<weir::Matrix> (*)(absl::Span<const weir::Matrix>,
                                                       absl::Span<const int64_t>);

const std::map<std::string, SurveyedOperator>& SurveyedOperators();

}  // namespace bench

#endif  // WEIR_BENCH_SURVEY_OPERATORS_H_
