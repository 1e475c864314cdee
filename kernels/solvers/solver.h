// What the solvers share: a verdict, and a choice between float and double library calls.

#ifndef WEIR_KERNELS_SOLVERS_SOLVER_H_
#define WEIR_KERNELS_SOLVERS_SOLVER_H_

#include <memory>
#include <string>
#include <type_traits>

#include "base/shape.h"
#include "kernels/kernel.h"

namespace weir {

// Refuses inputs that are not finite, which libraries may silently turn into finite answers.
class SolverKernel : public Kernel {
 public:
  // Words of the verdict. All start as 0.
  enum Word : uint8_t { kNonFinite, kFinding, kLibraryInfo };

  absl::Status Run(const StreamContext& context, const KernelArgs& args) const final;
  absl::Status Judge(const Verdict& verdict) const final;

 protected:
  explicit SolverKernel(const KernelSpec& spec, bool blocking = false);

  // Whether Solve() sees to kNonFinite for this input.
  virtual bool ChecksItself(size_t /*input*/) const { return false; }

  // On a GPU, called even if an input is not finite, unless the kernel is blocking.
  virtual absl::Status Solve(const StreamContext& context, const KernelArgs& args) const = 0;

  // What is wrong, if kFinding is not 0.
  virtual std::string Explain(int64_t finding) const = 0;

  const KernelSpec& spec() const { return spec_; }

 private:
  const KernelSpec spec_;
};

// A word of a verdict in device memory, as a whole or as the int that a library writes.
inline int64_t* WordOf(Verdict* verdict, int word) {
  return reinterpret_cast<int64_t*>(verdict) + word;
}
inline int* LibraryInfoIn(Verdict* verdict, int word) {
  return reinterpret_cast<int*>(WordOf(verdict, word));
}

// The members of the Team for each of `lines` rows or columns of this length.
int TeamSize(const StreamContext& context, int64_t lines, int64_t length);

// The answer to a library's query for its scratch, unless that failed or overflowed.
absl::StatusOr<int> CheckedScratch(const absl::Status& query, int cells);

// Solver<float> or Solver<double>, as the first input requires.
template <template <typename> class Solver, typename... Args>
std::unique_ptr<Kernel> MakeSolver(const KernelSpec& spec, Args... args) {
  return WithFloatType(spec.inputs[0].dtype, [&]<typename T>(T) -> std::unique_ptr<Kernel> {
    return std::make_unique<Solver<T>>(spec, args...);
  });
}

}  // namespace weir

#endif  // WEIR_KERNELS_SOLVERS_SOLVER_H_
