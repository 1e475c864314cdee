// LinearRecurrence, on either device.

#ifndef WEIR_KERNELS_DENSE_RECURRENCE_H_
#define WEIR_KERNELS_DENSE_RECURRENCE_H_

#include <memory>

#include "kernels/kernel.h"

namespace weir {

size_t RecurrenceWorkspaceBytes(Axis axis, const Shape& terms);

// Of factors and terms that have one shape, and are floats or doubles.
std::unique_ptr<Kernel> MakeRecurrence(const KernelSpec& spec);

}  // namespace weir

#endif  // WEIR_KERNELS_DENSE_RECURRENCE_H_
