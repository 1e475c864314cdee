#include "examples/bert_checkpoint.h"

#include <cerrno>
#include <fstream>
#include <limits>
#include <nlohmann/json.hpp>
#include <random>
#include <sstream>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "weir/safetensors.h"

namespace examples {
namespace {

using weir::Matrix;

absl::StatusOr<BertConfig> ParseConfig(const nlohmann::json& json) {
  if (!json.is_object()) return absl::InvalidArgumentError("it is not a JSON object");
  const nlohmann::json supported = {{"model_type", "bert"},
                                    {"hidden_act", "gelu"},
                                    {"position_embedding_type", "absolute"},
                                    {"is_decoder", false}};
  for (const auto& [key, value] : supported.items()) {
    if (json.contains(key) && json[key] != value) {
      return absl::InvalidArgumentError(absl::StrCat(key, " is ", json[key].dump(), ", and only ",
                                                     value.dump(), " is supported"));
    }
  }
  BertConfig config;
  for (const auto& [key, size] : {std::pair("hidden_size", &config.width),
                                  {"num_attention_heads", &config.heads},
                                  {"intermediate_size", &config.inner},
                                  {"num_hidden_layers", &config.layers},
                                  {"vocab_size", &config.words},
                                  {"max_position_embeddings", &config.positions}}) {
    if (!json.contains(key)) continue;
    if (!json[key].is_number_integer() || json[key] < 1 ||
        json[key] > std::numeric_limits<int32_t>::max())
      return absl::InvalidArgumentError(
          absl::StrCat(key, " must be a whole number from 1 to 2^31 - 1"));
    *size = json[key].get<int64_t>();
  }
  const nlohmann::json epsilon = json.value("layer_norm_eps", nlohmann::json(config.epsilon));
  if (!epsilon.is_number() || epsilon < 0)
    return absl::InvalidArgumentError("layer_norm_eps must be a number, and not negative");
  config.epsilon = epsilon.get<double>();
  if (config.width % config.heads != 0)
    return absl::InvalidArgumentError("num_attention_heads must divide hidden_size");
  return config;
}

absl::StatusOr<BertConfig> ReadConfig(const std::filesystem::path& path) {
  std::ifstream file(path);
  if (!file) return absl::ErrnoToStatus(errno, path.string());
  std::stringstream text;
  text << file.rdbuf();
  absl::StatusOr<BertConfig> config =
      ParseConfig(nlohmann::json::parse(text, nullptr, /*allow_exceptions=*/false));
  if (config.ok()) return config;
  return absl::InvalidArgumentError(absl::StrCat(path.string(), ": ", config.status().message()));
}

// A model with a head has a prefix on its names, and an old one calls a norm's tensors otherwise.
absl::StatusOr<weir::HostMatrix> FindTensor(const weir::Safetensors& file,
                                            const std::string& name) {
  const std::string old =
      absl::StrReplaceAll(name, {{"Norm.weight", "Norm.gamma"}, {"Norm.bias", "Norm.beta"}});
  for (const std::string& other : {"bert." + name, old, "bert." + old}) {
    absl::StatusOr<weir::HostMatrix> found = file.Map(other, weir::DType::kFloat);
    if (!absl::IsNotFound(found.status())) return found;
  }
  return file.Map(name, weir::DType::kFloat);
}

class BertLoader {
 public:
  BertLoader(weir::Runtime& runtime, const BertCheckpoint& checkpoint, weir::DType dtype)
      : runtime_(runtime), checkpoint_(checkpoint), config_(checkpoint.config), dtype_(dtype) {}

  absl::StatusOr<Bert> Load() && {
    const auto table = [&](const std::string& name, int64_t rows) {
      return Tensor("embeddings." + name + "_embeddings.weight", rows, config_.width,
                    /*has_any_rows=*/true);
    };
    // Every token is of the first type, so that row is added to the positions' once.
    const Matrix first_type = Slice(table("token_type", 2), {0, 1});
    Bert bert = {.words = Resident(table("word", config_.words)),
                 .positions = Resident(table("position", config_.positions) + first_type),
                 .first_norm = NormOf("embeddings."),
                 .heads = config_.heads};
    for (int64_t i = 0; i < config_.layers && status_.ok(); ++i)
      bert.layers.push_back(LayerOf(absl::StrCat("encoder.layer.", i, ".")));
    status_.Update(WhenAll(std::move(ready_)).Get());
    if (!status_.ok()) return status_;
    return bert;
  }

