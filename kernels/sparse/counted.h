// What the operators share whose entries must be counted before they can be placed.

#ifndef WEIR_KERNELS_SPARSE_COUNTED_H_
#define WEIR_KERNELS_SPARSE_COUNTED_H_

#include <cstdint>

#include "kernels/kernel.h"
#include "kernels/workspace.h"

namespace weir {

// Counts the entries of each unit of work, sums the counts, and then, unless it is only being asked
// for the total, emits the entries.
class CountedKernel : public Kernel {
 public:
  void Learn(absl::Span<const Shape> inputs) final {
    spec_.inputs.assign(inputs.begin(), inputs.end());
  }
  absl::StatusOr<size_t> WorkspaceBytes(const StreamContext& context) const final;
  absl::Status Run(const StreamContext& context, const KernelArgs& args) const final;

 protected:
  explicit CountedKernel(const KernelSpec& spec, size_t optional_workspace = 0);

  const KernelSpec& spec() const { return spec_; }

  virtual int64_t Units() const = 0;
  // Entries of the result that no unit counts.
  virtual int64_t Uncounted() const { return 0; }
  // The workspace in `args` is the subclass's own, and has at least this size.
  virtual size_t OwnWorkspace() const { return 0; }
  virtual absl::Status Count(const StreamContext& context, const KernelArgs& args,
                             int64_t* counts) const = 0;
  virtual absl::Status Emit(const StreamContext& context, const KernelArgs& args,
                            const int64_t* starts) const = 0;

 private:
  absl::StatusOr<size_t> ScanBytes(const StreamContext& context) const;

  KernelSpec spec_;
};

}  // namespace weir

#endif  // WEIR_KERNELS_SPARSE_COUNTED_H_
