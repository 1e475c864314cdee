// Six BERT layers, from token ids on the host to embeddings on the host.

#include <cblas.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <random>

#include "absl/strings/str_cat.h"
#include "bench/clients.h"
#include "examples/bert_checkpoint.h"

namespace bench {
namespace {

struct EncoderCase {
  int64_t width, heads, sentences, tokens;
  weir::DType dtype = weir::DType::kHalf;
};

// The same model for one sentence, in double on the host.
class HostEncoder {
 public:
  using Cells = std::vector<double>;  // A row for each token.

  HostEncoder(const examples::BertCheckpoint& model, absl::Span<const int32_t> ids)
      : model_(model), width_(model.config.width), ids_(ids), tokens_(std::ssize(ids)) {}

  Cells Embed() const {
    Cells x = Normalised(Lookup(), "embeddings.");
    for (int64_t i = 0; i < model_.config.layers; ++i) {
      const std::string layer = absl::StrCat("encoder.layer.", i, ".");
      x = Normalised(Plus(x, Dense(Attend(x, layer), layer + "attention.output.dense", width_)),
                     layer + "attention.output.");
      Cells inner = Dense(x, layer + "intermediate.dense", model_.config.inner);
      for (double& cell : inner) cell *= std::erfc(-cell / std::numbers::sqrt2) / 2;
      x = Normalised(Plus(x, Dense(inner, layer + "output.dense", width_)), layer + "output.");
    }
    Cells total(width_);
    for (size_t i = 0; i < x.size(); ++i) total[i % width_] += x[i];
    const double length = cblas_dnrm2(width_, total.data(), 1);
    for (double& cell : total) cell /= length;
    return total;
  }

 private:
  static Cells Plus(const Cells& a, Cells b) {
    std::ranges::transform(a, b, b.begin(), std::plus());
    return b;
  }

  Cells Tensor(const std::string& name, int64_t rows, int64_t cols) const {
    const weir::HostMatrix cells = Must(model_.tensor(name, rows, cols));
    return {cells.values<float>().begin(), cells.values<float>().end()};
  }

  Cells Lookup() const {
    const Cells words = Tensor("embeddings.word_embeddings.weight", model_.config.words, width_);
    const Cells types = Tensor("embeddings.token_type_embeddings.weight", 2, width_);
    Cells x = Tensor("embeddings.position_embeddings.weight", model_.config.positions, width_);
    x.resize(tokens_ * width_);
    for (size_t i = 0; i < x.size(); ++i)
      x[i] += words[ids_[i / width_] * width_ + i % width_] + types[i % width_];
    return x;
  }

  Cells Dense(const Cells& x, const std::string& name, int64_t outputs) const {
    const int64_t inputs = std::ssize(x) / tokens_;
    const Cells bias = Tensor(name + ".bias", outputs, 1);
    Cells y(tokens_ * outputs);
    for (size_t i = 0; i < y.size(); ++i) y[i] = bias[i % outputs];
    cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasTrans, tokens_, outputs, inputs, 1, x.data(),
                inputs, Tensor(name + ".weight", outputs, inputs).data(), inputs, 1, y.data(),
                outputs);
    return y;
  }

  Cells Normalised(Cells x, const std::string& prefix) const {
    const Cells scale = Tensor(prefix + "LayerNorm.weight", width_, 1);
    const Cells shift = Tensor(prefix + "LayerNorm.bias", width_, 1);
    for (int64_t token = 0; token < tokens_; ++token) {
      double* const row = &x[token * width_];
      const double mean = std::reduce(row, row + width_) / width_;
      for (int64_t j = 0; j < width_; ++j) row[j] -= mean;
      const double spread =
          std::sqrt(cblas_ddot(width_, row, 1, row, 1) / width_ + model_.config.epsilon);
      for (int64_t j = 0; j < width_; ++j) row[j] = row[j] / spread * scale[j] + shift[j];
    }
    return x;
  }

  Cells Attend(const Cells& x, const std::string& layer) const {
    const Cells q = Dense(x, layer + "attention.self.query", width_);
    const Cells k = Dense(x, layer + "attention.self.key", width_);
    const Cells v = Dense(x, layer + "attention.self.value", width_);
    const int64_t size = width_ / model_.config.heads;
    Cells mixed(x.size());
    Cells weights(tokens_ * tokens_);
    for (int64_t left = 0; left < width_; left += size) {
      cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasTrans, tokens_, tokens_, size,
                  1 / std::sqrt(size), &q[left], width_, &k[left], width_, 0, weights.data(),
                  tokens_);
      for (double& weight : weights) weight = std::exp(weight);
      for (int64_t token = 0; token < tokens_; ++token) {
        double* const row = &weights[token * tokens_];
        cblas_dscal(tokens_, 1 / std::reduce(row, row + tokens_), row, 1);
      }
      cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, tokens_, size, tokens_, 1,
                  weights.data(), tokens_, &v[left], width_, 0, &mixed[left], width_);
    }
    return mixed;
  }

  const examples::BertCheckpoint& model_;
  const int64_t width_;
  const absl::Span<const int32_t> ids_;
  const int64_t tokens_;
};