 private:
  Matrix Tensor(const std::string& name, int64_t rows, int64_t cols, bool has_any_rows = false) {
    const absl::StatusOr<weir::HostMatrix> cells = checkpoint_.tensor(name, rows, cols);
    status_.Update(cells.status());
    if (!cells.ok()) return {};
    if (cells->cols() != cols || (cells->rows() != rows && !has_any_rows)) {
      status_.Update(
          absl::InvalidArgumentError(absl::StrCat(name, " is ", cells->rows(), "x", cells->cols(),
                                                  ", and config.json makes it ", rows, "x", cols)));
    }
    return FromHost(*cells);
  }

  Matrix Resident(const Matrix& weights) {
    if (!status_.ok()) return {};
    Matrix held = runtime_.Materialize(Cast(weights, dtype_));
    ready_.push_back(runtime_.Ready(held));
    return held;
  }

  // With several names, their outputs come side by side.
  Linear LinearOf(const std::vector<std::string>& names, int64_t inputs, int64_t outputs) {
    std::vector<Matrix> weights;
    std::vector<Matrix> biases;
    for (const std::string& name : names) {
      weights.push_back(Tensor(name + ".weight", outputs, inputs));
      biases.push_back(Tensor(name + ".bias", outputs, 1));
    }
    return {Transpose(Resident(RBind(weights))), Resident(Transpose(RBind(biases)))};
  }

  Norm NormOf(const std::string& prefix) {
    const auto row = [&](const char* name) {
      return Resident(Transpose(Tensor(prefix + name, config_.width, 1)));
    };
    return {row("LayerNorm.weight"), row("LayerNorm.bias"), config_.epsilon};
  }

  BertLayer LayerOf(const std::string& layer) {
    const std::string self = layer + "attention.self.";
    const int64_t width = config_.width;
    return {
        .query_key_value = LinearOf({self + "query", self + "key", self + "value"}, width, width),
        .mix = LinearOf({layer + "attention.output.dense"}, width, width),
        .mixed_norm = NormOf(layer + "attention.output."),
        .widen = LinearOf({layer + "intermediate.dense"}, width, config_.inner),
        .narrow = LinearOf({layer + "output.dense"}, config_.inner, width),
        .final_norm = NormOf(layer + "output.")};
  }

  weir::Runtime& runtime_;
  const BertCheckpoint& checkpoint_;
  const BertConfig& config_;
  const weir::DType dtype_;
  absl::Status status_;  // The first failure.
  std::vector<weir::Future<void>> ready_;
};

}  // namespace

absl::StatusOr<BertCheckpoint> OpenBert(const std::filesystem::path& folder) {
  const absl::StatusOr<BertConfig> config = ReadConfig(folder / "config.json");
  if (!config.ok()) return config.status();
  const std::filesystem::path whole = folder / "model.safetensors";
  std::error_code ignored;
  const absl::StatusOr<weir::Safetensors> file =
      weir::Safetensors::Open(exists(whole, ignored) ? whole : folder);
  if (!file.ok()) return file.status();
  return BertCheckpoint{*config, [file = *file](const std::string& name, int64_t, int64_t) {
                          return FindTensor(file, name);
                        }};
}

BertCheckpoint GeneratedBert(const BertConfig& config) {
  return {config, [](const std::string& name, int64_t rows, int64_t cols) {
            std::seed_seq seed(name.begin(), name.end());
            std::mt19937 random(seed);
            const float middle = name.ends_with("LayerNorm.weight") ? 1 : 0;
            std::uniform_real_distribution<float> draw(middle - 0.09F, middle + 0.09F);
            std::vector<float> cells(rows * cols);
            for (float& cell : cells) cell = draw(random);
            return weir::HostMatrix::Dense(rows, cols, std::move(cells));
          }};
}

absl::StatusOr<Bert> LoadBert(weir::Runtime& runtime, const BertCheckpoint& checkpoint,
                              weir::DType dtype) {
  return BertLoader(runtime, checkpoint, dtype).Load();
}

}  // namespace examples
