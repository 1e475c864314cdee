// A linear support vector machine with the squared hinge loss: each class against the rest.
// The formulas are in classifiers.h.

#include "examples/classifiers.h"
#include "examples/training.h"

namespace examples {
namespace {

absl::StatusOr<Report> Fit(weir::Runtime& runtime, const weir::Matrix& data) {
  const absl::StatusOr<Labelled> labelled = SplitClasses(runtime, data);
  if (!labelled.ok()) return labelled.status();
  return Train(runtime, *labelled, 2 * labelled->y - 1, /*curvature=*/2, HingeGradient);
}

}  // namespace
}  // namespace examples

int main(int argc, char** argv) {
  return examples::Main(argc, argv, "An L2-SVM that predicts the last column.", examples::Fit,
                        examples::SampleClasses);
}
