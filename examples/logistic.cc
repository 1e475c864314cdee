// Multinomial logistic regression of the last column on the others, with a ridge penalty.
// The formulas are in classifiers.h.

#include "examples/classifiers.h"
#include "examples/training.h"

namespace examples {
namespace {

absl::StatusOr<Report> Fit(weir::Runtime& runtime, const weir::Matrix& data) {
  const absl::StatusOr<Labelled> labelled = SplitClasses(runtime, data);
  if (!labelled.ok()) return labelled.status();
  return Train(runtime, *labelled, labelled->y, /*curvature=*/0.5, SoftmaxGradient);
}

}  // namespace
}  // namespace examples

int main(int argc, char** argv) {
  return examples::Main(argc, argv, "Multinomial logistic regression of the last column.",
                        examples::Fit, examples::SampleClasses);
}
