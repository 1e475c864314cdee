// CumSum, CumProduct, CumMin and CumMax, on either device.

#ifndef WEIR_KERNELS_DENSE_SCAN_H_
#define WEIR_KERNELS_DENSE_SCAN_H_

#include <memory>

#include "kernels/kernel.h"

namespace weir {

enum class ScanKind : uint8_t { kSum, kProduct, kMin, kMax };

std::unique_ptr<Kernel> MakeScan(const KernelSpec& spec, ScanKind kind);

}  // namespace weir

#endif  // WEIR_KERNELS_DENSE_SCAN_H_
