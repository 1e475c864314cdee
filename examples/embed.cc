// Sentence embeddings from a BERT checkpoint. The model itself is in bert.h.

#include <algorithm>
#include <random>

#include "absl/flags/flag.h"
#include "absl/strings/str_format.h"
#include "examples/bert_checkpoint.h"
#include "examples/cli.h"
#include "weir/npy.h"

ABSL_FLAG(std::string, model, "",
          "A folder with config.json and model.safetensors. By default, a small seeded model");
ABSL_FLAG(std::string, dtype, "float", "float or half");

namespace examples {
namespace {

constexpr int64_t kPadding = 0;

weir::HostMatrix SampleIds(const Bert& bert) {
  constexpr int64_t kSentences = 4;
  const int64_t longest = std::min<int64_t>(16, bert.positions.rows());
  std::minstd_rand random(1);
  std::uniform_int_distribution<int64_t> id(1, std::max<int64_t>(bert.words.rows() - 1, 1));
  std::vector<int64_t> ids(kSentences * longest, kPadding);
  for (int64_t row = 0; row < kSentences; ++row)
    std::generate_n(&ids[row * longest], std::max<int64_t>(longest >> row, 1),
                    [&] { return id(random); });
  return weir::HostMatrix::Dense(kSentences, longest, std::move(ids));
}

absl::Status AddSentence(const Bert& bert, absl::Span<const int64_t> ids, Sentences& batch) {
  for (int64_t position = 0; position < std::ssize(ids); ++position) {
    const int64_t id = ids[position];
    if (id == kPadding) continue;
    if (id < 0 || id >= bert.words.rows()) {
      return absl::InvalidArgumentError(absl::StrFormat(
          "has the id %d, and the model's go from 0 to %d", id, bert.words.rows() - 1));
    }
    if (position >= bert.positions.rows()) {
      return absl::InvalidArgumentError(
          absl::StrFormat("is longer than the model's %d positions", bert.positions.rows()));
    }
    batch.AddToken(static_cast<int32_t>(id), static_cast<int32_t>(position));
  }
  if (std::ssize(batch.ids) == batch.offsets.back())
    return absl::InvalidArgumentError("is all padding");
  batch.EndSentence();
  return absl::OkStatus();
}

// A batch ends once its widest value would take a 16th of the budget.
absl::StatusOr<std::vector<Sentences>> Batches(const Bert& bert, const weir::HostMatrix& ids,
                                               size_t budget) {
  const BertLayer& layer = bert.layers[0];
  const size_t widest =
      std::max(layer.query_key_value.bias.shape().bytes(), layer.widen.bias.shape().bytes());
  const size_t most_tokens = std::min<size_t>(budget / 16 / widest, 1 << 16);
  std::vector<Sentences> batches;
  for (int64_t row = 0; row < ids.rows(); ++row) {
    if (batches.empty() || batches.back().ids.size() >= most_tokens) batches.emplace_back();
    const absl::Status added = AddSentence(
        bert, ids.values<int64_t>().subspan(row * ids.cols(), ids.cols()), batches.back());
    if (!added.ok())
      return absl::InvalidArgumentError(absl::StrFormat("sentence %d %s", row, added.message()));
  }
  return batches;
}

absl::StatusOr<Report> EmbedAll(weir::Runtime& runtime, const Bert& bert,
                                const std::vector<Sentences>& batches) {
  std::vector<std::vector<double>> embeddings;
  for (const Sentences& batch : batches) {
    const absl::StatusOr<weir::HostMatrix> rows = runtime.Submit(bert.Embed(batch)).Get();
    if (!rows.ok()) return rows.status();
    std::ranges::move(RowsOf<float, double>(*rows), std::back_inserter(embeddings));
  }
  return Report{{"embeddings", std::move(embeddings)}};
}

absl::Status Run(weir::Runtime& runtime) {
  const absl::StatusOr<weir::DType> dtype = FloatOrHalf(absl::GetFlag(FLAGS_dtype));
  if (!dtype.ok()) return dtype.status();
  const std::string folder = absl::GetFlag(FLAGS_model);
  const absl::StatusOr<BertCheckpoint> checkpoint =
      folder.empty() ? GeneratedBert({.width = 32, .heads = 4, .inner = 128, .layers = 2})
                     : OpenBert(UsersPath(folder));
  if (!checkpoint.ok()) return checkpoint.status();
  const absl::StatusOr<Bert> bert = LoadBert(runtime, *checkpoint, *dtype);
  if (!bert.ok()) return bert.status();

  const absl::StatusOr<weir::HostMatrix> ids =
      DataPath().empty() ? SampleIds(*bert)
                         : weir::ReadNpy(DataPath(), {.dtype = weir::DType::kInt64});
  if (!ids.ok()) return ids.status();
  const auto batches = Batches(*bert, *ids, runtime.devices()[0].budget_bytes);
  if (!batches.ok()) return batches.status();
  return TraceAndPrint(runtime, [&] { return EmbedAll(runtime, *bert, *batches); });
}

}  // namespace
}  // namespace examples

int main(int argc, char** argv) {
  return examples::WithRuntime(
      argc, argv, "Embeds sentences. A row of --data is one's token ids, padded with 0.", {},
      examples::Run);
}