class Model {
 public:
  explicit Model(const EncoderCase& size)
      : size_(size),
        checkpoint_(examples::GeneratedBert(
            {.width = size.width, .heads = size.heads, .inner = 4 * size.width, .layers = 6})),
        bert_(Must(LoadBert(*runtime_, checkpoint_, size.dtype))),
        compiled_(Must(runtime_->Compile(
            {.inputs = {3, {weir::kAnyRows, 1, weir::DType::kInt32}},
             .typical_rows = {size.sentences * size.tokens, size.sentences * size.tokens,
                              size.sentences + 1}},
            [this](auto in) { return std::vector{bert_.Embed(in[0], in[1], in[2])}; }))) {}

  weir::Runtime& runtime() const { return *runtime_; }
  const examples::Bert& bert() const { return bert_; }

  examples::Sentences Draw(int64_t sentences, int64_t tokens) {
    examples::Sentences batch;
    for (int64_t sentence = 0; sentence < sentences; ++sentence) {
      for (int32_t position = 0; position < tokens; ++position)
        batch.AddToken(static_cast<int32_t>(random_() % checkpoint_.config.words), position);
      batch.EndSentence();
    }
    return batch;
  }

  auto Call(const examples::Sentences& batch) const {
    const auto [ids, positions, offsets] = batch.Columns();
    return compiled_({ids, positions, offsets});
  }
  auto Submit(const examples::Sentences& batch) const {
    return runtime_->Submit(bert_.Embed(batch));
  }

  void CheckLast(const examples::Sentences& batch, const weir::HostMatrix& embeddings) const {
    const int64_t last = embeddings.rows() - 1;
    const HostEncoder::Cells expected =
        HostEncoder(checkpoint_, absl::MakeSpan(batch.ids).subspan(batch.offsets[last])).Embed();
    for (int64_t j = 0; j < size_.width; ++j)
      CheckNear(embeddings.at(last, j), expected[j],
                size_.dtype == weir::DType::kFloat ? 1e-5 : 2e-3);
  }

 private:
  const EncoderCase size_;
  const std::unique_ptr<weir::Runtime> runtime_ = CudaRuntime();
  const examples::BertCheckpoint checkpoint_;
  const examples::Bert bert_;
  const weir::Compiled compiled_;
  std::minstd_rand random_{1};
};

// The ids are a new input each time, so there is nothing to reuse.
void Encoder(benchmark::State& state, const EncoderCase& size) {
  Model model(size);
  const examples::Sentences batch = model.Draw(size.sentences, size.tokens);
  Must(model.runtime().Prepare({model.bert().Embed(batch)}).Get());
  weir::HostMatrix submitted, called;
  Measure(state, {{"weir_ms", [&] { submitted = Must(model.Submit(batch).Get()); }},
                  {"compiled_ms", [&] { called = Must(model.Call(batch).Get())[0]; }}});
  model.CheckLast(batch, submitted);
  CheckSameBits(called, submitted);
}

// One sentence a request, of 8 to 128 tokens.
void Serve(benchmark::State& state, bool is_compiled) {
  constexpr int64_t kLengths = 121;
  Model model({384, 12, 1, 68});
  std::vector<examples::Sentences> sentences(4 * kLengths);
  for (int64_t i = 0; i < std::ssize(sentences); ++i)
    sentences[i] = model.Draw(1, 8 + i * 37 % kLengths);
  const std::vector<weir::HostMatrix> expected =
      AnswersAlone(model.runtime(), sentences.size(),
                   [&](size_t i) { return model.bert().Embed(sentences[i]); });
  model.CheckLast(sentences[1], expected[1]);
  constexpr Load kLoad = {8, 16, 2000};
  if (is_compiled) {
    MeasureClients(state, model.runtime(), kLoad, expected,
                   [&](size_t i) { return model.Call(sentences[i]); });
  } else {
    MeasureClients(state, model.runtime(), kLoad, expected,
                   [&](size_t i) { return model.Submit(sentences[i]); });
  }
}

bool RegisterEncoders() {
  const auto add = [](const std::string& name, const EncoderCase& size) {
    Register(name, 301, [size](benchmark::State& state) { Encoder(state, size); });
  };
  Register("encoder_serve", 5, [](benchmark::State& state) { Serve(state, true); });
  Register("encoder_serve_plain", 5, [](benchmark::State& state) { Serve(state, false); });
  add("encoder_1", {384, 12, 1, 128});
  add("encoder_32", {384, 12, 32, 128});
  add("encoder_32_float", {384, 12, 32, 128, weir::DType::kFloat});
  for (const EncoderCase& size : {EncoderCase{128, 2, 1, 16},
                                  {312, 12, 7, 77},
                                  {384, 12, 8, 512},
                                  {768, 12, 32, 128},
                                  {1024, 8, 3, 333}})
    add(absl::StrCat("encoder_", size.width, "x", size.heads, "_", size.sentences, "x",
                     size.tokens),
        size);
  return true;
}

const bool kRegistered = RegisterEncoders();

}  // namespace
}  // namespace bench
