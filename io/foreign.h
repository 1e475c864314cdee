// Telling what a file is, once a reader has found that it is not in its own format.

#ifndef WEIR_IO_FOREIGN_H_
#define WEIR_IO_FOREIGN_H_

#include <cstdint>

#include "absl/status/status.h"
#include "io/file.h"

namespace weir {

enum class FileFormat : uint8_t { kNpy, kMatrixMarket, kSafetensors };

// Fails, naming the format and what to do, if the file starts as another than `own` does, or is
// binary. Quotes none of its bytes.
absl::Status CheckNotForeign(const InputFile& file, FileFormat own);

}  // namespace weir

#endif  // WEIR_IO_FOREIGN_H_
