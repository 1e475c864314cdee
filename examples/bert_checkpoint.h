// Loading a BERT model from the files that the `transformers` library writes.

#ifndef WEIR_EXAMPLES_BERT_CHECKPOINT_H_
#define WEIR_EXAMPLES_BERT_CHECKPOINT_H_

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>

#include "absl/status/statusor.h"
#include "examples/bert.h"

namespace examples {

// The defaults are those of config.json.
struct BertConfig {
  int64_t width = 768;
  int64_t heads = 12;
  int64_t inner = 3072;
  int64_t layers = 12;
  int64_t words = 30522;
  int64_t positions = 512;
  double epsilon = 1e-12;
};

struct BertCheckpoint {
  BertConfig config;
  // Gives a tensor as floats, by its name without "bert.". The caller expects the size given.
  std::function<absl::StatusOr<weir::HostMatrix>(const std::string& name, int64_t rows,
                                                 int64_t cols)>
      tensor;
};

// The folder has config.json, and model.safetensors or its shards. The files must not be written to
// while the model is in use.
absl::StatusOr<BertCheckpoint> OpenBert(const std::filesystem::path& folder);

// One with seeded random weights.
BertCheckpoint GeneratedBert(const BertConfig& config);

// Puts the weights on the device, as cells of this type, and waits for that.
absl::StatusOr<Bert> LoadBert(weir::Runtime& runtime, const BertCheckpoint& checkpoint,
                              weir::DType dtype);

}  // namespace examples

#endif  // WEIR_EXAMPLES_BERT_CHECKPOINT_H_
